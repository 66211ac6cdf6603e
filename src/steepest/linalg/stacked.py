"""Many small Gram matrices, factored side by side. The last axis runs over the matrices."""

import numpy as np
from numpy import ndarray


@np.errstate(all="ignore")
def eliminate(gram: ndarray, used: ndarray) -> tuple[ndarray, ndarray]:
    """W, upper triangular with ones on its diagonal, and d, such that Wᵀ·gram·W = diag(d).

    Column j of W takes from column j its regression on the earlier ones that are `used`, and dⱼ is the sum of
    squares that is left. This is Cholesky's method with its inverse. A negative pivot gives NaN.
    """
    size, gram = len(gram), gram.copy()
    mix, pivots = np.zeros(gram.shape), np.empty(gram.shape[1:])
    for j in range(size):
        mix[j, j], pivots[j] = 1, np.where(gram[j, j] >= 0, gram[j, j], np.nan)
        if j + 1 < size:
            slopes = gram[j, j + 1 :] * np.where(used[j], 1 / pivots[j], 0)
            gram[j + 1 :, j + 1 :] -= slopes * gram[j, j + 1 :, None]
            mix[: j + 1, j + 1 :] -= slopes * mix[: j + 1, j, None]
    return mix, pivots


@np.errstate(all="ignore")
def whitener(mix: ndarray, pivots: ndarray, used: ndarray) -> ndarray:
    """A root of the inverse of the `used` columns' matrix, with zeros for the others."""
    return mix * np.where(used, 1 / np.sqrt(pivots), 0)
