"""Picks the fastest route to the optimum for the shape at hand, and says why.

Every size at which the work changes course is here, and nothing else asks where the rows live.
"""

import math
from dataclasses import dataclass, field, replace

from steepest.core.settings import DESCENTS, MAX_ITER, Settings
from steepest.data.categories import Categories
from steepest.data.dataset import Dataset, Shape
from steepest.data.moments import Moments
from steepest.errors import InputError
from steepest.solvers.class_curvature import DiagonalByClass, Joint, Kronecker
from steepest.solvers.curvature import Diagonal, Eliminating, ThroughRows, Whole, WorkingSet
from steepest.solvers.objective import Objective

GRAM_COLUMNS = 20_000
"""The largest Gram matrix that is formed: 3.2 GB."""
HESSIAN_COLUMNS = 2000
"""Past this, factoring a Hessian at each step, or a Gram matrix for each fold, costs more than passes do."""
LAST_RESORT_COLUMNS = 8000
"""Up to this, a whole Hessian takes seconds, which beats a fit that cannot be shown to converge."""
EFFECT_CELLS = 1 << 28
"""Levels × the other columns. Eliminating the levels holds a few such matrices, of up to 2 GB each."""
JOINT_PARAMETERS = 3000
"""Past this many classes × columns, their whole Hessian, of 72 MB, is not formed."""
LARGE_CATEGORY, MOST_ELIMINATED = 32, 12
"""Past `HESSIAN_COLUMNS`, categories this large are eliminated, up to so many: each two list their pairs."""
RECALLED_COLUMNS = 1000
"""Up to this, `partial_fit` keeps the whole curvature of past rows, which it factors for every chunk."""
RESERVOIR_ROWS, RESERVOIR_ROWS_PER_COLUMN, RESERVOIR_CELLS = 8000, 40, 2_000_000
"""`partial_fit`'s sample of past rows. A fit to it loses about columns / 2·rows, and it takes up to 24 MB."""
IMAGINED_ROWS, IMAGINED_COLUMNS = 4000, 250
"""Dense rows stand in that sample for those of a `fit`, if they fill no more than half of it."""
SHARED_COLUMNS = 64
"""Up to this, a matrix of columns × columns adds under 35 kB to a pickle."""
FEW_COLUMNS = 200
"""Up to this, the columns' Gram matrix takes a millisecond however few the rows are."""
FLOAT32_COLUMNS = 300
"""From here on a Gram matrix in float32 saves more than the passes that refine its answer cost."""
WORKING_SET_COLUMNS = 3000
"""Past this, a working set's Gram matrix costs more than the passes that it saves."""
DUAL_PATH_ROWS = 5000
"""Past this, decomposing the rows' Gram matrix takes longer than refitting."""
CHEAP_CELLS = 200_000
"""Up to this, a fresh Hessian costs less than the step that a stale one would waste."""
MONITORED_CELLS = 400_000
"""Up to this, measuring the objective after each pass costs too little to leave out."""
REFINED_CELLS = ((3000, 2e-13), (30_000, 1e-10))
"""Up to these sizes a refinement costs so little that even the smallest coefficient gets this accuracy."""
TINY_ROWS = 64
"""So few make no long runs, and a fold of neighbours could lack a class."""
CAREFUL_CELLS = 300_000
"""Up to this, passes for the last digits of standard errors cost next to nothing."""
ERRORS_COLUMNS, UNASKED_ERRORS_COLUMNS = 20_000, 6_000
"""The time for standard errors grows with the cube of the columns, and their memory with the square."""
THREADED_ALGEBRA_COLUMNS = 1500
"""From here on, standard errors gain more from BLAS's threads than those take from the passes'."""
STACKED_COLUMNS, STACKED_CELLS = 128, 1 << 24
"""Past the first, a group's arithmetic outweighs a fit's overhead.

Sums for all groups may take the second.
"""
PILOT_ROWS, PILOT_ROWS_PER_COLUMN = 1000, 20
"""A smaller sample's fit is too far from the optimum to be a head start."""
_PATIENCE, _RULE_PATIENCE = (1e8, 3, 200), (1e9, 10, 300)
"""The nanoseconds that plain steps are given before a preconditioner may help, and the least and most passes.

A tenth of a second goes unnoticed. Whoever names an update rule wants to see more of it.
"""
GLOBBED_ROWS, HELD_CELLS = 5000, 2_000_000
"""On fewer rows, a pass costs less than gathering those near a quantile fit. What is gathered takes 16 MB."""
_DEAR_HESSIAN = 20
"""In passes. Newton's method measures about three, and L-BFGS often needs only a few dozen passes."""
_NEGLIGIBLE = 2e7
"""Nanoseconds that no choice of route could make a user notice."""
_RESOLVED_PENALTY = 1e11
"""Past this sum of the columns' squares over their penalties, ZZᵀ + I loses the I."""


@dataclass(frozen=True, kw_only=True)
class Route:
    name: str
    reason: str
    hessian: Diagonal = field(default_factory=Diagonal)
    """For descents, how it is measured."""
    budget: float = math.inf
    """Give up if it will take more passes than this."""
    patience: float = 0
    """Passes of the steps that its name promises, before preconditioned ones may take over."""
    polished: bool = False
    """Whether it stands in for the exact solver, and so goes on for the coefficients' digits."""


# Costs in nanoseconds on two cores. Only their ratios matter.
def _pass_cost(shape: Shape) -> float:
    return 0.36 * shape.rows * (shape.dense + 12) + 1.0 * shape.entries + 60 * shape.columns + 3e5


def _factor_cost(size: int) -> float:
    return 0.010 * size**3 + 20 * size**2


def _gram_cost(shape: Shape, rows: float, dense_rate: float = 0.014) -> float:
    pairs = (shape.entries / shape.rows) ** 2 * (0.4 if shape.sparse <= 1500 else 3)
    return rows * (dense_rate * shape.dense**2 + pairs) + _factor_cost(shape.columns)


def _rows_gram_cost(shape: Shape) -> float:
    return 0.014 * shape.rows**2 * shape.dense + 6 * shape.entries**2 / max(shape.sparse, 1)


def hessian_for(shape: Shape, generous: bool = False) -> Diagonal:
    """From a sample that puts it within about a third of the truth or, if `generous`, a sixth."""
    if shape.columns > HESSIAN_COLUMNS:
        return Diagonal()
    sample = max(20_000, 40 * shape.columns) if generous else max(4000, 10 * shape.columns)
    return Whole(sample=sample, drift=0.02 if shape.cells < CHEAP_CELLS else 0.2)


def _hessian_passes(shape: Shape, hessian: Diagonal) -> float:
    """How many passes take as long as measuring the whole of it."""
    if not isinstance(hessian, Whole):
        return math.inf
    return _gram_cost(shape, min(hessian.sample, shape.rows)) / _pass_cost(shape)


def large_categories(shape: Shape) -> Categories | None:
    """Those to eliminate, if the columns are too many for a whole Hessian and the others would not be."""
    runs = sorted((run for run in shape.categories if len(run) >= LARGE_CATEGORY), key=len, reverse=True)
    levels = sum(map(len, runs := runs[:MOST_ELIMINATED]))
    others = shape.columns - levels
    fits = others <= HESSIAN_COLUMNS < shape.columns and levels * others <= EFFECT_CELLS
    return Categories(shape=shape, runs=tuple(runs)) if fits and shape.targets == 1 else None


def _eliminating(shape: Shape, objective: Objective) -> list[Route]:
    family, categories = objective.family, large_categories(shape)
    if not (categories and objective.has_smooth_penalty) or family.predictors > 1 or family.is_piecewise:
        return []
    reason, hessian = "the levels of large categories can be eliminated", Eliminating(categories=categories)
    return [Route(name="newton", reason=reason, hessian=hessian, polished=True)]


def check_absorbable(shape: Shape, levels: int) -> None:
    if shape.columns > HESSIAN_COLUMNS or levels * shape.columns > EFFECT_CELLS:
        room = min(HESSIAN_COLUMNS, EFFECT_CELLS // levels)
        raise InputError(
            f"Beside {levels:,} absorbed levels there is room for {room:,} features, and there are "
            f"{shape.columns:,}. Absorb the large categories among them too, or drop some."
        )


def reservoir_rows(shape: Shape) -> int:
    """How many rows like these `partial_fit` thins its sample to, once it has half as many again."""
    wanted = max(RESERVOIR_ROWS, RESERVOIR_ROWS_PER_COLUMN * shape.columns)
    return max(100, min(wanted, RESERVOIR_CELLS * shape.rows // (shape.cells + shape.rows)))


def rows_are_smaller(data: Dataset) -> bool:
    """Whether a `fit` leaves `partial_fit` its rows, in place of a Gram matrix that would take more room."""
    return has_few_rows(data) and data.shape.columns <= HESSIAN_COLUMNS


def _joint_passes(shape: Shape, classes: int) -> float:
    """The same for the Hessian of all classes' coefficients together."""
    if (size := classes * (shape.columns + 1)) > JOINT_PARAMETERS:
        return math.inf
    one = classes * (0.05 * shape.rows * (shape.dense + 30) + 0.3 * shape.entries + 30 * shape.columns) + 3e5
    cost = shape.rows * (0.008 * size**2 + size) + _factor_cost(size)
    return 0.0 if cost < _NEGLIGIBLE / 4 else cost / one


def _by_class(shape: Shape, objective: Objective, joint: bool) -> Diagonal:
    """An L1 penalty cannot be applied along the Kronecker product's axes."""
    shared = hessian_for(shape, generous=True)
    if not isinstance(shared, Whole) or not (objective.has_smooth_penalty or joint):
        return DiagonalByClass()
    if joint:
        return Joint(sample=shared.sample, drift=shared.drift)
    small = objective.family.predictors * (shape.columns + 1) <= JOINT_PARAMETERS
    return Kronecker(sample=max(8000, 20 * shape.columns), checked_on=small * joint_sample(shape))


def joint_sample(shape: Shape) -> int:
    """Rows enough to curve the joint Hessian in every direction, unless a column or class is rare."""
    return max(2000, 10 * shape.columns)


def for_descents(shape: Shape, objective: Objective, most: float = JOINT_PARAMETERS) -> Diagonal:
    """How `gd`, `sgd` and `minibatch` measure the Hessian. A joint one has at `most` so many rows."""
    if (classes := objective.family.predictors) == 1:
        return _for_a_kink(shape, hessian_for(shape)) if objective.family.is_kinked else hessian_for(shape)
    joint = classes * (shape.columns + 1) <= most and _joint_passes(shape, classes) < 50
    return _by_class(shape, objective, joint)


def _for_classes(shape: Shape, objective: Objective) -> list[Route]:
    """Newton's method measures its Hessian some eight times, which is what the cheaper route may spend."""
    cost = _joint_passes(shape, objective.family.predictors)
    reason = "passes cost less than the Hessian of all the classes would"
    cheap = Route(name="lbfgs", reason=reason, hessian=_by_class(shape, objective, joint=False))
    if cost == math.inf:
        return [cheap]
    reason = "there is no closed form, and few enough classes and columns for Newton's method"
    whole = Route(
        name="newton", reason=reason, hessian=_by_class(shape, objective, joint=True), polished=True
    )
    return [replace(cheap, budget=20 + 8 * cost), whole] if cost > 5 else [whole]


def is_gram_shared(rows: int, predictors: int, columns: int) -> bool:
    """Whether a pickle keeps a fit's Gram matrix. That of fewer rows than columns would show their span."""
    return rows > max(columns, 2) and columns <= max(SHARED_COLUMNS, 2 * predictors)


def has_few_rows(data: Dataset) -> bool:
    shape = data.shape
    return data.in_memory and FEW_COLUMNS < shape.columns > shape.rows and shape.rows <= GRAM_COLUMNS


def resolves_penalty(objective: Objective, moments: Moments, alpha: float | None = None) -> bool:
    """Whether a ridge penalty is strong enough, beside the largest columns, to be solved through the rows."""
    squares = moments.squares(objective.intercept)[: moments.columns]
    return bool((squares / objective.penalty(moments, alpha).l2).sum() < _RESOLVED_PENALTY)


def refined_to(data: Dataset) -> float:
    """The accuracy of the smallest coefficient of an exact fit, or 0 for that of the Gram matrix."""
    return next(
        (error for cells, error in REFINED_CELLS if data.in_memory and data.shape.cells <= cells), 0.0
    )


def is_tiny(data: Dataset) -> bool:
    return data.shape.rows <= TINY_ROWS


def against_class_errors(rows: int, parameters: int, asked: bool) -> str:
    """Why not to form the joint Hessian of all the rows, which takes some ten seconds for 10¹² products."""
    if parameters > 2 * JOINT_PARAMETERS:
        return f"they take up to {2 * JOINT_PARAMETERS:,} coefficients, counting each class's"
    if not asked and (parameters > JOINT_PARAMETERS or rows * parameters**2 > 1e12):
        return "for so many rows, columns and classes they take long, so ask for classical errors"
    return ""


def is_worth_care(data: Dataset) -> bool:
    return data.in_memory and data.shape.cells <= CAREFUL_CELLS


def goes_unmonitored(data: Dataset, objective: Objective, settings: Settings) -> bool:
    """Whether a fixed number of stochastic passes may do without a second read of the rows for each."""
    fixed = settings.rate is not None and settings.tol is None and settings.solver != "gd"
    scaled = settings.z_scores or (objective.standardize and bool(objective.alpha))
    return fixed and not scaled and objective.family.is_settled and data.shape.cells > MONITORED_CELLS


def pilot_rows(route: Route, moments: Moments) -> int:
    """How many rows Newton's method takes its first steps on, or 0."""
    size = int(min(route.hessian.sample / 2, moments.rows / 8)) if isinstance(route.hessian, Whole) else 0
    return (
        size
        if route.name == "newton" and size >= max(PILOT_ROWS, PILOT_ROWS_PER_COLUMN * moments.columns)
        else 0
    )


def rows_held(route: Route, shape: Shape) -> int:
    """How many rows near the fit a loss with a kink may gather, to take its last steps on those alone."""
    if route.name != "newton" or shape.rows < GLOBBED_ROWS:
        return 0
    return min(shape.rows // 8, int(HELD_CELLS / (3 + shape.cells / shape.rows)))


def path_sources(data: Dataset, objective: Objective) -> list[str]:
    """What a cross-validated path may come from, in order: "rows", "summaries" or "refits"."""
    shape, few_rows, quadratic = data.shape, has_few_rows(data), objective.family.is_quadratic
    by_rows = quadratic and few_rows and objective.is_plain_ridge and shape.rows <= DUAL_PATH_ROWS
    sparing = few_rows and objective.l1_ratio and shape.columns > 4 * shape.rows
    summed = quadratic and shape.columns <= HESSIAN_COLUMNS and not sparing
    return ["rows"] * by_rows + ["summaries" if summed else "refits"]


def cuts_path_short(data: Dataset, objective: Objective) -> bool:
    """Whether to stop once the held-out loss has turned up. Past this size the rest takes many seconds."""
    large = data.shape.cells > 1_000_000 and data.shape.columns > HESSIAN_COLUMNS
    return large and objective.alphas is None and objective.is_plain_ridge


def shares_passes(data: Dataset, objective: Objective) -> bool:
    """Whether a path's folds go down it together, each on a working set whose Gram matrix is small."""
    shape, family = data.shape, objective.family
    plain = family.predictors == 1 and not (family.is_piecewise or family.is_kinked or family.is_bounded)
    small = not shape.sparse and shape.rows <= WORKING_SET_COLUMNS and objective.l1_ratio >= 0.1
    return plain and small and has_few_rows(data)


def choose(data: Dataset, objective: Objective, settings: Settings, has_gram: bool) -> list[Route]:
    """Routes to try, in order."""
    direct = settings.solver in ("auto", "newton") or (settings.solver == "exact" and not objective.alpha)
    eliminating = _eliminating(data.shape, objective) if direct and not settings.validation else []
    if eliminating and not objective.alpha:
        # It gives up only where nothing stands for an intercept.
        return [replace(eliminating[0], name="eliminated"), *eliminating]
    routes = _by_shape(data, objective, settings, has_gram)
    if not eliminating:
        return routes
    # A ridge lets plain passes prove the optimum, and they are tried first if there are many pairs to list.
    return routes[:1] * (len(data.shape.categories) > 2 and routes[0].name in ("cg", "lbfgs")) + eliminating


def _by_shape(data: Dataset, objective: Objective, settings: Settings, has_gram: bool) -> list[Route]:
    shape, solver = data.shape, settings.solver
    hessian = for_descents(shape, objective)
    if solver not in ("auto", "exact"):
        return _by_name(data, objective, settings, hessian)
    if settings.validation:
        return [
            Route(name="minibatch", reason="early stopping needs passes to stop between", hessian=hessian)
        ]
    if not objective.family.is_quadratic:
        return iterative(data, objective)
    if not objective.has_smooth_penalty:
        cheap = shape.rows > shape.columns and _gram_cost(
            shape, shape.rows
        ) < 25 * shape.targets * _pass_cost(shape)
        few = has_gram or cheap or shape.columns <= (FEW_COLUMNS if data.in_memory else HESSIAN_COLUMNS)
        what = "an L1 penalty on few columns needs" if objective.has_l1 else "bounds on few columns need"
        gram = Route(name="coordinate", reason=f"{what} only their Gram matrix")
        return [gram] * few + iterative(data, objective)

    direct, cost = _direct(data, objective, has_gram)
    if solver == "exact" and not direct:
        raise InputError(
            f"The exact solver takes up to {GRAM_COLUMNS:,} columns, or as many rows in memory; "
            f"this is {shape.rows:,} × {shape.columns:,}. The solver 'auto' has no such limit."
        )
    passes = cost / _pass_cost(shape) / shape.targets
    if solver == "exact" or (
        direct and (has_gram or cost < _NEGLIGIBLE or passes < 12 or not data.in_memory)
    ):
        return direct
    hessian = hessian_for(shape, generous=True)
    sketched = 13 + _hessian_passes(shape, hessian)
    if isinstance(hessian, Whole) and sketched < 0.8 * passes and shape.rows > 2 * hessian.sample:
        reason = "a sample of the rows preconditions the rest"
        direct, passes = [Route(name="cg", reason=reason, hessian=hessian, polished=True)], sketched
    # Only a whole matrix can name dependent columns, and only without a penalty do they matter.
    if passes < 30 or (isinstance(hessian, Whole) and not objective.alpha and shape.rows > shape.columns):
        return direct
    budget = passes if objective.alpha else passes / 2  # Without a penalty, the proof takes as many again.
    return [Route(name="cg", reason="passes cost less than the Gram matrix would", budget=budget), *direct]


def _patience(shape: Shape, settings: Settings) -> float:
    """With no tolerance, the steps that were asked for are all that is taken."""
    if settings.tol is None:
        return math.inf
    time, least, most = _RULE_PATIENCE if settings.rule else _PATIENCE
    return min(max(least, time // _pass_cost(shape)), most, max(least, settings.max_iter // 3))


def _by_name(data: Dataset, objective: Objective, settings: Settings, hessian: Diagonal) -> list[Route]:
    shape, name, family = data.shape, settings.solver, objective.family
    asked = Route(name=name, reason="it was asked for", hessian=hessian)
    few = WorkingSet(most_columns=WORKING_SET_COLUMNS)

    def needs(what: str, other: str = "lbfgs") -> InputError:
        return InputError(f"The solver {name!r} needs {what}: choose {other!r} or 'auto'.")

    if name in DESCENTS:
        opens = settings.rate is None and (name == "gd" or settings.rule)
        return [replace(asked, patience=_patience(shape, settings) if opens else 0)]
    if name == "cg" and not objective.has_closed_form:
        raise needs("the squared loss with no L1 penalty and no bounds")
    if name in ("cg", "lbfgs"):
        alone = replace(asked, hessian=Diagonal() if family.predictors == 1 else DiagonalByClass())
        if not isinstance(hessian, Whole) or settings.tol is None:
            return [alone]
        reason = (
            f"{asked.reason}: preconditioned by the Hessian, as its diagonal did not show the optimum in time"
        )
        return [replace(alone, budget=MAX_ITER // 2), replace(asked, reason=reason)]
    if family.predictors > 1:
        if name == "newton" and isinstance(joint := _for_classes(shape, objective)[-1].hessian, Joint):
            return [replace(asked, hessian=joint, polished=True)]
        raise needs(f"up to {JOINT_PARAMETERS:,} classes × columns" if name == "newton" else "two classes")
    if name == "dual-newton":
        if not (objective.is_plain_ridge and data.in_memory and shape.rows <= GRAM_COLUMNS):
            raise needs(
                f"a ridge penalty on every column, no bounds, and up to {GRAM_COLUMNS:,} rows in memory"
            )
        return [replace(asked, hessian=ThroughRows())]
    if name == "working-set" and objective.has_smooth_penalty:
        raise needs("an L1 penalty or bounds", "newton")
    if name == "working-set" or (objective.is_selective and shape.columns > HESSIAN_COLUMNS):
        return [replace(asked, hessian=few)]
    if shape.columns > GRAM_COLUMNS:
        raise needs(f"an L1 penalty, or at most {GRAM_COLUMNS:,} columns")
    whole = hessian_for(shape, generous=True)
    asked = replace(asked, hessian=whole if isinstance(whole, Whole) else Whole(sample=40 * shape.columns))
    return [
        replace(asked, polished=True)
        if name == "newton"
        else replace(asked, patience=_patience(shape, settings))
    ]


def _direct(data: Dataset, objective: Objective, has_gram: bool) -> tuple[list[Route], float]:
    shape, found, cost, cheapest = data.shape, [], math.inf, "the normal equations are cheapest"
    if shape.columns <= GRAM_COLUMNS:
        found, cost = [Route(name="exact", reason=cheapest)], _gram_cost(shape, shape.rows)
    if has_few_rows(data) and (objective.penalises_all or not objective.alpha):
        dual = Route(name="dual", reason="there are fewer rows than columns")
        return [dual, *found], _rows_gram_cost(shape) + _factor_cost(shape.rows) + 10 * _pass_cost(shape)
    tall = shape.dense > FLOAT32_COLUMNS and shape.rows >= 2 * shape.dense and not shape.sparse
    if found and tall and data.in_memory and shape.targets == 1 and not (has_gram or objective.standardize):
        rough = Route(name="float32", reason=f"{cheapest}, preconditioned in float32")
        return [rough, *found], _gram_cost(shape, shape.rows, 0.007) + 2 * _pass_cost(shape)
    return found, cost


def _for_a_kink(shape: Shape, usual: Diagonal) -> Diagonal:
    """As the kink sharpens, a few rows have all the curvature, and its diagonal says nothing."""
    if isinstance(usual, Whole) or shape.columns > LAST_RESORT_COLUMNS:
        return usual
    return Whole(sample=40 * shape.columns)


def iterative(data: Dataset, objective: Objective) -> list[Route]:
    routes = _iterative(data, objective)
    if not objective.family.is_kinked:
        return routes
    if sure := [route for route in routes if type(route.hessian) is not Diagonal]:
        return sure
    whole, reason = _for_a_kink(data.shape, Diagonal()), "a loss with a kink needs the whole Hessian"
    return [Route(name="newton", reason=reason, hessian=whole)] if isinstance(whole, Whole) else routes


def _iterative(data: Dataset, objective: Objective) -> list[Route]:
    shape, hessian = data.shape, hessian_for(data.shape, generous=True)
    cost = _hessian_passes(shape, hessian)
    many = Route(name="lbfgs", reason="there are too many columns for Newton's method")
    if objective.family.predictors > 1:
        return _for_classes(shape, objective)
    if objective.is_selective and cost > 10:
        what = "an L1 penalty leaves" if objective.has_l1 else "bounds may leave"
        reason = f"{what} most of the many columns out"
        few = Route(name="working-set", reason=reason, hessian=WorkingSet(most_columns=WORKING_SET_COLUMNS))
        # Sparse columns are seldom much correlated, and slow to gather.
        return [replace(many, budget=200), few] if shape.entries > shape.cells / 2 else [few]
    reason = "there is no closed form, and few enough columns for Newton's method"
    last = Route(name="newton", reason=reason, hessian=hessian, polished=True) if cost < math.inf else many
    if objective.is_plain_ridge and has_few_rows(data):
        passes = (_rows_gram_cost(shape) + 6 * _factor_cost(shape.rows)) / _pass_cost(shape) + 25
        reason = "there is no closed form, and there are fewer rows than columns"
        if passes < 1000:
            dual = Route(name="dual-newton", reason=reason, hessian=ThroughRows())
            return [replace(many, budget=passes)] * (passes >= 100) + [dual, last]
    if objective.alpha and 60 < cost < math.inf:
        return [replace(many, budget=8 * cost), last]
    if (
        objective.is_plain_ridge
        and _DEAR_HESSIAN < cost < math.inf
        and cost * _pass_cost(shape) > 5 * _NEGLIGIBLE
    ):
        reason = "under a ridge, passes may well cost less than Newton's Hessians"
        return [replace(many, reason=reason, budget=2 * cost), last]
    if not objective.penalises_all and HESSIAN_COLUMNS < shape.columns <= LAST_RESORT_COLUMNS:
        reason = "the columns are too nearly dependent for a diagonal to show the optimum"
        return [
            many,
            Route(name="newton", reason=reason, hessian=Whole(sample=40 * shape.columns), polished=True),
        ]
    return [last]


def are_groups_stacked(shape: Shape, groups: int) -> bool:
    """Whether to sum all groups in one pass.

    Sums much larger than the rows would be mostly of absent levels.
    """
    room = max(STACKED_CELLS, 4 * (shape.cells + shape.rows))
    return shape.columns <= STACKED_COLUMNS and groups * (shape.columns + 2) ** 2 <= room
