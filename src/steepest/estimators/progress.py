"""The progress bar that `verbose` asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from steepest.core.history import Progress
from steepest.core.settings import Settings


@contextmanager
def with_progress_bar(settings: Settings, wanted: bool) -> Iterator[Settings]:
    """The settings, with a callback that also draws each pass on standard error."""
    if not wanted:
        yield settings
        return
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        # A fit that stops on convergence has no known length.
        task = bar.add_task("fitting", total=settings.max_iter if settings.tol is None else None)

        def show(now: Progress) -> object:
            bar.update(task, completed=now.n_iter, description=f"pass {now.n_iter}, loss {now.loss:.8g}")
            return settings.callback and settings.callback(now)

        yield replace(settings, callback=show)
        bar.update(task, total=1, completed=1)
