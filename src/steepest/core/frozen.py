"""Changed copies of frozen values, for code that runs on every call or every pass."""

from typing import Any, TypeVar

T = TypeVar("T")


def altered(value: T, /, **changes: Any) -> T:
    """`dataclasses.replace` in a fraction of the time, for changes that need no `__post_init__`."""
    names = value.__dataclass_fields__.keys()  # type: ignore[attr-defined]
    if not changes.keys() <= names:
        raise TypeError(f"{type(value).__name__} has no field {min(changes.keys() - names)!r}.")
    twin = object.__new__(type(value))
    own = twin.__dict__
    own.update(value.__dict__, **changes)
    for computed in own.keys() - names:  # Lazy attributes may rest on what has changed.
        del own[computed]
    return twin
