"""The command as a user runs it."""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner
from made_up_tables import least_squares, shops

import steepest
from steepest.cli import main, terminal

SHOPS = shops()
HOUSES = Path(__file__).parents[2] / "examples" / "houses.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHOPS.to_csv("shops.csv", index=False)


def run(*words, **options):
    return CliRunner().invoke(main, list(words), catch_exceptions=False, **options)


def imports(*words):
    command = [sys.executable, "-X", "importtime", "-m", "steepest", *words]
    lines = (
        subprocess.run(command, capture_output=True, check=True).stderr.decode(errors="replace").splitlines()
    )
    return {line.split("|")[-1].strip().partition(".")[0] for line in lines}


def test_fit_show_predict_score():
    fitted = run("fit", "shops.csv", "--out", "m.json")
    assert "town[Bath]" in fitted.stdout and "baseline" in fitted.stdout and "Note" not in fitted.stdout
    assert "The target is the last column, 'sales'" in fitted.stderr
    assert run("show", "m.json").stdout == fitted.stdout
    model = steepest.load("m.json")
    header, *lines = run("predict", "m.json", "shops.csv").stdout.split()
    assert (header, list(map(float, lines))) == ("prediction", model.predict(SHOPS).tolist())
    assert run("score", "m.json", "shops.csv").stdout.startswith(f"300 rows: R² {model.r2:.4f}, RMSE")
    assert json.loads(run("score", "m.json", "shops.csv", "--json").stdout)["r2"] == pytest.approx(model.r2)


def test_json_from_standard_input():
    found = json.loads(run("fit", "-", "--json", input=Path("shops.csv").read_bytes()).stdout)
    assert {"(intercept)": found["intercept"], **found["coefficients"]} == least_squares(SHOPS)
    assert found["std_errors"].keys() == found["coefficients"].keys()
    assert (found["rows_used"], found["rows_dropped"], found["solver"], found["converged"]) == (
        300,
        0,
        "exact",
        True,
    )


def test_logistic_predictions_name_the_class():
    assert (
        "Logistic fit of late = true"
        in run("fit", "shops.csv", "--target=late", "--loss=logistic", "--out=m").stdout
    )
    header, *lines = run("predict", "m", "shops.csv", "--keep", "visits").stdout.split()
    assert header == "visits,prediction,class"
    assert all((float(line.split(",")[1]) > 0.5) == line.endswith("true") for line in lines)


def test_the_example_recovers_its_formula():
    assert json.loads(run("fit", str(HOUSES), "--json").stdout)["coefficients"]["area"] == pytest.approx(
        2100, rel=0.15
    )


def test_every_option_of_fit_is_a_keyword():
    options = {option.name for option in main.commands["fit"].params} - {"as_json"}
    assert options <= set(inspect.signature(steepest.fit).parameters)


def test_stopping_short_is_said_once():
    result = run("fit", "shops.csv", "--solver=gd", "--learning-rate=0.01", "--standardize", "--max-iter=3")
    assert result.exit_code == 0 and "NOT converged" in result.stdout
    assert "Warning" not in result.stderr and result.stderr.count("max_iter") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "no file 'absent.csv'"),
        ("fit shops.csv --target price", "no column 'price'"),
        ("fit shops.csv --alpha much", "neither a number nor 'cv'"),
        ("fit shops.csv --alpha -1", "alpha must be"),
        ("fit shops.csv --solver gd --learning-rate 1", "diverge"),
        ("fit shops.csv --out absent/m.json", "no folder absent"),
        ("fit shops.csv --out shops.csv", "is an input"),
        ("predict m.json shops.csv --out m.json", "is an input"),
        ("predict m.json shops.csv --out p.xls", ".csv, .tsv, .xlsx or .parquet"),
        ("predict shops.csv m.json", "not a model file"),
        ("show .", "directory"),
    ],
)
def test_a_mistake_is_one_message(line, message):
    steepest.fit(SHOPS, out="m.json")
    result = run(*line.split())
    assert result.exit_code != 0 and not result.stdout
    assert result.stderr.count("Error:") == 1 and message in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "fit shops.csv --out old",
        "predict m.json shops.csv --out old",
        "predict m.json shops.csv --out old.parquet",
    ],
)
def test_a_full_disk_leaves_the_old_output_whole(line):
    resource = pytest.importorskip("resource")
    steepest.fit(SHOPS, out="m.json")
    (old := Path(line.split()[-1])).write_text("old")
    result = subprocess.run(
        [sys.executable, "-B", "-m", "steepest", *line.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert result.returncode == 1 and result.stderr.startswith(f"Error: {old}: ")
    assert old.read_text() == "old" and not list(Path().glob(".*"))


def test_a_full_temporary_folder_is_named():
    resource = pytest.importorskip("resource")
    steepest.fit(SHOPS, out="m.json")
    for line in ("fit -", "predict m.json shops.csv"):
        result = subprocess.run(
            [sys.executable, "-B", "-m", "steepest", *line.split()],
            input=Path("shops.csv").read_bytes(),
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        )
        assert result.returncode == 1 and result.stderr.startswith(b"Error: the temporary folder ")


def test_kept_text_that_a_spreadsheet_would_run_is_quoted():
    cells = ["=E2", "+E2", "-E2", "+1+E2", "@x", "-1.5e3", "+44 20", "-5%", "-", "E2"]
    steepest.fit(SHOPS, out="m.json")
    SHOPS[:10].assign(remark=cells).to_csv("new.csv", index=False)
    lines = run("predict", "m.json", "new.csv", "--keep=remark").stdout.splitlines()[1:]
    assert [line.partition(",")[0] for line in lines] == [f"'{cell}" for cell in cells[:5]] + cells[5:]


def test_windows_does_not_expand_arguments(monkeypatch, capsys):
    Path("x").touch()
    SHOPS.assign(visits=SHOPS.visits.astype(str).mask(SHOPS.index == 0, "*")).to_csv("shops.csv", index=False)
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["steepest", "fit", "shops.csv", "--json", "--na", "*"])
    main(standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["rows_dropped"] == 1


def test_markup_and_terminal_codes_are_printed_as_text():
    hostile = "\x1b]0;title\x07[bold]\x9b2J"
    SHOPS.rename(columns={"sales": hostile}).replace({"Bath": hostile}).to_csv("odd.csv", index=False)
    for words in (
        ["fit", "odd.csv", "--out=m"],
        ["fit", "odd.csv", "--drop=x"],
        ["predict", "m", "odd.csv", "--keep=town,6"],
    ):
        output = run(*words, color=True).output
        assert "\\x1b]0;title\\x07[bold]\\x9b2J" in output
        assert not set(output) & set("\x1b\x07\x9b")


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    main(["fit", "shops.csv"], standalone_mode=False)
    printed = capsys.readouterr()
    assert "Reading" in printed.err and "Reading" not in printed.out


def test_start_up_imports_only_what_it_needs():
    assert not imports("fit", "--help") & {"numpy", "polars", "scipy", "rich"}
    assert not imports("fit", "shops.csv", "--out", "m.json") & {
        "sklearn",
        "numba",
        "pandas",
        "pyarrow",
        "rich",
    }
    assert not imports("predict", "m.json", "shops.csv") & {"sklearn", "numba", "pandas", "pyarrow", "scipy"}
