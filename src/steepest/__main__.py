from steepest.cli import main

main(prog_name="steepest")
