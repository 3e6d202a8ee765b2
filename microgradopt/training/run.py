"""One run of `minimize` or `least_squares`: from the user's terms to an Objective, and back."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.habits import refuse_keywords
from ..engine.modes import mode
from ..engine.tensor import Tensor
from ..engine.tracing.recording import active_recording
from ..engine.trees import rebuild
from ..optim.checks import whole
from ..second_order.bounds import Box
from ..second_order.checks import require_eager
from ..second_order.covariance import covariance
from ..second_order.evaluation import Function, split
from ..second_order.objective import Objective, Point, variables
from ..second_order.residuals import SumOfSquares, as_residuals
from ..second_order.robust import RobustLoss
from ..second_order.stopping.descent import Descent
from ..second_order.stopping.status import MESSAGES, Status
from ..second_order.stopping.survey import FEW, DenseSurvey
from . import path
from .history import means_stop
from .methods import Method, make_optimizer, method_name
from .result import Callback, Progress, Result, Trace

MAX_ITER = 10_000


class Variable(Tensor):
    """A loop may read `b[0]` thousands of times. Here they are all one node of the graph."""

    _elements: dict[int, Tensor]
    _of: Any = None  # the array that they are elements of: each evaluation has a new one

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not int or not mode.grad_enabled or active_recording():
            return super().__getitem__(key)
        if self._of is not self.value:
            self._of, self._elements = self.value, {}
        if key not in self._elements:
            self._elements[key] = self.apply_op(ops.index, (self,), {"key": (key,)})
        return self._elements[key]


class Run:
    result: Result

    def __init__(self, f: Callable[..., Any], x0: Any, args: Any, is_residuals: bool) -> None:
        require_eager("a solver")
        if mode.differentiating:
            raise TypeError("a solver's result has no derivative: run it outside grad or a closure")
        if not callable(f):
            raise TypeError(f"expected a function, not {type(f).__name__}")
        self._f, self._args = f, args if isinstance(args, tuple) else (args,)
        self._is_residuals = is_residuals
        self.form, self._parameters = variables(x0, Variable)
        self.box: Box | None = None
        self.loss: RobustLoss | None = None

    def _objective(self, box: Box | None, loss: RobustLoss | None, jit: bool = False) -> Objective:
        f, args, form, parameters = self._f, self._args, self.form, self._parameters
        free = [Tensor(box.start, requires_grad=True, dtype=box.dtype)] if box else parameters

        def arguments() -> tuple[Any, ...]:
            return rebuild(form, split(box.inside(free[0]), parameters)) if box else form, *args

        function = Function(f, free, arguments)
        if self._is_residuals:
            function = function._replace(then=loss.softened if loss else as_residuals)
        kind = SumOfSquares if self._is_residuals or self._method == "lm" else Objective
        objective = kind(function, jit)
        objective.box = box
        return objective

    @contextmanager
    def using(
        self,
        method: Method,
        lr: Any,
        max_iter: int | None,
        jit: bool,
        tol: float | None,
        callback: Callback | None,
        settings: dict[str, Any],
    ) -> Iterator[Descent]:
        """The block is given a Descent to advance. However it ends, there is then a `result`."""
        self.max_iter = MAX_ITER if max_iter is None else whole("max_iter", max_iter, 0)
        self._method, self._callback = method_name(method), callback
        f, self._began = self._objective(self.box, self.loss, jit), time.perf_counter()
        try:
            optimizer = make_optimizer(method, f.parameters, lr, **settings)
        except TypeError:
            refuse_keywords(settings)
            raise
        self._descent = descent = Descent(optimizer, f, tol)
        self._path = path.Thinned[tuple[Any, ...]](f.size, path.MOST_NUMBERS)
        self._path.add(self._record(descent.point))
        try:
            yield descent
            if not descent.status:
                descent.run_out()
            self._complete(self._summarise())
        except KeyboardInterrupt as interrupt:
            descent.status = Status.INTERRUPTED
            best = self._summarise()
            vars(interrupt)["result"] = self.result
            with suppress(KeyboardInterrupt):  # a second Ctrl-C does without the rest
                self._complete(best)
            raise

    def after_step(self, point: Point) -> None:
        self._path.add(record := self._record(point))
        if self._callback:
            progress = Progress(self._shaped(record[0]), point.loss, self._descent.steps)
            try:
                stops = means_stop(self._callback(progress))
            except StopIteration:  # SciPy's way
                stops = True
            self._descent.status = Status.CALLBACK if stops else None

    def _record(self, point: Point) -> tuple[Any, ...]:
        """x, and the figures of a Trace."""
        f, steps, seconds = self._descent.f, self._descent.steps, time.perf_counter() - self._began
        x = self.box.inside(point.x) if self.box else point.x
        return x, steps, point.loss, point.slope, f.evaluate.count, seconds

    def _shaped(self, x: np.ndarray) -> Any:
        return rebuild(self.form, [piece.copy()[()] for piece in split(x, self._parameters)])

    def _summarise(self) -> Point:
        """Make the result from what is known without calling f again. Return the best point."""
        descent, f = self._descent, self._descent.f
        status, best = descent.outcome()
        record = self._record(best)
        if status == Status.CONVERGED and descent.steps:  # the verdict's steps end the last one
            self._path.items[-1] = record
        points, *figures = map(np.array, zip(*self._path.items))
        x, gradient = self._shaped(record[0]), None if self.box else self._shaped(best.gradient)
        is_residuals = self._is_residuals
        self.result = Result(
            x=x,
            fun=None if is_residuals else best.loss,
            success=status == Status.CONVERGED,
            status=status,
            message=f"{status}: {MESSAGES[status]}",
            method=self._method,
            nit=descent.steps,
            nfev=f.evaluate.count,
            njev=f.jacobians or f.gradients,
            nhev=f.products,
            jac=None if is_residuals else gradient,
            path=points.reshape(len(points), *getattr(x, "shape", [-1])),
            trace=Trace(*figures),
            cost=best.loss,
            grad=gradient,
        )
        return best

    @np.errstate(all="ignore")
    def _complete(self, best: Point) -> None:
        """Add what needs f again: what is in terms of x and not u, the residuals, the errors."""
        result, f = self.result, self._descent.f
        used, is_lm, is_small = {f}, f.jacobians > 0, f.size <= FEW
        is_free = self.box.low < self.box.high if self.box else np.ones(f.size, bool)
        if self.box:
            used.add(f := self._objective(None, self.loss))
            best = self.box.best_near(f, self.box.inside(best.x))
            result.x, result.cost = self._shaped(best.x), best.loss
            result.fun, result.grad = best.loss, self._shaped(best.gradient)
            result.jac = result.grad
        if self.loss:
            used.add(f := self._objective(None, None))
        if isinstance(f, SumOfSquares):
            J = f.linearised(best.x).J if is_lm or (is_small and result.success) else None
            r = f.residuals(best.x) if J is None else f.linearised(best.x).r
            if J is not None and self.loss:
                J = J * self.loss.row_weights(r)[:, None]
            if J is not None and result.success:
                result.find_covariance = partial(covariance, J, best.loss, is_free, f.eps)
            if self._is_residuals:
                result.fun, result.jac = r, J if is_lm else None
        elif result.success and isinstance(found := self._descent.verdict.survey, DenseSurvey):
            with suppress(TypeError):  # f may have no second derivative
                H = found.H if not self.box and found.holds_at(best) else f.hessian(best.x)
                result.find_covariance = partial(covariance, H, None, is_free, f.eps)
        result.nfev = sum(each.evaluate.count for each in used)
