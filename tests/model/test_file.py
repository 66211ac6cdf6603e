"""The model file."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_tables import shops

import steepest
from steepest import InputError

FROZEN = Path(__file__).with_name("version-1.json")
"""Fitted to made-up rows, and never to be regenerated: users have files like it."""


@pytest.mark.filterwarnings("ignore:Missing numbers", "ignore:Levels that")
@pytest.mark.parametrize(
    "options", [{}, {"target": "late", "loss": "logistic"}, {"missing": "fill", "test_size": 0.2}]
)
def test_a_saved_model_predicts_bit_for_bit(tmp_path, options):
    frame = shops().assign(change=lambda own: own.change.mask(own.index % 9 == 0))
    model = steepest.fit(frame, **options)
    model.save(path := tmp_path / "m.json")
    loaded, new = steepest.load(path), frame.replace({"town": {"Bath": "Oslo"}})
    assert loaded.predict(new).tobytes() == model.predict(new).tobytes()
    assert loaded.to_dict() == model.to_dict()
    assert str(loaded.summary()) == str(model.summary())


def test_the_file_holds_no_rows(tmp_path):
    sizes = []
    for rows in (300, 30_000):
        frame = shops(rows)
        steepest.fit(frame, solver="gd", out=(path := tmp_path / "m.json"))
        sizes.append(path.stat().st_size)
        assert not any(f" {value}," in path.read_text() for value in frame.change[:300])
    assert sizes[1] < 1.05 * sizes[0]


def test_version_1_still_loads():
    model = steepest.load(FROZEN)
    rows = {"x": [1.0, None], "day": ["1970-01-03", "1970-01-01"], "kind": ["b", "new"]}
    with pytest.warns(UserWarning):
        # y = 1 + 2·x + 0.5·day + 3·(kind is b) + 4·(x is missing); x has the mean 2.5; half the rows are b.
        assert model.predict(rows) == pytest.approx([1 + 2 + 1 + 3, 1 + 5 + 4 + 1.5])


def test_version_2_still_loads():
    model = steepest.load(FROZEN.with_name("version-2.json"))
    # y = 1 + 2·x + 3·(g is b) + 4·(f is q), with f absorbed, and a column that is twice x.
    assert model.coefficients == pytest.approx({"x": 2, "twice": None, "g[b]": 3})
    assert model.predict({"x": [5], "twice": [10], "g": ["b"], "f": ["q"]}) == pytest.approx([18])
    assert model.test("x = 2").p_value == pytest.approx(1)


def test_the_layout_of_the_json_does_not_matter(tmp_path):
    (path := tmp_path / "m.json").write_text(json.dumps(json.loads(FROZEN.read_text()), sort_keys=True))
    assert steepest.load(path).to_dict() == steepest.load(FROZEN).to_dict()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: '{"intercept": 1}', "not a model file"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "version 3, from a newer steepest"),
        (lambda text: text.replace('"mean": 2.5', '"mean": 3.5'), "damaged.*checksum"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, change, message):
    (path := tmp_path / "m.json").write_text(change(FROZEN.read_text()))
    with pytest.raises(InputError, match=message):
        steepest.load(path)


@given(st.integers(0, 10**6), st.integers(0, 255))
def test_no_changed_byte_changes_the_model_in_silence(tmp_path, at, byte):
    content = bytearray(FROZEN.read_bytes())
    content[at % len(content)] = byte
    (path := tmp_path / "m.json").write_bytes(content)
    try:
        model = steepest.load(path)
    except InputError:
        return
    assert np.array_equal(model.coef, steepest.load(FROZEN).coef)


def test_a_model_never_takes_the_place_of_a_table(tmp_path):
    table, line = tmp_path / "other.csv", {"x": [1, 2, 3], "y": [2, 4, 7]}
    table.write_text("x,y\n")
    with pytest.raises(steepest.InputError, match="name of a table"):
        steepest.fit(line, out=table)
    with pytest.raises(steepest.InputError, match="name of a table"):
        steepest.fit(line).save(table)
    assert table.read_text() == "x,y\n"
