"""The parameters and attributes that all estimators have, described once and put in each one's docstring."""

import inspect
from typing import TypeVar

Kind = TypeVar("Kind", bound=type)

_SHARED = """\
solver : str, default "auto"
    Or "exact", "gd", "sgd", "minibatch", "newton", "lbfgs", "cg", "coordinate", "working-set", "dual-newton".
alpha : float, "cv" or "path", optional
    The penalty's strength, and not the learning rate that textbooks call α. "cv" chooses it by
    cross-validation, and "path" fits each of `alphas` without folds. By default there is no penalty, unless
    there is no optimum without one.
l1_ratio : float, default 0
    0 for ridge, 1 for the lasso.
alphas : int or floats, optional
    For "cv" and "path": the strengths to try, or how many.
penalty_weights : floats, optional
    What each column's penalty is multiplied by. 0 leaves it unpenalised.
bounds : (lower, upper), optional
    On the coefficients. Each is None, a number, or one for each column.
folds : int, a scikit-learn splitter, or pairs of training and held-out positions, default 5
    For alpha="cv". A number deals out long runs of neighbouring rows.
fit_intercept : bool, default True
standardize : bool, default False
    Penalise the coefficients of z-scores, and run a given learning rate on z-scores.
learning_rate : "auto", a number, or a function of the count of updates so far
    For "gd", "sgd" and "minibatch". A given rate is obeyed to the letter.
batch_size : "auto" or int
    For "minibatch". With a given rate, "auto" is 32.
update : "auto", "plain", "momentum", "nesterov", "adagrad", "rmsprop", "adam", or as `Adam(beta1=0.8)`
    The rule by which "gd", "sgd" and "minibatch" step. With no rate, `learning_rate_` is the one chosen.
shuffle : bool, default True
    If False, "sgd" and "minibatch" take the rows in order.
every_update : bool, default False
    Keep a point in `history_.path` for each update, and not only for each pass.
max_iter : int, default 1000
    The most passes over the data.
tol : float or None, default 1e-6
    How near the optimal objective to stop, relatively. None runs all the passes.
warm_start : bool, default False
    Start from the last fit.
early_stopping : bool, default False
    Hold rows out, stop once their loss has ceased to fall, and keep the best pass.
validation_fraction : float, default 0.1
    The share of rows that early stopping holds out.
n_iter_no_change : int, default 5
    The passes without a better held-out loss after which it stops.
half_life : float, optional
    For `partial_fit`: the rows after which a row counts half.
checkpoint : bool, default False
    Pickle all that `partial_fit` can use, so that it goes on exactly as it would have. That may be
    megabytes, and may include training rows.
callback : function, optional
    Called after each pass, with n_iter, loss, gradient_norm and parameters. A true result stops the fit.
verbose : bool, default False
    Draw a progress bar on standard error.
random_state : int, a generator or None, default 0
    For shuffles, samples and folds. None draws a fresh seed.
n_jobs : int, optional
    Threads. By default, all cores.
cluster : "local", an address or a Dask client, optional
    Where to fit. Dask arrays and frames go to Dask's current client by default.

Attributes
----------
coef_, intercept_
    In the units of the data.
solver_, reason_, converged_, n_iter_, history_, notes_
    What ran and why, how it went, and what it found.
alpha_, path_, cv_
    The penalty used, the path over alpha, and the same with its held-out losses.
"""


def with_shared(kind: Kind) -> Kind:
    """They go between the class's own parameters and its examples."""
    if kind.__doc__:  # Python's -OO leaves none.
        own, examples = inspect.cleandoc(kind.__doc__).split("\nExamples\n")
        heading = "" if "\nParameters\n" in own else "\nParameters\n----------\n"
        kind.__doc__ = f"{own}{heading}{_SHARED}\nExamples\n{examples}"
    return kind
