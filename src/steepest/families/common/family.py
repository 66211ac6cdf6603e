"""A family: a loss, and all that the rest of the library may want to know about it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy import ndarray

from steepest.data.blocks import Block
from steepest.data.dataset import Dataset
from steepest.data.moments import Moments
from steepest.data.pointwise import Terms
from steepest.errors import InputError
from steepest.families.common.links import IDENTITY, LOG, Link
from steepest.families.common.scores import Scores
from steepest.families.common.statistics import Assessment, Solution


@dataclass(frozen=True, kw_only=True)
class Family(ABC):
    """Its fields are the options that users may give it. Subclass `Location` or `Exponential`.

    Class attributes with no value here must be set, and abstract methods written, or the file does not load.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    main_score: ClassVar[str]
    is_location: ClassVar[bool]
    """Whether the loss depends on y − η alone."""
    weights_are_precisions: ClassVar[bool]
    """Whether a row's weight divides its variance, and so narrows its prediction interval."""
    residual_name: ClassVar[str]

    is_quadratic: ClassVar[bool] = False
    is_piecewise: ClassVar[bool] = False
    """Whether it is straight in places, so that its curvature says little of what a step will meet."""
    is_kinked: ClassVar[bool] = False
    """Whether it is two straight lines. Then `parameter` is a width over which their corner is rounded."""
    has_classes: ClassVar[bool] = False
    separated_below: ClassVar[float] = 0.0
    """If every row's loss is under this, a longer predictor would lower them all."""
    takes_trials: ClassVar[bool] = False
    bounds_new_rows: ClassVar[bool] = True
    """Whether there are prediction intervals."""
    no_errors: ClassVar[str] = ""
    """Why it has no standard errors, if it has none."""
    nuisance: ClassVar[str | None] = None
    """The field that `estimate` takes from the fit as that goes on, if the user left it None."""

    link_name: str | None = field(default=None, metadata={"option": "link"})

    def __post_init__(self) -> None:
        if self.link_name is not None and self.link_name not in (own := [link.name for link in self.links]):
            other = " For least squares under a link, use --loss tweedie --power 0."
            raise InputError(
                f"The {self.name} loss's link must be one of {', '.join(map(repr, own))}; "
                f"got {self.link_name!r}.{other * self.is_quadratic}"
            )

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            declared = {name for base in cls.__mro__ for name in vars(base).get("__annotations__", {})}
            absent = [name for name in declared if not hasattr(cls, name)]
            absent += [name for name in dir(cls) if getattr(getattr(cls, name, 0), "__isabstractmethod__", 0)]
            absent += ["no_optimum"] * (
                cls.limits is not Family.limits and cls.no_optimum is Family.no_optimum
            )
            if absent:
                raise TypeError(f"The family {cls.name!r} lacks {', '.join(sorted(absent))}.")

    # The loss. A subclass may give a plain value for any property.

    @property
    def links(self) -> tuple[Link, ...]:
        """Those that it allows, the default first."""
        return (IDENTITY,)

    @property
    def link(self) -> Link:
        return next(own for own in self.links if self.link_name in (None, own.name))

    @property
    @abstractmethod
    def domain(self) -> str:
        """What `allows` accepts, in words."""

    @property
    @abstractmethod
    def max_curvature(self) -> float:
        """The largest second derivative, which may be infinite."""

    @property
    def limits(self) -> tuple[float, float]:
        """A target at either is fitted only as the predictor goes to infinity, so there may be no optimum."""
        return -math.inf, math.inf

    @property
    def no_optimum(self) -> str:
        """What the data is like, then."""
        return ""

    @property
    def span(self) -> tuple[float, float]:
        """The predictors that give a possible mean. Outside it the loss is infinite."""
        return -math.inf, math.inf

    @property
    def is_bounded(self) -> bool:
        return self.span != (-math.inf, math.inf)

    def unit(self, mean: float, spread: float) -> float:
        """What `reach` is a multiple of, given the target's mean and deviation, if η has units."""
        return 1.0

    @property
    def predictors(self) -> int:
        """How many linear predictors a row has."""
        return 1

    def with_classes(self, count: int) -> Family:
        """The family that serves a target with this many classes, which are three or more."""
        raise NotImplementedError(f"The family {self.name!r} takes no more than two classes.")

    def couplings(self, y: ndarray, eta: ndarray, damping: float) -> ndarray:
        """For several predictors: μ, such that the second derivative in two of them is −μₖ·μₗ."""
        raise NotImplementedError(f"The family {self.name!r} has a single predictor.")

    @abstractmethod
    def terms(self, y: Any, eta: Any) -> Terms:
        """The formula, in arithmetic and NumPy's functions.

        It runs on arrays, and `kernels.tracing` compiles it.
        """

    def damped_terms(self, y: Any, eta: Any, damping: Any) -> Terms:
        """Where the loss is all but straight, this share of its secant counts as curvature."""
        value, slope, curvature = self.terms(y, eta)
        secant = damping * slope * slope / np.maximum(value, 1e-300)
        return Terms(
            value, slope, np.where(value > 1e-6 * curvature, np.maximum(curvature, secant), curvature)
        )

    @abstractmethod
    def allows(self, y: ndarray) -> ndarray: ...

    @property
    def reach(self) -> float:
        """How far η must move for the curvature to change much."""
        return 1.0

    @property
    def slopes(self) -> tuple[float, float]:
        """The least and the greatest."""
        return -math.inf, math.inf

    @property
    def takes_exposure(self) -> bool:
        return self.link == LOG

    @abstractmethod
    def null_predictor(self, data: Dataset, moments: Moments) -> float:
        """The best η with no features, or near it."""

    @property
    def parameter(self) -> Any:
        return getattr(self, self.nuisance) if self.nuisance else None

    @property
    def is_settled(self) -> bool:
        return self.nuisance is None or self.parameter is not None

    def with_parameter(self, value: Any) -> Self:
        if self.nuisance is None:
            return self
        object.__setattr__(other := copy(self), self.nuisance, value)
        return other

    def estimate(
        self, data: Dataset, eta: Callable[[Block], ndarray], weight: float, near: tuple[float, float] | None
    ) -> float:
        """The nuisance parameter, given the rows' predictors and total weight, and a range to try first."""
        raise NotImplementedError(f"The family {self.name!r} has a nuisance parameter, and must estimate it.")

    def revised(self, data: Dataset, eta: Callable[[Block], ndarray], weight: float, share: float) -> float:
        """The nuisance parameter after one more chunk, which has this share of the weight seen so far."""
        before, now = self.parameter, self.estimate(data, eta, weight, None)
        return (now if before is None else before + share * (now - before)) or 1.0

    def about(self) -> list[str]:
        """Lines for a summary, on the options that define the model."""
        return [f"Link: {self.link.name}"] * (self.link != self.links[0])

    # Scores

    @abstractmethod
    def score_terms(
        self, y: ndarray, eta: ndarray, offset: ndarray | None, brief: bool
    ) -> dict[str, ndarray]:
        """Values by row, whose means `scores` needs: if `brief`, for the main score alone."""

    def tallies(self, y: ndarray, offset: ndarray | None, weights: Any) -> dict[str, ndarray]:
        """Any other sums over these rows that `scores` needs."""
        return {}

    @abstractmethod
    def scores(self, summary: Scores) -> dict[str, float]:
        """By name. Those whose terms are missing, or that are undefined, come out NaN."""

    # Inference

    def information(self, y: ndarray, eta: ndarray) -> ndarray:
        """Each row's expected curvature, which is Fisher's information at unit dispersion."""
        raise NotImplementedError(f"The family {self.name!r} needs information, or a reason in no_errors.")

    def assess(self, fit: Solution) -> Assessment:
        raise NotImplementedError(f"The family {self.name!r} needs assess, or a reason in no_errors.")

    def new_row_bounds(
        self, eta: ndarray, variance: ndarray, dispersion: Any, level: float, reach: float
    ) -> ndarray | None:
        """Two rows of bounds for one new target, given η's variance and the critical value; or None."""
        raise NotImplementedError(f"The family {self.name!r} needs new_row_bounds, or a reason in no_errors.")

    # Residuals

    @abstractmethod
    def residuals(self, y: ndarray, mean: ndarray) -> ndarray:
        """Those whose spread is the same everywhere, if the model is right."""

    @abstractmethod
    def normal_scores(self, y: ndarray, mean: ndarray) -> ndarray:
        """Residuals that are normal, if the model is right."""

    def landmarks(self) -> dict[str, list[float]]:
        """Sizes of residuals that a picture should mark, by label."""
        return {}
