"""Redraws the pictures in this folder: python docs/images/make.py

A picture that follows a Python block in the manual is what that block draws.
"""

import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib
from matplotlib import pyplot
from PIL import Image

import steepest
from steepest.plots.film import with_palette

HERE = Path(__file__).resolve().parent
HOUSES = HERE.parents[1] / "examples" / "houses.csv"
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^\n]*\]\(images/([^)]+)\))?", re.MULTILINE | re.DOTALL)


def shrink(file: Path) -> None:
    """A palette makes it a third of the size."""
    with Image.open(file) as image:
        (small,) = with_palette([image.convert("RGB")])
    small.save(file, optimize=True)


def follow(page: Path) -> None:
    names: dict[str, object] = {}
    for code, picture in BLOCK.findall(page.read_text(encoding="utf-8")):
        exec(code, names)
        if picture.endswith(".gif"):
            shutil.copy(picture, HERE)
        elif picture:
            pyplot.savefig(HERE / picture, dpi=100)
            shrink(HERE / picture)
        pyplot.close("all")


def main() -> None:
    matplotlib.use("agg")
    given = {"standardize": True, "learning_rate": [0.003, 0.1, 1.2]}
    for name, dpi, options in (("descent.png", 150, {}), ("compare-rates.png", 80, given)):
        steepest.compare(HOUSES, features="area,bedrooms", **options).plot().savefig(HERE / name, dpi=dpi)
        shrink(HERE / name)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for page in ("minimize.md", "pictures.md", "tutorial.md"):
            follow(HERE.parent / page)


if __name__ == "__main__":
    main()
