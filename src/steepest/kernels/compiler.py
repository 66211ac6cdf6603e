"""The two decorators that turn Python into machine code. Neither loads Numba until a kernel runs."""

import threading
import zlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Kernels allocate nothing, so they need no reference counts. There is no fastmath: it would remove
# NaN checks and break compensated sums, and the vector type already spells out each reordering.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_unregistered: list[Callable[..., Any]] = []
LOCK = threading.RLock()


def inline(function: Callable[P, T]) -> Callable[P, T]:
    """Let kernels call `function`. It stays a plain function for Python."""
    _unregistered.append(function)
    return function


@cache
def _fingerprint() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sources)):08x}"


class kernel(Generic[P, T]):
    """A function that is compiled on its first call, cached on disk, and runs without the GIL."""

    def __init__(self, function: Callable[P, T]) -> None:
        self.function = function
        self.compiled: Callable[P, T] | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        compiled: Any = self.compiled or self._compile()
        try:
            return compiled(*args, **kwargs)
        except Exception:  # Kernels raise nothing, so this one never ran: its cache may be damaged.
            compiled.recompile()
            return compiled(*args, **kwargs)

    def _compile(self) -> Callable[P, T]:
        with LOCK:
            if self.compiled is None:
                from numba import njit
                from numba.extending import register_jitable

                import_module("steepest.kernels.simd")
                while _unregistered:
                    register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
                # Numba's cache watches only the kernel's own file; its name makes it watch them all.
                self.function.__qualname__ += f"_{_fingerprint()}"
                try:
                    self.compiled = njit(self.function, nogil=True, cache=True, **_OPTIONS)
                except RuntimeError:  # No folder can be written, so each process compiles for itself.
                    self.compiled = njit(self.function, nogil=True, **_OPTIONS)
            return self.compiled
