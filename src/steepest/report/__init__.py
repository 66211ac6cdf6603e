"""What is made for people to look at: the HTML report of a fit, and the comparison of the solvers."""

from collections.abc import Sequence
from pathlib import Path

from steepest.errors import InputError
from steepest.extras import require_plot_extra
from steepest.readers.output import Destination, check_destination


def check_output(file: Destination, endings: Sequence[str], others: Sequence[Destination] = ()) -> None:
    """Refuse before the work starts a picture or page that could not be written after it."""
    require_plot_extra()
    if Path(file).suffix.lower() not in endings:
        raise InputError(f"The name {file} must end in {' or '.join(endings)}.")
    check_destination(file, others)


def check_report(report: Destination, inputs: Sequence[Destination], out: Destination | None) -> None:
    check_output(report, (".html", ".htm"), inputs)
    if out is not None and Path(out).expanduser().resolve() == Path(report).expanduser().resolve():
        raise InputError(f"The model and the report cannot both be written to {report}.")
