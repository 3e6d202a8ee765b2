"""The Module: an object whose attributes hold its parameters and its smaller Modules."""

from collections.abc import Mapping
from reprlib import recursive_repr
from types import ModuleType
from typing import Any, Self

import numpy as np

from ..engine.backprop import ancestors
from ..engine.marks import mark
from ..engine.modes import mode, next_serial
from ..engine.snapshots import load_tensors
from ..engine.tensor import Tensor
from .columns import in_order
from .state import CONTAINERS, PLAIN, State, is_array, put, walk


class Module:
    """Subclass it, set Tensors and Modules as attributes (in lists and dicts too), write `forward`.

    >>> class Scale(Module):
    ...     def __init__(self):
    ...         self.factor = Tensor(2.0, requires_grad=True)
    ...
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale(), Scale().state_dict()
    (Scale(factor=Tensor(shape=())), {'factor': array(2.)})
    """

    # What `fit` has learnt of the data:
    columns_: tuple[str, ...] = ()  # the names of X's columns, if it was a DataFrame
    targets_: tuple[str, ...] = ()  # and of y's
    threshold_: float | None = None  # a single output above this means the greater of two labels

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if isinstance(vars(cls).get("training"), bool):  # it would hide the property below
            raise TypeError("set `training` on a Module, or call eval(), but not on its class")

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        if self.columns_ and args:
            args = (self.in_fitted_order(args[0]), *args[1:])
        entry = next_serial()
        out: Tensor = self.forward(*args, **kwargs)
        mark(out, self, entry)  # for drawing layers as boxes
        return out

    def in_fitted_order(self, X: Any) -> Any:
        """A DataFrame with its columns as they were in `fit`. Anything else is left as it is."""
        return in_order(X, self.columns_)

    def named_modules(self) -> dict[str, "Module"]:
        """This Module, under the name '', and all that it holds."""
        return {path: x for path, x in members(self).items() if isinstance(x, Module)}

    def named_tensors(self) -> dict[str, Tensor]:
        """The parameters, and the Tensors that are not trained, such as a dropout's counter."""
        return {path: x for path, x in members(self).items() if is_leaf(x)}

    def named_parameters(self) -> dict[str, Tensor]:
        """The trainable Tensors, by their place in the model, such as 'layers.0.weight'."""
        return {path: x for path, x in self.named_tensors().items() if x.requires_grad}

    def parameters(self) -> list[Tensor]:
        """The trainable Tensors. One that is used twice is listed once."""
        tensors = {path: x for path, x in members(self).items() if isinstance(x, Tensor)}
        found = [x for x in tensors.values() if x.op is None and x.requires_grad]
        for path, x in tensors.items():
            # A kept activation comes from the model's weights, and `Tensor(...) * 0.1` from none.
            leaves = [node for node in ancestors([x]) if node.op is None] if x.op else []
            is_remade = [leaf.size for leaf in leaves if leaf.grad is None] == [x.size]
            if is_remade and set(leaves).isdisjoint(found):
                raise not_a_leaf(path, x)
        return found

    def zero_grad(self) -> None:
        """Forget the parameters' gradients."""
        for parameter in self.named_parameters().values():
            parameter.grad = None

    def state_dict(self) -> State:
        """A snapshot of every Tensor and array, which later training leaves unchanged."""
        found = members(self)
        kept = {path: x for path, x in found.items() if is_leaf(x) or is_array(x)}
        state = State({path: np.array(x.data if is_leaf(x) else x) for path, x in kept.items()})
        state.optional = frozenset(
            path
            for path, x in kept.items()
            if not (is_leaf(x) and (x.requires_grad or is_layer(found[path.rpartition(".")[0]])))
        )
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Set the Tensors and arrays from a snapshot. If a part does not fit, none is changed."""
        tensors, optional = self.named_tensors(), getattr(state, "optional", ())
        own = {path: x for path, x in members(self).items() if is_array(x)}
        others = [path for path in state if path in own or path in optional]
        arrays = {path: np.asarray(state[path]) for path in others if path not in tensors}
        for path in arrays.keys() & own.keys():  # a kept batch may differ, but only in its rows
            here, there = np.asarray(own[path]), arrays[path]
            if min(here.size, there.size) > 1 and here.shape[-1] != there.shape[-1]:
                raise ValueError(f"{path} has shape {here.shape} here, but {there.shape} there")
        load_tensors(tensors, {path: x for path, x in state.items() if path not in arrays})
        for path, array in arrays.items():
            put(self, path, array)

    @property
    def training(self) -> bool:
        """Is dropout on, and do running statistics move?"""
        return vars(self).get("training", True) and not mode.evaluating

    @training.setter
    def training(self, training: bool) -> None:
        vars(self)["training"] = training

    def train(self, training: bool = True) -> Self:
        """Switch to training mode, here and in every Module inside."""
        for module in self.named_modules().values():
            module.training = training
        return self

    def eval(self) -> Self:
        """Switch to evaluation mode."""
        return self.train(False)

    @recursive_repr()
    def __repr__(self) -> str:
        shown = {k: x for k, x in vars(self).items() if not (k in vars(Module) or k[0] == "_")}
        return f"{type(self).__name__}({', '.join(f'{k}={brief(x)}' for k, x in shown.items())})"


def members(model: Module) -> dict[str, Any]:
    return walk(model, inside)


def inside(item: Any) -> Any:
    """What a Module, a container, or a helper of the user's holds; None for anything else."""
    if isinstance(item, Module):
        return vars(item)
    if isinstance(item, CONTAINERS):
        return item
    return None if isinstance(item, Tensor) or not _is_helper(item) else vars(item)


def _is_helper(item: Any) -> bool:
    """An object that keeps arrays or parameters for a model, such as a scaler. No logger does."""
    if isinstance(item, (type, ModuleType)) or type(item).__module__.startswith("microgradopt."):
        return False
    held = getattr(item, "__dict__", {}).values()
    has_parameters = bool(held) and hasattr(type(item), "parameters")
    return has_parameters or any(isinstance(x, (np.ndarray, Tensor)) for x in held)


def is_leaf(item: Any) -> bool:
    return isinstance(item, Tensor) and item.op is None


def is_layer(item: Any) -> bool:
    """Is it one of this library's own layers, running none of the user's code?"""
    return type(item).__module__.startswith("microgradopt.nn.") and "forward" not in vars(item)


def not_a_leaf(path: str, x: Any) -> ValueError:
    return ValueError(
        f"{path} is the result of `{x.op.name}`, so it is no parameter and would never train. Do "
        "the arithmetic on the array, as in Tensor(0.1 * array, requires_grad=True), or in "
        "forward; if a constant is meant, keep its .detach()"
    )


def brief(item: Any) -> str:
    """Layers and settings in full, arrays by their shapes, and the rest by their types."""
    if isinstance(item, (Tensor, np.ndarray)):
        return f"{type(item).__name__}(shape={item.shape})"
    if isinstance(item, (list, tuple)) and len(item) <= 20:
        return f"[{', '.join(map(brief, item))}]"
    if isinstance(item, dict) and len(item) <= 20:
        return f"{{{', '.join(f'{key!r}: {brief(x)}' for key, x in item.items())}}}"
    if isinstance(item, (Module, np.generic)) or type(item) in PLAIN:
        return repr(item)
    return str(getattr(item, "__name__", f"<{type(item).__name__}>"))
