"""The update rules that a user can name, and their constants, which are PyTorch's by default.

`kernels/directions.py` holds the one formula that they are all cases of.
"""

from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar, Literal, NamedTuple

from steepest.core import options
from steepest.errors import InputError


class Constants(NamedTuple):
    """Of the running mean m ← momentum·m + gain·g, and the running square v ← keep·v + share·g²."""

    momentum: float = 0.0
    gain: float = 1.0
    keep: float = 0.0
    share: float = 0.0
    """0 for a rule that does not divide by √v + epsilon."""
    epsilon: float = 0.0
    looks_ahead: bool = False
    unbiased: bool = False
    """Whether m and v are corrected for their start from 0."""


@dataclass(frozen=True)
class Update:
    name: ClassVar[str]

    def __post_init__(self) -> None:
        for own in fields(self):
            value = getattr(self, own.name)
            if own.name == "epsilon":
                options.number(own.name, value, strict=True)
            elif value != 0:
                options.number(own.name, value, 0, 1, strict=True, or_else="0 or ")
            object.__setattr__(self, own.name, float(value))

    @property
    def constants(self) -> Constants:
        raise NotImplementedError

    def __str__(self) -> str:
        """As `rule_of` reads it."""
        given = ",".join(f"{value:g}" for value in astuple(self))
        return self.name if self == type(self)() else f"{self.name}:{given}"


@dataclass(frozen=True)
class Plain(Update):
    """θ ← θ − rate·g."""

    name = "plain"

    @property
    def constants(self) -> Constants:
        return Constants()


@dataclass(frozen=True)
class Momentum(Update):
    """m ← momentum·m + g, then θ ← θ − rate·m (Polyak, 1964)."""

    name = "momentum"
    momentum: float = 0.9

    @property
    def constants(self) -> Constants:
        return Constants(momentum=self.momentum)


@dataclass(frozen=True)
class Nesterov(Update):
    """m ← momentum·m + g, then θ ← θ − rate·(g + momentum·m) (in the form of Sutskever et al., 2013)."""

    name = "nesterov"
    momentum: float = 0.9

    @property
    def constants(self) -> Constants:
        return Constants(momentum=self.momentum, looks_ahead=True)


@dataclass(frozen=True)
class AdaGrad(Update):
    """v ← v + g², then θ ← θ − rate·g / (√v + epsilon) (Duchi, Hazan and Singer, 2011)."""

    name = "adagrad"
    epsilon: float = 1e-10

    @property
    def constants(self) -> Constants:
        return Constants(keep=1.0, share=1.0, epsilon=self.epsilon)


@dataclass(frozen=True)
class RMSProp(Update):
    """v ← decay·v + (1 − decay)·g², then θ ← θ − rate·g / (√v + epsilon) (Tieleman and Hinton, 2012)."""

    name = "rmsprop"
    decay: float = 0.99
    epsilon: float = 1e-8

    @property
    def constants(self) -> Constants:
        return Constants(keep=self.decay, share=1 - self.decay, epsilon=self.epsilon)


@dataclass(frozen=True)
class Adam(Update):
    """θ ← θ − rate·m / (√v + epsilon), with unbiased running means of g and g² (Kingma and Ba, 2015)."""

    name = "adam"
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    @property
    def constants(self) -> Constants:
        return Constants(self.beta1, 1 - self.beta1, self.beta2, 1 - self.beta2, self.epsilon, unbiased=True)


RULES = {kind.name: kind for kind in (Plain, Momentum, Nesterov, AdaGrad, RMSProp, Adam)}
RuleName = Literal["plain", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]


def rule_of(given: Any) -> Update:
    """From a rule, its name, or its name and first constants, as in "adam:0.8,0.99"."""
    if isinstance(given, Update):
        return given
    if isinstance(given, type) and given in RULES.values():
        return given()
    name, _, rest = given.partition(":") if isinstance(given, str) else (given, "", "")
    options.one_of("update", name, tuple(RULES))
    try:
        return RULES[name](*map(float, rest.split(",") if rest else ()))
    except InputError:
        raise
    except (TypeError, ValueError):
        wanted = ",".join(own.name for own in fields(RULES[name]))
        form = f"{name}:{wanted}, with numbers" if wanted else f"{name}, which has no constants"
        raise InputError(f"The update {given!r} is not of the form {form}.") from None
