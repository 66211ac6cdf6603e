"""What a pass needs to know of a model: its linear predictor, and each row's loss."""

from typing import Any, ClassVar, NamedTuple, Protocol, Self

from numpy import ndarray


class Predictor(NamedTuple):
    """η = (x − centre)·coefᵀ + intercept + offset."""

    coef: ndarray
    """Predictors × columns."""
    intercept: ndarray
    centre: ndarray | None = None
    """Of the first few columns, if their distance from 0 would otherwise cost digits."""
    level: float = 0.0
    """What a loss takes from each target, for the same reason."""
    in_order: bool = False
    """Whether to sum in a fixed order, unlike BLAS, so that a row's bits depend on nothing but the row."""


class Terms(NamedTuple):
    """Each row's loss, and its first and second derivatives in η."""

    value: Any
    slope: Any
    curvature: Any


def erfcx(x: Any) -> Any:
    """e^(x²)·erfc(x) for x ≥ 0, in a formula. SciPy's own may refuse the stand-ins that compile one."""
    from scipy import special

    return x.apply("erfcx", x) if hasattr(x, "apply") else special.erfcx(x)


class Loss(Protocol):
    is_quadratic: ClassVar[bool]

    @property
    def parameter(self) -> Any:
        """One constant of the formula that may change from pass to pass."""

    def __hash__(self) -> int: ...

    def with_parameter(self, value: Any) -> Self: ...

    def terms(self, y: Any, eta: Any) -> Terms: ...

    def damped_terms(self, y: Any, eta: Any, damping: Any) -> Terms: ...


class LossSums(NamedTuple):
    """Over rows, with their weights."""

    value: float
    gradient: ndarray
    """Predictors × (columns + 1): of slope·[x − centre, 1]."""
    curvature: float
    worst: float
    """The largest loss of any row."""

    def merge(self, other: "LossSums") -> "LossSums":
        value, gradient, curvature = (own + more for own, more in zip(self[:3], other[:3], strict=True))  # type: ignore[operator]
        return LossSums(value, gradient, curvature, max(self.worst, other.worst))
