"""A closure that returns residuals r, seen as the loss ½‖r‖², and the Jacobian of r."""

import numpy as np

from ..engine import ops
from ..engine.backprop import backprop
from ..engine.modes import using
from ..engine.ops import Array
from ..engine.pullback import nodes_between
from ..engine.tensor import Tensor, as_tensor
from ..engine.tracing.recording import active_recording
from ..engine.trees import leaves
from .flat import FlatFunction, Product, on_unit_vectors


class FlatResiduals(FlatFunction):
    """The closure returns an array of residuals, or a list of such blocks."""

    def blocks(self) -> list[Tensor]:
        blocks = [as_tensor(block) for block in leaves(self.output())]
        if not sum(block.size for block in blocks):
            raise ValueError("the function returned no residuals")
        return blocks

    def loss(self) -> Tensor:
        r = _joined(self.blocks())
        return as_tensor((r * r).sum() / 2)

    def residuals(self) -> Array:
        return _joined(self.blocks()).data

    def linearised(self, by_rows: bool) -> tuple[Array, Array]:
        """r and its Jacobian. `by_rows` assumes that the rows of a block are independent."""
        blocks = self.blocks()
        r, quick = _joined(blocks), [self._of_curve(block) for block in blocks]
        if by_rows:
            quick = [self._by_rows(b) if J is None else J for b, J in zip(blocks, quick)]
        if all(rows is None for rows in quick):
            return r.data, self._jacobian(r)
        parts = [self._jacobian(b.ravel()) if J is None else J for b, J in zip(blocks, quick)]
        return r.data, parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _jacobian(self, r: Tensor) -> Array:
        """A backward pass for each residual or, if that is fewer, a forward one for each weight."""
        if r.size <= 2 * self.size:
            return on_unit_vectors(Product(r, self.parameters), r.size)
        return on_unit_vectors(self.jacobian_product(r), self.size).T

    def _of_curve(self, block: Tensor) -> Array | None:
        """The Jacobian of a formula such as b[0]·exp(b[1]·t) − y, from one backward pass.

        Backprop through elementwise ops, if it does not sum what was broadcast, leaves each
        residual's own slope by each coefficient. None unless the coefficients are single numbers.
        """
        if block.size <= 2 * self.size:
            return None
        nodes, recorded = nodes_between([block], self.parameters), active_recording() is not None
        tracked, pending = set(nodes), {block: np.ones(block.shape, block.dtype)}
        slopes, coefficients = [], []
        with using(grad_enabled=False):
            for node in (node for node in reversed(nodes) if node in pending):
                g = pending.pop(node)
                if node.op is not None and node.op.elementwise:
                    values = (node, *node.inputs) if recorded else (node.value, *node.saved)
                    for rule, x in zip(node.op.rules, node.inputs):
                        if _is_among(x, tracked):
                            share = rule(g, *values, **node.settings)
                            pending[x] = pending[x] + share if x in pending else share
                elif node.size == 1:
                    slopes.append(np.broadcast_to(g, block.shape).reshape(-1))
                    coefficients.append(node)
                else:
                    return None
        if not coefficients:
            return None
        by_weights = np.stack([self.pull(c, None, recorded) for c in coefficients])
        return (by_weights.T @ np.stack(slopes)).T

    def _by_rows(self, block: Tensor) -> Array | None:
        """The Jacobian of a network's outputs, from one backward pass for each output column.

        If the rows are independent, backprop of a column's sum leaves each row's own gradient δ in
        every layer, and that row's gradient by the layer's weights is (its inputs) ⊗ δ.
        None if a parameter is used as anything but a layer's weight or bias.
        """
        nodes, own = nodes_between([block], self.parameters), set(self.parameters)
        uses = {node for node in nodes if any(_is_among(x, own) for x in node.inputs)}
        if not block.ndim or not uses or not all(_is_layer(n, own, len(block)) for n in uses):
            return None
        rows, recorded, columns = len(block), active_recording() is not None, []
        inner = [node for node in nodes if node not in own]
        for unit in np.eye(block.size // rows, dtype=block.dtype):
            found: dict[Tensor, Array] = {}
            seed = np.broadcast_to(unit.reshape(block.shape[1:]), block.shape)
            with using(grad_enabled=False):
                for node, delta in backprop(inner, {block: seed}, recorded):
                    if node in uses:
                        if node.op is ops.matmul:
                            inputs = node.inputs[0] if recorded else node.saved[0]
                            delta = (inputs[:, :, None] * delta[:, None, :]).reshape(rows, -1)
                        p = node.inputs[1]
                        found[p] = found[p] + delta if p in found else delta
            parts = [found[p] if p in found else np.zeros((rows, p.size)) for p in self.parameters]
            columns.append(np.concatenate(parts, axis=1))
        return columns[0] if len(columns) == 1 else np.stack(columns, 1).reshape(-1, self.size)


def _is_among(x: Array, parameters: set[Tensor]) -> bool:
    return isinstance(x, Tensor) and x in parameters


def _is_layer(node: Tensor, parameters: set[Tensor], rows: int) -> bool:
    """Is it `x @ weight` or `x + bias`, on a matrix of this many rows?"""
    if node.op not in (ops.matmul, ops.add) or _is_among(node.inputs[0], parameters):
        return False
    x, parameter = node.inputs
    fits = parameter.ndim == 2 if node.op is ops.matmul else parameter.shape == node.shape[1:]
    return bool(fits and np.ndim(x) == 2 and node.shape[0] == len(x) == rows)


def _joined(blocks: list[Tensor]) -> Array:
    return blocks[0].ravel() if len(blocks) == 1 else np.concatenate([b.ravel() for b in blocks])
