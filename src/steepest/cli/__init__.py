"""The `steepest` command. Nothing numerical is imported until a command runs."""

from steepest.cli.commands import main as main
