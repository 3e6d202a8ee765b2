"""`minimize` and `least_squares`: any method, run on a function until there is a reason to stop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..compiler.backends import choose_backend
from ..engine.modes import allow_nan, mode
from ..engine.ops import Array
from ..engine.tracing.recording import RecordingError, active_recording
from ..optim import Optimizer
from ..optim.checks import whole
from ..second_order import Solver
from ..second_order.descent import MESSAGES, Descent
from ..second_order.flat import FlatFunction
from ..second_order.levenberg_marquardt import require_residuals
from ..second_order.objective import Objective, Point
from ..second_order.residuals import FlatResiduals
from .history import means_stop
from .methods import make_optimizer, method_name
from .path import Path, Trace

MAX_ITER = 10_000


@dataclass
class Result:
    """SciPy's fields, and the way there. `result["x"]` works as well as `result.x`."""

    x: Any  # the best point seen, in the form of x0
    fun: Any  # f(x); from `least_squares`, the residuals
    success: bool  # true only if the status is "converged"
    status: str
    message: str
    method: str
    nit: int
    nfev: int  # evaluations of f
    njev: int  # of its gradient; for Levenberg-Marquardt, of the Jacobian
    nhev: int  # Hessian-vector products; a full Hessian counts as n
    jac: Any = field(repr=False)  # the gradient at x; from `least_squares`, the Jacobian
    path: Array = field(repr=False)  # the points from x0 on, thinned if long and wide
    trace: Trace = field(repr=False)  # figures for each of them
    cost: float = field(repr=False)  # the number that was minimised
    grad: Any = field(repr=False)  # and its gradient

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Progress(NamedTuple):
    """What a callback is given after each iteration."""

    x: Any
    fun: float
    nit: int


Callback = Callable[[Progress], Any]


def minimize(
    f: Callable[[Any], Any],
    x0: Any,
    method: str | type[Optimizer] = "bfgs",
    lr: Any = None,
    max_iter: int | None = None,
    jit: bool = False,
    *,
    tol: float | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    """Find a local minimum of f, written with NumPy, from x0: an array, or a list or dict of them.

    method, lr, settings: any of the 16 names, and the arguments of its class.
    max_iter: 10,000 by default.
    jit: compile f and its derivatives. Then f may not branch on values.
    tol: the relative change in x that counts as none.
    callback: given the Progress after each iteration. If it returns True, the run stops.

    >>> import numpy as np
    >>> result = minimize(lambda x: np.exp(x) - 2 * x, -20.0)
    >>> result.status, round(float(result.x), 6)
    ('converged', 0.693147)
    """
    if method_name(method) == "lm":
        function, restore = FlatResiduals.of(lambda x: require_residuals(f(x)), x0)
        return _run(function, restore, method, lr, max_iter, jit, tol, callback, settings)[0]
    return _run(*FlatFunction.of(f, x0), method, lr, max_iter, jit, tol, callback, settings)[0]


def least_squares(
    residuals: Callable[[Any], Any],
    x0: Any,
    method: str | type[Optimizer] = "lm",
    lr: Any = None,
    max_iter: int | None = None,
    jit: bool = False,
    *,
    tol: float | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    """Minimise the `cost`, ½‖residuals(x)‖². The other arguments are those of `minimize`.

    As in SciPy, `fun` is the residuals at x, and `jac` their Jacobian (None unless by "lm").

    >>> import numpy as np
    >>> t = np.array([0.0, 1.0, 2.0])
    >>> least_squares(lambda b: b[0] * np.exp(b[1] * t) - 3 * 2**t, [1.0, 1.0]).x.round(4)
    array([3.    , 0.6931])
    """
    function, restore = FlatResiduals.of(residuals, x0)
    result, objective, best = _run(
        function, restore, method, lr, max_iter, jit, tol, callback, settings
    )
    result.fun = objective.residuals(best.x)
    result.jac = objective.linearised(best)[1] if objective.jacobians else None
    result.nfev = objective.evaluations
    return result


def _run(
    function: FlatFunction,
    restore: Callable[[Array], Any],
    method: str | type[Optimizer],
    lr: Any,
    max_iter: int | None,
    jit: bool,
    tol: float | None,
    callback: Callback | None,
    settings: dict[str, Any],
) -> tuple[Result, Objective, Point]:
    if recording := active_recording():
        raise RecordingError(f"a solver cannot run inside {recording.owner}: pass jit=True")
    if mode.differentiating:
        raise TypeError("a solver's result has no derivative: run it outside grad, or any closure")
    max_iter = MAX_ITER if max_iter is None else whole("max_iter", max_iter, 0)
    optimizer = make_optimizer(method, function.parameters, lr, **settings)
    objective = Objective(function, choose_backend(None) if jit else None)
    path, nit = Path(function.size), 0
    descent = Descent(
        optimizer if isinstance(optimizer, Solver) else _Rule(optimizer), objective, tol
    )
    path.add(nit, descent.point, objective.evaluations)
    while descent.status is None:
        if nit == max_iter:
            descent.run_out()
        elif descent.step():
            nit += 1
            if isinstance(optimizer, Solver):
                optimizer.steps = nit
            path.add(nit, descent.point, objective.evaluations)
            if callback and _stops(
                callback, Progress(restore(descent.point.x), descent.point.loss, nit)
            ):
                descent.status = "callback"

    status, best = descent.outcome()
    if status == "converged" and nit:  # the last, negligible, step is not counted as one
        path.add(nit, best, objective.evaluations)
    x, gradient, points = restore(best.x), restore(best.gradient), path.points()
    result = Result(
        x=x,
        fun=best.loss,
        success=status == "converged",
        status=status,
        message=f"{status}: {MESSAGES[status]}",
        method=method_name(method),
        nit=nit,
        nfev=objective.evaluations,
        njev=objective.jacobians or objective.gradients,
        nhev=objective.products,
        jac=gradient,
        path=points.reshape(len(points), *getattr(x, "shape", [-1])),
        trace=path.trace(),
        cost=best.loss,
        grad=gradient,
    )
    return result, objective, best


def _stops(callback: Callback, progress: Progress) -> bool:
    try:
        return means_stop(callback(progress))
    except StopIteration:  # SciPy's way
        return True


class _Rule:
    """A first-order optimizer, as a method that the driver can run."""

    is_guarded = False

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer

    def advance(self, objective: Objective, point: Point) -> Point:
        function = objective.function
        for parameter, g in zip(function.parameters, function.split(point.gradient)):
            parameter.grad = g
        with allow_nan():  # the driver reports it
            self.optimizer.step()
        return objective(function.read())
