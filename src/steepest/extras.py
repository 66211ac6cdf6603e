"""Libraries that are installed only on request."""

from importlib.util import find_spec

from steepest.errors import InputError


class MissingExtra(InputError, ImportError):
    """An `ImportError` to a program, and one plain message to a user of the command."""


def require_plot_extra() -> None:
    if not (find_spec("matplotlib") and find_spec("jinja2")):
        raise MissingExtra(
            'Pictures need Matplotlib and Jinja. In a clone of steepest, run: pip install ".[plot]"'
        )


def require_cluster_extra() -> None:
    if not all(map(find_spec, ("cryptography", "dask", "distributed", "pandas"))):
        raise MissingExtra('A cluster needs Dask. In a clone of steepest, run: pip install ".[cluster]"')
