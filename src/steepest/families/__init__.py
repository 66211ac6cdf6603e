"""The losses. Each file here is one, named as users name it; what they share is in `common`.

Listing them imports none, so the command's help stays quick.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from steepest.families.common.family import Family

DEFAULT: Final = "squared"
FOR_CLASSES = "logistic"
FOR_TRIALS = "binomial"
CHANCE_LINKS = ("logit", "probit", "cloglog")
"""These imply the loss."""
AUTO: Final = "auto"
"""A table's loss is `DEFAULT`, unless its target turns out to be labels."""


def names() -> list[str]:
    found = [module.name.replace("_", "-") for module in iter_modules(__path__) if not module.ispkg]
    return sorted(found, key=lambda name: name != DEFAULT)


def named(name: str) -> type[Family]:
    from steepest.core.options import one_of

    if not (isinstance(name, str) and (family := _load(name))):
        one_of("loss", name, names())
    assert family
    return family


@cache
def _load(name: str) -> type[Family] | None:
    if name not in names():
        return None
    module = import_module(f"{__name__}.{name.replace('-', '_')}")
    return next(
        own for own in vars(module).values() if isinstance(own, type) and vars(own).get("name") == name
    )


def among(name: str, **qualities: object) -> str:
    """The name, if it is that of a loss whose attributes have these values."""
    from steepest.core.options import one_of

    def suits(own: object) -> bool:
        family = isinstance(own, str) and _load(own)
        return bool(family) and all(getattr(family, key) == value for key, value in qualities.items())

    if not suits(name):
        one_of("loss", name, list(filter(suits, names())))
    return name


def option(quality: str) -> str:
    """For messages: the option that chooses a loss for which this attribute exists and is not False."""
    found = [name for name in names() if getattr(named(name)(), quality, False) is not False]
    return " or ".join(f"--loss {name}" for name in found)
