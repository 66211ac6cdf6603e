"""What the user sees besides results: notes, a progress bar, and errors."""

import errno
import json
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from steepest.errors import ConvergenceWarning, DivergenceError, InputError

_PATIENCE = 0.5
"""Seconds before a progress bar is worth showing."""


def print_json(content: dict[str, Any]) -> None:
    click.echo(json.dumps(content, indent=2, allow_nan=False))


def print_notes(notes: Iterable[str]) -> None:
    from steepest.inference.text import printable

    for note in notes:
        click.echo(f"Note: {printable(note)}", err=True)


class Bar:
    """A progress bar on standard error, if that is a terminal. It leaves no trace."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._display: Any = None
        self._task: Any = None

    def __call__(self, label: str, share: float) -> None:
        if self._display is None:
            if time.monotonic() - self._start < _PATIENCE or not sys.stderr.isatty():
                return
            from rich.console import Console
            from rich.progress import Progress

            self._display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._task = self._display.add_task(label, total=1.0)
            self._display.start()
        self._display.update(self._task, description=label, completed=share)

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()


@contextmanager
def working() -> Iterator[Bar]:
    """Show progress, and turn what a user can mend into one message."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    bar, in_main = Bar(), threading.current_thread() is threading.main_thread()
    # As an exception, a request to stop removes temporary files and drafts on its way out.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number)) if in_main else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # It is among the notes.
            yield bar
    except (InputError, DivergenceError) as error:
        raise _failure(str(error)) from None
    except MemoryError:
        raise _failure("There is not enough memory. Try fewer columns or levels, or --solver gd.") from None
    except OSError as error:
        if error.errno == errno.EPIPE:
            raise
        raise _failure(f"{error.filename}: {error.strerror}." if error.filename else str(error)) from None
    finally:
        bar.close()
        if before is not None:
            signal.signal(signal.SIGTERM, before)


def _failure(message: str) -> click.ClickException:
    from steepest.inference.text import printable

    return click.ClickException(printable(message))
