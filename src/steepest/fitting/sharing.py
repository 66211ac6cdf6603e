"""What a pickle keeps of the rows so far. People share pickles, so it is never the rows themselves."""

from dataclasses import replace

from steepest.data.moments import Moments
from steepest.fitting import planner
from steepest.fitting.seen import Seen
from steepest.solvers.result import Result


def shareable(seen: Seen) -> Seen:
    """A stream keeps its sums, to go on from. A finished fit keeps about as much as its coefficients."""
    if seen.chunks > 1 or seen.root is not None or seen.pasts:
        return replace(seen, reservoirs=())
    return Seen(result=_light(seen.result), unfitted=seen.unfitted)


def _light(result: Result) -> Result:
    moments = result.moments
    whole = moments is not None and planner.is_gram_shared(moments.rows, *result.coef.shape)

    def light(own: Moments | None) -> Moments | None:
        if own is None:
            return None
        # An origin is the mean of only a few rows.
        own = replace(own, origin=own.mean, shift=own.shift - (own.mean - own.origin))
        return own if whole else own.diagonal()

    return replace(
        result,
        moments=light(moments),
        curvature=light(result.curvature),
        factor=result.factor if whole else None,
        others=result.others and _light(result.others),
        paths=() if result.chosen else result.paths,
    )
