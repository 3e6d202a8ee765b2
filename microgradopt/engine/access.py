"""All that can happen to a Tensor besides an op, as it happens in ordinary, eager code.

It is part of the interpreter, so that a recording can override each method and see it all.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .backprop import Node, backprop, on_arrays, on_tensors
from .boundary import Exits, own_array, plain, value_of
from .modes import mode
from .nans import are_equal, past_missing_values
from .ops import Array


class Access:
    fuses = False  # do many elementwise ops cost no more calls than one?

    def require_known(self, tensor: Exits, purpose: str) -> None:
        """Python is about to act on the Tensor's values."""

    def repeat_test(self, x: Array, is_bad: Callable[[Array], Array], message: str) -> None:
        """x has passed a test for NaN or infinity, which any later run must pass as well."""

    def get_data(self, tensor: Exits) -> Array:
        value = tensor.value
        if not getattr(value, "ndim", 0):
            return np.asarray(value)[()]  # a number, so that a log of it does not change later
        return np.broadcast_to(value, value.shape) if tensor.op else value  # a node's is read-only

    def get_number(self, tensor: Exits) -> Array:
        """A counter or a rate, as a Python number."""
        return tensor.value.item()

    def set_data(self, tensor: Exits, new: Array) -> None:
        if new is not tensor.value:
            # `w.data -= ...` keeps an array's dtype, and so it should a number's.
            old = np.asarray(tensor.value)
            is_number = old.shape == np.shape(new) == () and old.dtype.kind == "f"
            tensor.value = own_array(new, old.dtype if is_number else None, tensor.requires_grad)

    def assign(self, tensor: Exits, new: Array) -> None:
        if type(tensor.value) is not np.ndarray:
            tensor.value = np.array(tensor.value)
        tensor.value[...] = new if type(new) in (np.ndarray, int) else plain(new)

    def augment(self, tensor: Exits, other: Array, result: Array) -> Array:
        """`x += y` makes a new Tensor, except that under `no_grad` it updates a parameter."""
        if tensor.op is not None or not tensor.requires_grad:
            return result
        if not mode.grad_enabled:
            tensor.assign(result)
            return tensor
        is_constant = not getattr(other, "requires_grad", False)
        if is_constant and not mode.differentiating and tensor.grad is not None:  # meant as a step
            raise ValueError(
                "this would make a new Tensor and leave the parameter as it was: "
                "write `p.data -= ...` to update it, or `p = p - ...` to extend the graph"
            )
        return result

    def get_grad(self, tensor: Exits) -> Array:
        return tensor._grad

    def set_grad(self, tensor: Exits, new: Array) -> None:
        tensor._grad = new

    def backprop(
        self, nodes: list[Any], seeds: dict[Any, Array], symbolic: bool = False, on_edge: Any = None
    ) -> Iterator[tuple[Any, Array]]:
        """If `symbolic`, the rules are given Tensors, and the gradients have a graph."""
        for node in nodes if symbolic else ():
            if node.op:
                node.inputs = tuple(map(self._as_saved, node.inputs, node.saved))
        apply_rule = on_tensors if symbolic else on_arrays
        if mode.skip_missing:
            apply_rule = partial(past_missing_values, symbolic)
        return backprop(nodes, seeds, apply_rule, on_edge)

    def _as_saved(self, x: Array, saved: Array) -> Array:
        """An input for a symbolic rule, which reads a leaf as it is now, not as it was saved."""
        now = value_of(x)
        if now is saved or are_equal(now, saved):
            return x if type(x) is np.ndarray or isinstance(x, Node) else saved
        if isinstance(x, Exits):
            if x.requires_grad:
                raise RuntimeError(
                    f"{x.name or 'a Tensor'} was changed after the forward pass: "
                    "take the gradient first, or run the forward pass again"
                )
            self.require_known(x, "the gradient through a Tensor changed after the forward pass")
        return saved
