"""The examples in the README and the manual run, print what they show, and link to what exists."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from steepest.cli.commands import main

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^steepest (.*)", re.MULTILINE)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    """Each block's language, its code padded so that a traceback gives its line, and the output shown."""
    text = read(page)
    return [
        (found[1], "\n" * text.count("\n", 0, found.start(2)) + found[2], found[3])
        for found in EXAMPLE.finditer(text)
    ]


def run(command):
    result = CliRunner().invoke(main, shlex.split(command))
    assert result.exit_code == 0, result.output
    return result.stdout


def prose(page):
    return re.sub(r"```.*?```", "", read(page), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_in_order(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "__main__"}
    try:
        for language, code, shown in examples(page):
            if language == "python":
                exec(compile(code, str(page), "exec"), names)
                printed = capsys.readouterr().out
            else:
                printed = "".join(map(run, COMMAND.findall(code)))
            assert shown is None or printed.strip() == shown.strip()
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [
        (file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)
    ] == []


def test_the_readme_links_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {file for file, _ in links(readme)} <= {readme}


def test_the_readme_shows_lines_of_a_real_fit(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = read(ROOT / "README.md")
    printed = run(re.search(r"bin/steepest (.*)", text)[1])
    assert set(re.search(r"```text\n(.*?)```", text, re.DOTALL)[1].splitlines()) <= set(printed.splitlines())


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_the_commands_page_has_every_option(command):
    option = re.compile(r"--[a-z][\w-]+")
    listed = option.findall(read(ROOT / "docs/command.md"))
    assert set(option.findall(run(f"{command} --help"))) - set(listed) == {"--help"}
