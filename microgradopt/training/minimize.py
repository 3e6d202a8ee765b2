"""`minimize` and `least_squares`: any method, run on a function until there is a reason to stop."""

from collections.abc import Callable
from typing import Any

from ..optim import Optimizer
from ..second_order.bounds import box_from_pairs, box_from_sides
from ..second_order.robust import RobustLoss
from .result import Callback, Result
from .run import Run


def minimize(
    f: Callable[..., Any],
    x0: Any,
    method: str | type[Optimizer] = "bfgs",
    lr: Any = None,
    max_iter: int | None = None,
    jit: bool = False,
    *,
    args: Any = (),
    bounds: Any = None,
    tol: float | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    """Find a local minimum of f, written with NumPy, from x0: an array, or a list or dict of them.

    method, lr, settings: any of the 16 names, and the arguments of its class.
    max_iter: 10,000 by default.
    jit: compile f and its derivatives. Then f may not branch on values.
    args: further arguments, for `f(x, *args)`.
    bounds: a pair (low, high) for each variable, with None for no bound.
    tol: the relative change in x that counts as none.
    callback: given the Progress after each iteration. If it returns True, the run stops.

    After Ctrl-C, the KeyboardInterrupt has the best point so far, in its `result`.

    >>> import numpy as np
    >>> result = minimize(lambda x: np.exp(x) - 2 * x, -20.0)
    >>> result.status, round(float(result.x), 6)
    ('converged', 0.693147)
    """
    run = Run(f, x0, args, is_residuals=False)
    run.box = box_from_pairs(bounds, run.form)
    with run.using(method, lr, max_iter, jit, tol, callback, settings) as descent:
        descent.advance(run.max_iter, run.after_step)
    return run.result


def least_squares(
    residuals: Callable[..., Any],
    x0: Any,
    method: str | type[Optimizer] = "lm",
    lr: Any = None,
    max_iter: int | None = None,
    jit: bool = False,
    *,
    args: Any = (),
    bounds: Any = None,
    loss: str = "linear",
    f_scale: float = 1.0,
    tol: float | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    """Minimise the `cost`, ½‖residuals(x)‖². The other arguments are those of `minimize`, but:

    bounds: (low, high), each a number or with the form of x0.
    loss: "soft_l1", "huber", "cauchy" or "arctan" discount residuals larger than `f_scale`.

    As in SciPy, `fun` is the residuals at x, and `jac` their Jacobian (None unless by "lm").

    >>> import numpy as np
    >>> t = np.array([0.0, 1.0, 2.0])
    >>> least_squares(lambda b: b[0] * np.exp(b[1] * t) - 3 * 2**t, [1.0, 1.0]).x.round(4)
    array([3.    , 0.6931])
    """
    run = Run(residuals, x0, tuple(args) if isinstance(args, list) else args, is_residuals=True)
    run.box = box_from_sides(bounds, run.form)
    run.loss = None if loss == "linear" else RobustLoss(loss, f_scale)
    with run.using(method, lr, max_iter, jit, tol, callback, settings) as descent:
        descent.advance(run.max_iter, run.after_step)
    return run.result
