"""Standard errors for three or more classes: of each one's coefficients less those of a baseline class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from steepest.data.arithmetic import arithmetic, linear_predictor
from steepest.data.blocks import Block
from steepest.data.class_products import in_slabs, spread
from steepest.data.dataset import Dataset
from steepest.data.keys import ways_of
from steepest.data.splits import seeds_from, uniform
from steepest.data.variances import survey
from steepest.families.common.softmax import chances, class_weights
from steepest.families.common.statistics import Solution, chi2_test
from steepest.inference import autocorrelation, clusters, findings, multiway
from steepest.inference.covariance import Covariance
from steepest.inference.sandwich import Sandwich
from steepest.inference.uncertainty import Inference, defined
from steepest.linalg.classwise import JointHessian
from steepest.linalg.dependence import LeftOut, null_mix
from steepest.solvers.class_curvature import Joint
from steepest.solvers.convergence import ConvergenceTest
from steepest.solvers.driver import Limits, descend
from steepest.solvers.newton import Newton
from steepest.solvers.objective import Objective
from steepest.solvers.problem import Evaluation, Problem
from steepest.solvers.result import Result

_NULL = 1e-11
"""A direction with under this share of the largest curvature has only rounding."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Information:
    """At the optimum. Matrices have a row for each class but the first and each of the Hessian's axes."""

    problem: Problem
    point: Evaluation
    hessian: JointHessian
    whitener: ndarray
    """Times its transpose, the inverse of the information."""
    null: ndarray
    """The directions that separation leaves without any."""

    @classmethod
    def of(cls, data: Dataset, objective: Objective, result: Result) -> Information:
        problem = Problem.of(data, objective, (result.moments or survey(data)).diagonal())
        start = problem.from_user(result.coef, result.intercept)
        point = problem.evaluate(start - start.mean(axis=0))
        method = Newton(problem, ConvergenceTest(tol=1e-19, rigorous=False), Joint(), seeds_from(0))
        method.adopt(point, hessian := Joint()(problem, point, 0.0, 0))
        if method.excess(point) > 1e4:
            reached = descend(method, point, Limits(max_iter=12)).point
            assert isinstance(reached, Evaluation)
            point, hessian = reached, Joint()(problem, reached, 0.0, 0)
        values, vectors = np.linalg.eigh(_of_contrasts(hessian.matrix))
        kept = values > _NULL * values.max(initial=0)
        whitener = vectors[:, kept] / np.sqrt(problem.weight * values[kept])
        return cls(problem=problem, point=point, hessian=hessian, whitener=whitener, null=vectors[:, ~kept])

    def by_column(self, directions: ndarray) -> ndarray:
        """(Columns + 1) × classes × directions, where the last row is the predictor at the centre."""
        axes, count = self.hessian.axes, len(self.point.x)
        found = axes @ directions.reshape(count - 1, axes.shape[1], directions.shape[1])
        return np.pad(found, ((1, 0), (0, 0), (0, 0))).transpose(1, 0, 2)

    def sizes(self, matrix: ndarray, left_out: LeftOut | None) -> ndarray:
        """Of a matrix from `by_column`: the norms of each class's coefficients, and then of its intercept."""
        coef = matrix[:-1]
        coef = left_out.without(coef.reshape(len(coef), -1)).reshape(coef.shape) if left_out else coef
        intercept = matrix[-1] - np.tensordot(self.problem.centre, coef, 1)
        return np.linalg.norm(np.concatenate([coef, intercept[None]]), axis=2).T

    def unseen(self, constants: bool) -> ndarray:
        """As `by_column`, in standard units: directions that dependence or separation hides from the rows."""
        problem, constant = self.problem, self.problem.squares == 0
        mix = null_mix(self.hessian.factor, constant, problem.centre) * (constants | ~constant)
        shares = np.random.default_rng(0).uniform(1, 2, (len(self.point.x), 1))
        twins = np.append(mix, 0.0)[:, None, None] * shares
        return np.concatenate([twins, self.by_column(self.null * self.hessian.typical**0.5)], axis=2)

    def unidentified(self, left_out: LeftOut | None) -> ndarray:
        """Classes × (columns + 1): the parameters that can change without changing the fit."""
        problem = self.problem
        far = 1 + np.sum((problem.centre / self.hessian.factor.scale) ** 2)
        found = self.sizes(self.unseen(False), left_out) * np.sqrt(np.append(problem.squares, 1 / far)) > 1e-6
        found[:, np.flatnonzero(problem.squares == 0)] = True
        found[:, left_out.columns if left_out else []] = True
        return found

    def covariance(self, root: ndarray, lonely: ndarray) -> Covariance:
        """From matrices of `by_column`. It has a run of columns for each class."""
        centre, dense = self.problem.centre, self.problem.data.shape.dense
        blind = np.concatenate([self.unseen(True), lonely * self.problem.weight**0.5], axis=2)
        probe = blind @ np.random.default_rng(1).uniform(1, 2, (blind.shape[2], 1))
        root, probe = (own.reshape(len(own), -1).copy() for own in (root, probe))
        return Covariance(centre=centre, root=root, own=np.empty(0), probe=probe).split_at(dense)

    def scores(self, errors: str) -> Dataset:
        """Rows that are the scores, whitened. For HC3 they grow by (I − leverage)⁻¹."""
        leave_out = errors == "hc3"
        problem, axes, whitener = self.problem, self.hessian.axes, self.whitener
        family, predictor, centre = problem.family, problem.predictor(self.point.x), problem.centre
        count, size = family.predictors - 1, axes.shape[1]
        by_axis = whitener.reshape(count, size, -1).transpose(1, 0, 2).reshape(size, -1)

        def change(block: Block) -> Block:
            if not len(block := block.live()):
                return replace(block, dense=np.empty((0, whitener.shape[1])), sparse=None, weights=None)
            eta, weights = linear_predictor(block, predictor), block.row_weights()
            z = arithmetic(block).times(axes[:-1], centre) + axes[-1]
            slopes = family.terms(block.y[:, 0], eta).slope[1:] * weights
            slopes /= np.sqrt(block.copies()) if errors in ("hc1", "hc3") else 1.0  # Each copy is a row.
            if leave_out:
                u, mean = (z @ by_axis).reshape(len(z), count, -1), chances(eta)[1:].T[:, :, None]
                own = (
                    (weights / block.copies())[:, None, None]
                    * mean
                    * (np.eye(count) - mean.transpose(0, 2, 1))
                )
                rest = np.eye(count) - own @ u @ u.transpose(0, 2, 1)
                slopes = (np.linalg.pinv(rest, 1e-10) @ slopes.T[:, :, None])[:, :, 0].T
            return replace(block, dense=spread(slopes, z).T @ whitener, sparse=None, weights=None)

        return in_slabs(problem.data, len(whitener) * (count if leave_out else 1), change)

    def within_one_cluster(self, way: int) -> ndarray:
        """The directions that move one cluster's rows alone, as `clusters.sharing` finds them."""

        def moment(power: int) -> ndarray:
            rows = self.problem.data.view(
                lambda block: block.reweighted((2 * uniform(ways_of(block.extras)[way], 0)) ** power)
            )
            found = replace(self.problem, data=rows).class_curvature(self.point.x, 0.0, self.hessian.axes)
            return self.problem.weight * self.whitener.T @ _of_contrasts(found) @ self.whitener

        first = moment(1)
        values, vectors = np.linalg.eigh(moment(2) - first @ first)
        return vectors[:, values < 1e-9]


def _of_contrasts(matrix: ndarray) -> ndarray:
    size = (len(matrix) - 1) * matrix.shape[1]
    return matrix[1:, :, 1:].reshape(size, size)


def _sandwich(known: Information, errors: str, lags: int | None) -> Sandwich:
    """As `sandwich.sandwich`, with the same factors for small samples."""
    rows, rank, scores = known.problem.moments.rows, known.whitener.shape[1], known.scores(errors)
    found = Sandwich(np.empty(0), np.empty((rank, 0)))
    if errors in ("hc1", "hc3"):
        meat = scores.reduce(lambda block: block.dense.T @ block.dense)
        meat *= rows / (rows - rank) if errors == "hc1" else 1.0
    else:
        sums = clusters.totals(scores, np.zeros(rank), Block.row_weights)
        if errors == "hac":
            count = sums[0].keys.size
            found = replace(
                found, periods=count, lags=autocorrelation.usual_lags(count) if lags is None else lags
            )
            reach = min(found.lags or 0, count - 1)
            parts = [(1 / (reach + 1), own) for own in autocorrelation.moving_sums(sums[0], reach)]
        else:
            found = replace(found, ways=tuple(own.keys.size for own in sums[: len(sums).bit_length()]))
            signs = [(-1.0) ** (len(subset) + 1) for subset in multiway.subsets(len(found.ways))]
            parts = list(zip(signs, sums, strict=True))
        lonely = [known.within_one_cluster(way) for way in range(max(len(found.ways), 1))]
        found, count = replace(found, lonely=np.hstack(lonely)), found.units or 1
        meat = sum(factor * own.dense.T @ own.dense for factor, own in parts)
        meat *= count / max(count - 1, 1) * (rows - 1) / (rows - rank)
    # Clusters in several ways can give negative eigenvalues, which count as 0 (Cameron et al., 2011).
    values, vectors = np.linalg.eigh(meat)
    kept = values > _NULL * values[-1]
    return replace(found, root=vectors[:, kept] * np.sqrt(values[kept]))


def _wald_test(known: Information, root: ndarray) -> dict[str, float]:
    """That no column matters to any class."""
    place, tested = known.point.x @ known.hessian.back, known.hessian.factor.kept.size
    slopes = (place[1:] - place[0])[:, :tested].ravel()
    root = root.reshape(len(place) - 1, place.shape[1], -1)[:, :tested].reshape(slopes.size, -1)
    whitened, _, rank, _ = np.linalg.lstsq(root, slopes, 1e-6)
    return chi2_test(whitened @ whitened if rank == slopes.size else np.nan, slopes.size)


def contrasts(
    data: Dataset, objective: Objective, result: Result, names: Sequence[str], errors: str, lags: int | None
) -> Inference | Sandwich:
    """Errors as classes × (columns + 1). The baseline is the first class, and has none.

    If there are too few rows, clusters or periods for any, the sandwich that shows it.
    """
    known = Information.of(data.for_many_passes(), objective, result)
    problem, left_out = known.problem, result.left_out
    rank, rows = known.whitener.shape[1], problem.moments.rows
    robust, root = Sandwich(np.empty(0), np.empty((rank, 0))), known.whitener
    if not 0 < rank < rows:
        return robust
    found = _statistics(known)
    if errors != "classical":
        robust = _sandwich(known, errors, lags)
        if robust.units == 1 or (robust.lags or 0) >= (robust.periods or np.inf):
            return robust
        root = root @ robust.root
        found |= _wald_test(known, root)

    root, lonely = known.by_column(root), known.by_column(known.whitener @ robust.lonely)
    unidentified, usual = known.unidentified(left_out), known.sizes(known.by_column(known.whitener), left_out)
    alone = (known.sizes(lonely, left_out) > 1e-5 * usual) & ~unidentified
    std_errors = np.where(unidentified | alone, np.nan, known.sizes(root, left_out))
    std_errors[0] = np.nan
    std_errors[:, -1] = std_errors[:, -1] if problem.intercept else np.nan

    unexplained, unit = np.logical_or.reduce(unidentified[1:]), "period" if robust.periods else "cluster"
    unexplained[[*result.culprits, *(left_out.columns if left_out else ())]] = False
    notes = findings.withheld(unexplained, names, "other values would fit the data just as well")
    why = f"a robust error cannot be measured where the estimate rests on a single {unit}"
    notes += findings.withheld(alone.any(axis=0), names, why) + findings.few_clusters(robust.units, unit)
    given, best = np.column_stack([result.coef, result.intercept]), problem.to_user(known.point.x)
    notes += findings.distance(given - given[0], best - best[0], std_errors, result.solver)
    units = robust.units
    return Inference(
        std_errors=std_errors,
        errors=errors,
        df=units and min(units - 1, rows - rank if robust.periods else rows),
        ways=robust.ways,
        periods=robust.periods,
        lags=robust.lags,
        statistics=defined(found),
        notes=tuple(notes),
        covariance=known.covariance(root, lonely),
    )


def with_absent(found: Inference, present: ndarray) -> Inference:
    """With a place for each class that had no weight."""
    std_errors = np.full((present.size, found.std_errors.shape[1]), np.nan)
    std_errors[present] = found.std_errors

    def widened(matrix: ndarray) -> ndarray:
        out = np.zeros((len(matrix), present.size, matrix.shape[1] // present.sum()))
        out[:, present] = matrix.reshape(len(matrix), present.sum(), -1)
        return out.reshape(len(out), -1)

    own = found.covariance
    covariance = own and replace(own, root=widened(own.root), probe=widened(own.probe))
    return replace(found, std_errors=std_errors, covariance=covariance)


def _statistics(known: Information) -> dict[str, float]:
    problem, hessian = known.problem, known.hessian
    mean = hessian.curvature.mean[:-1] @ hessian.axes[:-1]
    # Without an intercept, the columns may still add up to one.
    centred = problem.intercept or abs(hessian.typical * mean @ mean - 1) < 1e-10
    count = problem.family.predictors
    shares = class_weights(problem.data, count) / problem.weight
    solution = Solution(
        data=problem.data,
        moments=problem.moments,
        predictor=problem.predictor(known.point.x),
        value=known.point.value,
        null_value=lambda: float(-shares @ np.log(shares) if centred else np.log(count)),
        rank=known.whitener.shape[1],
        centred=bool(centred),
        log_weights=0.0,
    )
    return dict(problem.family.assess(solution).statistics)


def chance_bounds(block: Block, eta: ndarray, covariance: Covariance, reach: float) -> ndarray:
    """Each class's chance and its two bounds, as 3 × rows × classes, by the delta method on its log-odds."""
    from scipy.special import expit, logsumexp

    from steepest.inference.projection import project

    count = len(eta)
    rivals = np.where(np.eye(count, dtype=bool), -np.inf, eta.T[:, None, :])
    rest = logsumexp(rivals, axis=2)
    gradients = np.eye(count) - np.exp(rivals - rest[:, :, None])

    def variance(root: ndarray) -> ndarray:
        moves = project(block, root, covariance.centre).T.reshape(len(block), count, -1)
        return ((gradients @ moves) ** 2).sum(axis=2)

    odds = eta.T - rest
    half = reach * np.sqrt(np.where(variance(covariance.probe) > 1e-12, np.nan, variance(covariance.root)))
    return expit([odds, odds - half, odds + half])
