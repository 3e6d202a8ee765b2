"""A closure that returns residuals r, seen as the loss ½‖r‖², and the Jacobian J of r."""

import math
from functools import cached_property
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
from .objective import OUTSIDE_DOMAIN, Objective, Point, as_float64, length

LONG_CURVE = 2000  # rows, from which it pays to look for the quicker way to a curve's Jacobian


class Linearised(NamedTuple):
    point: Point
    r: ndarray
    J: ndarray


class SumOfSquares(Objective):
    """The closure returns an array of residuals, or a list of such blocks."""

    _linearised: Linearised | None = None
    _are_rows_independent = True

    @staticmethod
    def loss_of(output: Any) -> Tensor:
        r = _joined(output)
        return as_tensor(r @ r / 2)

    @classmethod
    def check(cls, output: Any, parameters: list[Tensor], serial: int) -> Array:
        if not sum(map(np.size, leaves(output))):
            raise ValueError("the function returned no residuals")
        # A single number is almost surely a loss, and its square has other minima.
        if isinstance(output, Tensor) and not output.shape and cls is SumOfSquares:
            raise ValueError(
                "Levenberg-Marquardt needs a vector of residuals, but the function returned one "
                "number: return prediction − target, or choose another method, such as 'bfgs'"
            )
        return super().check(output, parameters, serial)

    @cached_property
    def rows(self) -> int:
        assert self.best
        return len(self.residuals(self.best.x))

    def residuals(self, x: ndarray) -> ndarray:
        """r at a trial point, which may be NaN or infinite."""
        try:
            r = as_float64(self.evaluate(_values, x))
        except OUTSIDE_DOMAIN:
            return np.array([math.nan])
        if self.best and (loss := float(r @ r) / 2) < self.best.loss:
            self.best = Point(x, loss, x * math.nan)  # until it is linearised, if Ctrl-C allows
        return r

    def linearised(self, x: ndarray) -> Linearised:
        if self._linearised and self._linearised.point.x is x:
            return self._linearised
        self.jacobians += 1
        r, J, true = self.evaluate(_by_rows if self._are_rows_independent else _in_general, x)
        r, J = as_float64(r), as_float64(J)
        gradient = r @ J
        if true is not None:  # if the rows are not independent after all, Jᵀr is not the gradient
            allowed = math.sqrt(self.eps) * length(J.ravel("K")) * length(r)
            if length(gradient - as_float64(true)) > allowed:
                self._are_rows_independent = False
                return self.linearised(x)
        self._linearised = Linearised(self.noted(Point(x, float(r @ r) / 2, gradient)), r, J)
        return self._linearised


class Residuals(SumOfSquares):
    """Those of `least_squares`, where even a single number is known to be a residual."""


def _joined(output: Any) -> Tensor:
    is_flat = isinstance(output, Tensor) and output.ndim == 1
    return as_tensor(output if is_flat else flatten(leaves(output)))


def _values(output: Any, parameters: list[Tensor]) -> Array:
    return _joined(output).detach()


def _in_general(output: Any, parameters: list[Tensor]) -> tuple[Array, Array, None]:
    r = _joined(output)
    J = _of_curve(r, parameters) if r.size >= LONG_CURVE else None
    return r.detach(), jacobian_of(r, parameters) if J is None else J, None


def _by_rows(output: Any, parameters: list[Tensor]) -> tuple[Array, Array, Array]:
    """r, J as if each row of a network's output had its own inputs, and the gradient to check."""
    blocks = list(map(as_tensor, leaves(output))) if any(p.ndim == 2 for p in parameters) else []
    quick = [_of_network(block, parameters) for block in blocks]
    if all(J is None for J in quick):
        return _in_general(output, parameters)
    parts = [jacobian_of(b, parameters) if J is None else J for b, J in zip(blocks, quick)]
    r, J = _joined(output), parts[0] if len(parts) == 1 else np.concatenate(parts)
    return r.detach(), J, pull(r, r.data, parameters)


# ---- Where each row depends only on its own inputs, backprop of all the rows at once leaves each
# ---- row's own gradient in every node. So one backward pass can give a whole Jacobian.


def _of_curve(r: Tensor, parameters: list[Tensor]) -> Array | None:
    """J of an elementwise formula in single coefficients, such as b[0]·exp(b[1]·t) − y."""
    nodes = nodes_between([r], parameters)
    formula = {node for node in nodes if node.shape == r.shape and node.op and node.op.elementwise}
    rest = {node for node in nodes if node not in formula}
    coefficients = {x for node in formula for x in node.inputs if _is_among(x, rest)}
    if r not in formula or any(c.size > 1 for c in coefficients):
        return None
    if any(_is_among(x, formula) for node in rest for x in node.inputs):
        return None
    slopes: dict[Tensor, Array] = {}

    def keep(node: Tensor, position: int, g: Array, share: Array, total: Array) -> None:
        if node in formula and (c := node.inputs[position]) in coefficients:
            slopes[c] = slopes[c] + share if c in slopes else share  # before its rows are summed

    wanted = [node for node in nodes if node in formula or node in coefficients]
    with no_grad():
        for _ in thread.interpreter.backprop(wanted, {r: np.ones(r.shape, r.dtype)}, False, keep):
            pass
        by_parameters = np.stack([pull(c, None, parameters) for c in slopes])
        return (by_parameters.T @ np.stack(list(slopes.values()))).T


def _of_network(block: Tensor, parameters: list[Tensor]) -> Array | None:
    """J of a network's outputs, from one backward pass for each output column.

    A row whose gradient at a layer is δ has the gradient (its inputs) ⊗ δ by the layer's weights.
    None if a parameter is used as anything but a layer's weight or bias.
    """
    nodes, own = nodes_between([block], parameters), set(parameters)
    uses = {node for node in nodes if any(_is_among(x, own) for x in node.inputs)}
    if not block.ndim or not uses or not all(_is_layer(n, own, len(block)) for n in uses):
        return None
    rows, inner, columns = len(block), [node for node in nodes if node not in own], []
    for unit in np.eye(block.size // rows, dtype=block.dtype):
        found: dict[Tensor, Array] = {}
        seed = np.broadcast_to(unit.reshape(block.shape[1:]), block.shape)
        with no_grad():
            for node, delta in thread.interpreter.backprop(inner, {block: seed}):
                if node in uses:
                    if node.op is ops.matmul:
                        inputs = node.inputs[0] if active_recording() else node.saved[0]
                        delta = (inputs[:, :, None] * delta[:, None, :]).reshape(rows, -1)
                    p = node.inputs[1]
                    found[p] = found[p] + delta if p in found else delta
        parts = [found[p] if p in found else np.zeros((rows, p.size)) for p in parameters]
        columns.append(np.concatenate(parts, axis=1))
    return columns[0] if len(columns) == 1 else np.stack(columns, 1).reshape(block.size, -1)


def _is_among(x: Array, nodes: set[Tensor]) -> bool:
    return isinstance(x, Tensor) and x in nodes


def _is_layer(node: Tensor, parameters: set[Tensor], rows: int) -> bool:
    """Is it `x @ weight` or `x + bias`, on a matrix of this many rows?"""
    if node.op not in (ops.matmul, ops.add) or _is_among(node.inputs[0], parameters):
        return False
    x, parameter = node.inputs
    fits = parameter.ndim == 2 if node.op is ops.matmul else parameter.shape == node.shape[1:]
    return bool(fits and np.ndim(x) == 2 and node.shape[0] == len(x) == rows)
