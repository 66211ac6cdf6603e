"""All compiled code.

Numba takes longer to load than a small fit takes to run, so callers reach a module as an
attribute (`kernels.gram`), which imports it on first use.
"""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
