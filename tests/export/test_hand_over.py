"""Tables for papers, workbooks and notebooks hold the models' numbers, and users' text stays text."""

import datetime
import re

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner

import steepest
from steepest.cli import main
from steepest.readers import workbook

ODD = r"=1+1 <b>|_$\input{x}"
rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": rng.normal(size=200), "z": rng.normal(size=200), "firm": np.arange(200) % 40})
FRAME = FRAME.assign(y=FRAME.x + rng.normal(size=200), g=np.resize(["+a", ODD, "http://b"], 200))
SMALL = steepest.fit(FRAME, formula="y ~ x + z")
LARGE = steepest.fit(FRAME, formula="y ~ x + g | firm", errors="cluster:firm")


def command(line):
    result = CliRunner().invoke(main, line.split())
    return result.stdout if result.exit_code == 0 else result.stderr


def test_a_table_has_each_estimate_over_its_error():
    peer, found = smf.ols("y ~ x + z", FRAME).fit(), steepest.table({"Pooled": SMALL, "Within": LARGE})
    rows = [re.split(r"\s{2,}", line.strip()) for line in str(found).splitlines()]
    at = [row[0] for row in rows].index("x")
    assert rows[0] == ["Pooled", "Within"] and rows[at][1] == f"{peer.params['x']:#.4g}***"
    assert rows[at + 1][0] == f"({peer.bse['x']:#.4g})" and ["z", f"{peer.params['z']:#.4g}"] in rows
    assert ["Effects of firm", "no", "yes"] in rows and ["Rows", "200", "200"] in rows
    assert ["Errors", "classical", "cluster-robust, 40 clusters"] in rows


def test_terms_are_chosen_by_name_and_estimators_are_taken():
    found = steepest.table([LARGE, steepest.LinearRegression().fit(FRAME[["x"]], FRAME.y)], terms=["g", "x"])
    assert [row[0] for row in found.estimates[::2]] == [f"g[{ODD}]", "g[http://b]", "x"]
    with pytest.raises(steepest.InputError, match="has a term 'w'"):
        steepest.table(SMALL, terms="w")
    with pytest.raises(steepest.InputError, match="fitted models"):
        steepest.table(["m.json"])


def test_text_stays_text_in_every_form():
    found = steepest.table([SMALL, LARGE])
    assert r"g{[}=1+1 \textless{}b\textgreater{}\textbar{}\_\$\textbackslash{}input\{x\}]" in found.to_latex()
    assert r"g\[=1+1 \<b\>\|\_\$\\input{x}\]" in found.to_markdown()
    for page in (found._repr_html_(), LARGE._repr_html_()):
        assert "&lt;b&gt;" in page and "<b>" not in page
    page = steepest.compare(FRAME.rename(columns={"y": ODD}), ODD, features="x")._repr_html_()
    assert "&lt;b&gt;" in page and "<th>minibatch</th>" in page


def test_the_command_shows_and_exports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SMALL.save("a.json"), LARGE.save("b.json")
    assert (
        command("show a.json b.json --to latex") == steepest.table({"a": SMALL, "b": LARGE}).to_latex() + "\n"
    )
    found = (
        duckdb.connect()
        .register("t", FRAME)
        .sql(command("export b.json --to sql --table t --keep z,firm"))
        .df()
    )
    assert list(found) == ["z", "firm", "prediction"] and np.allclose(found.prediction, LARGE.predict(FRAME))
    command("export b.json --out b.csv"), command("export b.json --to xlsx")
    expected = LARGE.coefficients | {f"firm[{level}]": own for level, own in LARGE.effects["firm"].items()}
    for table in (pd.read_csv("b.csv"), pd.read_excel("b.xlsx")):
        assert dict(zip(table.term, table.estimate, strict=True)) == pytest.approx(expected)
    assert "exists" in command("export b.json --to xlsx")
    assert "overwritten" in command("export b.json --to sql --out b.json")


def test_a_workbook_keeps_text_dates_and_long_identifiers(tmp_path, monkeypatch):
    frame = FRAME.assign(id=10**17 + 1, day=datetime.date(2020, 3, 1), **{"=A1": "{=1}"})
    SMALL.write_predictions(frame, out := tmp_path / "p.xlsx", keep=["g", "id", "day", "=A1"])
    sheet = openpyxl.load_workbook(out).active
    assert all(cell.data_type != "f" and not cell.hyperlink for row in sheet for cell in row)
    header, _, second, *rest = sheet.values
    assert header == ("g", "id", "day", "=A1", "prediction") and len(rest) == 198
    assert second[:4] == (ODD, str(10**17 + 1), datetime.datetime(2020, 3, 1), "{=1}")
    assert second[4] == pytest.approx(SMALL.predict(frame)[1])
    monkeypatch.setattr(workbook, "_MOST_ROWS", 200)
    with pytest.raises(steepest.InputError, match="A sheet holds 199 rows"):
        SMALL.write_predictions(frame, out)
    assert openpyxl.load_workbook(out).active.max_row == 201
