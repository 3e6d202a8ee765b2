"""A closure that returns residuals r, seen as the loss ½‖r‖², and the Jacobian J of r."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..engine import ops
from ..engine.flat import flatten
from ..engine.modes import no_grad
from ..engine.ops import Array
from ..engine.pullback import nodes_between
from ..engine.tensor import Tensor, as_tensor, thread
from ..engine.tracing.recording import active_recording
from ..engine.transforms import jacobian_of, pull
from ..engine.trees import leaves
from .objective import OUTSIDE_DOMAIN, Objective, Point, as_float64, length, values_of

LONG_CURVE = 5000  # rows, from which a curve's Jacobian is quicker by rows than by forward mode


class Linearised(NamedTuple):
    point: Point
    r: ndarray
    J: ndarray


class SumOfSquares(Objective):
    """The closure returns an array of residuals, or a list of such blocks."""

    _latest: Linearised | None = None
    _are_rows_independent = True

    def residuals(self, x: ndarray) -> ndarray:
        """r at a trial point, which may be NaN or infinite."""
        try:
            r = as_float64(self.evaluate(values_of, x)).ravel()
        except OUTSIDE_DOMAIN:
            if self.best is None:  # at the start there is nowhere to back away to
                raise
            return np.array([math.nan])
        if self.best and (loss := float(r.dot(r)) / 2) < self.best.loss:
            self.best = Point(x, loss, x * math.nan)  # until it is linearised, if Ctrl-C allows
        return r

    def linearised(self, x: ndarray) -> Linearised:
        if self._latest and self._latest.point.x is x:
            return self._latest
        self.jacobians += 1
        try:
            r, J, true = self.evaluate(_quickly if self._are_rows_independent else _in_general, x)
        except OUTSIDE_DOMAIN:
            if self.best is None:
                raise
            r, J, true = [math.nan], [x * math.nan], None
        r, J = as_float64(r), as_float64(J)
        point = Point(x, float(r.dot(r)) / 2, r.dot(J))
        if true is not None:  # if the rows are not independent after all, Jᵀr is not the gradient
            allowed = math.sqrt(self.eps) * length(J.ravel("K")) * length(r)
            if length(point.gradient - as_float64(true)) > allowed:
                self._are_rows_independent = False
                return self.linearised(x)
        self._latest = Linearised(self.noted(point), r, J)
        return self._latest

    @staticmethod
    def loss_of(output: Any) -> Tensor:
        r = _joined(output)
        return as_tensor(r @ r / 2)

    @staticmethod
    def with_gradient(output: Any, parameters: list[Tensor]) -> tuple[Array, Array]:
        r = _joined(output)
        values = r.data
        return values @ values / 2, pull(r, values, parameters)


def as_residuals(output: Any) -> Any:
    """For a caller who knows that even a single number is a residual."""
    return output.reshape(1) if isinstance(output, Tensor) and not output.ndim else output


def _joined(output: Any) -> Tensor:
    # A single number is almost surely a loss, and its square has other minima.
    if isinstance(output, Tensor) and not output.ndim:
        raise ValueError(
            "Levenberg-Marquardt needs a vector of residuals, but the function returned one "
            "number: return prediction − target, or choose another method, such as 'bfgs'"
        )
    is_flat = isinstance(output, Tensor) and output.ndim == 1
    r = as_tensor(output if is_flat else flatten(leaves(output)))
    if not r.size:
        raise ValueError("the function returned no residuals")
    return r


def _in_general(output: Any, parameters: list[Tensor]) -> tuple[Array, Array, None]:
    r = _joined(output)
    return r.detach(), jacobian_of(r, parameters), None


def _quickly(output: Any, parameters: list[Tensor]) -> tuple[Array, Array, Array | None]:
    """r and J. A network's rows are only presumed independent, so also the gradient, as a check."""
    is_network, r = any(p.ndim == 2 for p in parameters), _joined(output)
    blocks = list(map(as_tensor, leaves(output))) if is_network or r.size >= LONG_CURVE else []
    quick = [_by_rows(block, parameters, may_mix=is_network) for block in blocks]
    if all(J is None for J in quick):
        return r.detach(), jacobian_of(r, parameters), None
    parts = [jacobian_of(b, parameters) if J is None else J for b, J in zip(blocks, quick)]
    J = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return r.detach(), J, pull(r, r.data, parameters) if is_network else None


def _by_rows(y: Tensor, parameters: list[Tensor], may_mix: bool) -> Array | None:
    """J of an elementwise curve or, if ops `may_mix` elements, of a network. Otherwise None.

    Where each row depends only on its own inputs, backprop of all the rows at once leaves each
    row's own gradient in every node. So one backward pass for each column of y gives all of J.
    """
    if y.ndim != 1 and not may_mix:  # in a table, a vector is spread along the rows, not down them
        return None
    nodes = nodes_between([y], parameters)
    tall = {node for node in nodes if node.op and node.ndim and node.shape[:1] == y.shape[:1]}
    rest, shared = set(nodes) - tall, set()  # all rows share the weights and the coefficients
    for node in nodes:
        if node in tall and node.op and not (may_mix or node.op.elementwise):
            return None
        for position, x in enumerate(node.inputs):
            if isinstance(x, Tensor) and x in (rest if node in tall else tall):
                if node in rest or not _is_used_by_each_row(node, position):
                    return None
                shared.add(x)
    if y not in tall or not 0 < y.size <= len(y) * sum(p.size for p in parameters):
        return None  # with more columns than weights, forward mode is quicker

    def keep(node: Tensor, position: int, g: Array, share: Array, total: Array) -> None:
        if node in tall and (x := node.inputs[position]) in shared:
            if node.op is ops.matmul:  # a row's gradient by the weights is (its inputs) ⊗ g
                inputs = node.inputs[0] if active_recording() else node.saved[0]
                share = inputs[:, :, None] * g[:, None, :]
            share = share.reshape(len(y), -1)  # before its rows are summed
            slopes[x] = slopes[x] + share if x in slopes else share

    wanted, columns = [node for node in nodes if node in tall or node in shared], []
    with no_grad():
        for unit in np.eye(y.size // len(y), dtype=y.dtype):
            slopes: dict[Tensor, Array] = {}
            seeds = {y: np.broadcast_to(unit.reshape(y.shape[1:]), y.shape)}
            for _ in thread.interpreter.backprop(wanted, seeds, False, keep):
                pass
            if shared <= set(parameters):
                parts = [
                    slopes[p] if p in slopes else np.zeros((len(y), p.size)) for p in parameters
                ]
                columns.append(np.concatenate(parts, axis=1))
            else:  # the chain rule goes on, from each coefficient to the parameters
                inner = np.concatenate([jacobian_of(x, parameters) for x in slopes])
                columns.append((inner.T @ np.concatenate([s.T for s in slopes.values()])).T)
    return columns[0] if len(columns) == 1 else np.stack(columns, 1).reshape(y.size, -1)


def _is_used_by_each_row(node: Tensor, position: int) -> bool:
    """Is this input the weights in `x @ weights`, or broadcast over the rows as a bias is?"""
    if node.op is ops.matmul:
        return position == 1 and all(np.ndim(x) == 2 for x in node.saved)
    return bool(node.op and node.op.elementwise and node.inputs[position].shape == node.shape[1:])
