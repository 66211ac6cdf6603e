import base64
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from made_up_tables import in_small_pieces
from numpy.testing import assert_allclose

import steepest
from steepest.cli import main

HOUSES = str(Path(__file__).parents[2] / "examples" / "houses.csv")
HOSTILE = ["<script>window.ran = 1</script>", '"><img src=x onerror="window.ran = 1">', "{{ 7 * 7 }} $\\x$"]
USUAL = ["Predicted against actual", "Residuals", "Q-Q plot"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.rows, self.pictures, self.text, self._cell = set(), [], {}, "", False
        self.effects = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._cell = tag in ("th", "td")
        self.rows += [[]] * (tag == "tr")
        if ("class", "leading") in attributes:
            self.effects.append(dict(attributes)["alt"])
        elif tag == "img":
            own = dict(attributes)
            self.pictures[own["alt"]] = base64.b64decode(own["src"].split(",")[1]).decode()

    def handle_endtag(self, tag):
        self._cell = False

    def handle_data(self, data):
        self.text += data
        if self._cell and data.strip():
            self.rows[-1].append(data)


def groups(picture, name):
    """Matplotlib names each group by its kind, and writes each text as a comment beside its outlines."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    found = ElementTree.fromstring(picture, parser).iter("{http://www.w3.org/2000/svg}g")
    return [group for group in found if group.get("id", "").startswith(name)]


def words_of(tick):
    return next(tick.iter(ElementTree.Comment)).text.strip()


def made_up(rows=200):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["面积", *HOSTILE[:2]])
    frame["区"] = random.choice(["东", "西" * 70, HOSTILE[2]], rows)
    return frame.assign(**{"</title>房价": 2 * frame["面积"] + random.normal(size=rows)})


def test_the_intervals_are_those_of_statsmodels(tmp_path):
    words = ["fit", HOUSES, "--features", "area,age", "--report", str(tmp_path / "a.html")]
    assert CliRunner().invoke(main, words).exit_code == 0
    frame, page = pd.read_csv(HOUSES, comment="#"), Page(tmp_path / "a.html")
    peer = sm.OLS(frame["price"], sm.add_constant(frame[["area", "age"]])).fit()
    shown = np.array([[row[1], *row[5:7]] for row in page.rows[1:]], float)
    assert_allclose(shown, np.column_stack([peer.params, peer.conf_int()]), rtol=1e-4)
    assert f"{peer.rsquared:.4f}" in page.text
    assert list(page.pictures) == USUAL


@pytest.mark.parametrize(
    ("options", "pictures", "label"),
    [
        (
            {"solver": "sgd", "alpha": "cv"},
            [*USUAL, "Loss curve", "Coefficient path", "Cross-validation"],
            "chosen",
        ),
        ({"loss": "huber"}, [*USUAL, "Loss curve"], "s threshold"),
        ({"loss": "poisson", "target": "bedrooms"}, [*USUAL, "Loss curve"], "Pearson residual"),
        (
            {"loss": "logistic", "target": "garden"},
            ["Calibration", "Grouped residuals", "Q-Q plot", "ROC curve", "Loss curve"],
            "Predicted probability",
        ),
        ({"formula": "log(price) ~ area * district"}, USUAL, "Residual"),
    ],
)
def test_the_pictures_suit_the_fit(options, pictures, label, tmp_path):
    steepest.fit(HOUSES, report=tmp_path / "a.html", **options)
    page = Page(tmp_path / "a.html")
    assert list(page.pictures) == pictures
    assert label in "".join(page.pictures.values())


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-12, 0), (1e6, 0), (1, 1e9), (1e100, 0)])
def test_dots_stand_where_the_ticks_say(unit, origin, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    y = (x + noise) * unit + origin
    model = steepest.fit({"x": x, "y": y}, report=tmp_path / "a.html")
    picture = Page(tmp_path / "a.html").pictures["Predicted against actual"]
    marks = max((line.findall(".//{*}use") for line in groups(picture, "line2d")), key=len)
    dots = np.array([[mark.get("x"), mark.get("y")] for mark in marks], float)
    for axis, values in enumerate((model.predict({"x": x}), y)):
        ticks = groups(picture, "xy"[axis] + "tick")
        words = [words_of(tick).replace("−", "-").replace("M", "e6").replace("k", "e3") for tick in ticks]
        places = [float(tick.find(".//{*}use").get("xy"[axis])) for tick in ticks]
        line = np.polyfit(places, np.array(words, float) - origin, 1)
        assert_allclose(np.sort(np.polyval(line, dots[:, axis])), np.sort(values) - origin, atol=0.01 * unit)


def test_it_leads_with_a_baseline_and_the_columns_that_matter(tmp_path):
    frame = pd.read_csv(HOUSES, comment="#")
    steepest.fit(frame, "price", report=tmp_path / "a.html")
    page = Page(tmp_path / "a.html")
    assert (
        f"it would be {frame.price.std(ddof=0):,.0f}" in page.text and page.effects[0] == "The effect of area"
    )
    order = ["What explains it", "The leading columns", "How well it fits", "Coefficients"]
    assert sorted(order, key=page.text.index) == order
    with in_small_pieces():
        steepest.fit(frame, "garden", report=tmp_path / "a.html")
    assert (
        f"right for {frame.garden.value_counts(normalize=True).max():.1%}." in Page(tmp_path / "a.html").text
    )


def test_a_constant_target_is_drawn(tmp_path):
    steepest.fit({"x": [1.0, 2, 3, 4], "y": [5.0] * 4}, solver="gd", report=tmp_path / "a.html")
    for picture in Page(tmp_path / "a.html").pictures.values():
        assert "nan" not in picture and len(groups(picture, ("xtick", "ytick"))) >= 2


def test_a_report_leaves_pyplot_and_the_global_settings_alone(tmp_path):
    code = "import sys, matplotlib, steepest; before = [*dict.items(matplotlib.rcParams)]"
    code += f"; steepest.fit({HOUSES!r}, solver='gd', report='a.html')"
    code += "; assert [*dict.items(matplotlib.rcParams)] == before and 'matplotlib.pyplot' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_without_a_picture_nothing_waits_for_matplotlib():
    code = f"import sys, steepest, steepest.cli; steepest.fit({HOUSES!r}); steepest.compare({HOUSES!r})"
    subprocess.run([sys.executable, "-c", code + "; sys.exit('matplotlib' in sys.modules)"], check=True)


def test_it_shows_the_rows_that_were_fitted_however_they_are_read(tmp_path):
    frame = made_up(2000)
    frame.iloc[::10, 0] = np.nan
    frame.to_csv(tmp_path / "a.csv", index=False)
    with in_small_pieces():
        model = steepest.fit(tmp_path / "a.csv", test_size=0.5, report=tmp_path / "a.html")
    assert model.rows_used < 1000
    assert f"on the {model.rows_used} rows used" in Page(tmp_path / "a.html").text


def test_many_rows_and_long_names_stay_under_two_megabytes(tmp_path):
    random = np.random.default_rng(0)
    levels = np.array([f"{number}" + "<" * 300 for number in range(1200)], object)
    frame = pd.DataFrame(
        {"town": levels[random.integers(1200, size=30_000)], "y": random.normal(size=30_000)}
    )
    steepest.fit(frame, report=tmp_path / "a.html")
    page = Page(tmp_path / "a.html")
    assert (tmp_path / "a.html").stat().st_size < 2e6
    assert "699 smallest effects" in page.text
    assert len(page.rows) == 503  # With the header, the intercept and the name of the group.


def test_a_users_text_stays_text(tmp_path):
    steepest.fit(made_up(), report=tmp_path / "a.html")
    page = Page(tmp_path / "a.html")
    assert "script" not in page.tags
    assert list(page.pictures) == USUAL
    assert all(name in page.text for name in [*HOSTILE, "</title>房价"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"report": "data.csv"}, "must end in .html"),
        ({"report": "nowhere/a.html"}, "no folder"),
        ({"report": "a.html", "out": "a.html"}, "cannot both"),
    ],
)
def test_a_bad_destination_is_refused_and_nothing_is_written(options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(steepest.InputError, match=words):
        steepest.fit(HOUSES, **options)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_one_message(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    result = CliRunner().invoke(main, ["fit", HOUSES, "--report", str(tmp_path / "a.html")])
    assert result.exit_code == 1
    assert 'pip install ".[plot]"' in result.stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_in_a_browser_it_fits_the_screen_runs_nothing_and_fetches_nothing(tmp_path):
    from playwright.sync_api import sync_playwright

    path, requests, complaints = tmp_path / "a.html", [], []
    steepest.fit(made_up(), solver="gd", report=path)
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        for width in (1400, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
        assert page.evaluate("window.ran") is None
        assert page.inner_text("h1").endswith("</title>房价")
        assert page.locator("tbody th").all_inner_texts()[1:4] == ["面积", *HOSTILE[:2]]
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []
