"""The Module: an object whose attributes hold its parameters and its smaller Modules."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from ..engine.ops import Array
from ..engine.snapshots import load_tensors, snapshot
from ..engine.tensor import Tensor, next_serial


class Module:
    """Subclass it, set Tensors and Modules as attributes (in lists and dicts too), write `forward`.

    >>> class Scale(Module):
    ...     def __init__(self):
    ...         self.factor = Tensor(2.0, requires_grad=True)
    ...
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale().state_dict()
    {'factor': array(2.)}
    """

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        entry = next_serial()
        out = self.forward(*args, **kwargs)
        if isinstance(out, Tensor) and out.op is not None and out.serial > entry:
            out.layers = (*getattr(out, "layers", ()), (self, entry))  # for drawing layers as boxes
        return out

    def _members(self) -> Iterator[tuple[str, Any]]:
        """Everything reachable through attributes, lists and dicts: once each, with its path."""
        seen = set()
        unvisited: list[tuple[str, Any]] = [("", self)]
        while unvisited:
            path, item = unvisited.pop()
            if not isinstance(item, (Tensor, Module, dict, list, tuple, deque)) or id(item) in seen:
                continue
            seen.add(id(item))
            yield path, item
            if not isinstance(item, Tensor):
                contents = vars(item) if isinstance(item, Module) else item
                pairs = contents.items() if isinstance(contents, dict) else enumerate(contents)
                prefix = f"{path}." if path else ""
                unvisited += reversed([(f"{prefix}{key}", x) for key, x in pairs])

    def named_modules(self) -> dict[str, Module]:
        """This Module, under the name '', and all that it holds."""
        return {path: item for path, item in self._members() if isinstance(item, Module)}

    def named_tensors(self) -> dict[str, Tensor]:
        """The parameters, and the Tensors that are not trained, such as a dropout's counter."""
        return {path: x for path, x in self._members() if isinstance(x, Tensor) and x.op is None}

    def named_parameters(self) -> dict[str, Tensor]:
        """The trainable Tensors, by their place in the model, such as 'layers.0.weight'."""
        return {path: x for path, x in self.named_tensors().items() if x.requires_grad}

    def parameters(self) -> list[Tensor]:
        """The trainable Tensors. One that is used twice is listed once."""
        return list(self.named_parameters().values())

    def zero_grad(self) -> None:
        """Forget the parameters' gradients."""
        for parameter in self.parameters():
            parameter.grad = None

    def state_dict(self) -> dict[str, Array]:
        """A snapshot of every Tensor, which later training leaves unchanged."""
        return snapshot(self.named_tensors())

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Set every Tensor from a snapshot. If any part does not fit, nothing is changed."""
        load_tensors(self.named_tensors(), state)

    def train(self, training: bool = True) -> Self:
        """Turn dropout on, here and in every Module inside."""
        for module in self.named_modules().values():
            module.training = training
        return self

    def eval(self) -> Self:
        """Turn dropout off."""
        return self.train(False)

    @contextmanager
    def in_mode(self, training: bool) -> Iterator[None]:
        """Train or evaluate within a `with` block, then return each Module to its own mode."""
        before = [(module, module.training) for module in self.named_modules().values()]
        self.train(training)
        try:
            yield
        finally:
            for module, was_training in before:
                module.training = was_training
