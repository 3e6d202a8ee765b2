"""Models and optimizers as plain data, and back. Only the library's own classes can be named."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from .. import nn, optim
from ..engine.tensor import Tensor
from ..nn.state import State

Description = dict[str, Any]

# A layer's type, and the attributes that say all there is to say about it.
LAYERS: dict[type[nn.Module], tuple[str, ...]] = {
    nn.Linear: ("weight", "bias", "gain", "input_centre"),
    nn.Embedding: ("weight",),
    nn.LayerNorm: ("weight", "bias", "eps"),
    nn.BatchNorm: ("weight", "bias", "eps", "momentum", "running_mean", "running_var"),
    nn.Dropout: ("p", "stream"),
    nn.LeakyReLU: ("slope",),
    nn.Sequential: ("layers",),
    nn.MLP: ("layers",),
} | dict.fromkeys([nn.ReLU, nn.GELU, nn.Tanh, nn.Sigmoid, nn.Sin, nn.Flatten], ())
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "relu": nn.relu, "leaky_relu": nn.leaky_relu, "gelu": nn.gelu, "sigmoid": nn.sigmoid,
    "softplus": nn.softplus, "softmax": nn.softmax, "log_softmax": nn.log_softmax,
    "tanh": np.tanh, "sin": np.sin,
}  # fmt: skip
SCHEDULES = [optim.StepDecay, optim.ExponentialDecay, optim.CosineDecay, optim.WarmUp]


class UsersOwn(Exception):
    """It holds the user's code, which no file of data can."""


def _describe(item: Any, names: dict[Tensor, str], seen: set[Tensor]) -> Any:
    """A layer or a setting as JSON. A Tensor stands as its name in the state, and joins `seen`."""

    def each(keys: Any) -> Description:
        return {key: _describe(getattr(item, key), names, seen) for key in keys}

    kind = type(item)
    if isinstance(item, str | int | float | np.generic | None):
        return item.item() if isinstance(item, np.generic) else item
    if isinstance(item, Tensor) and item in names:
        seen.add(item)
        return {"tensor": names[item], "name": item.name, "trained": item.requires_grad}
    if isinstance(item, (list, tuple)):
        return [_describe(x, names, seen) for x in item]
    if kind in LAYERS and "forward" not in vars(item):
        return {"type": kind.__name__, **each(["training", *LAYERS[kind]])}
    if kind in SCHEDULES:
        return {"schedule": kind.__name__, "settings": each(vars(item))}
    if is_dataclass(item) and kind.__module__.startswith("microgradopt."):  # a line search
        return each(vars(item))
    for name, function in FUNCTIONS.items():
        if item is function:
            return {"function": name}
    raise UsersOwn


def _build(item: Any, state: State, tensors: dict[str, Tensor]) -> Any:
    """What was described. A Tensor that is named twice is shared, as it was when saved."""
    if isinstance(item, list):
        return [_build(x, state, tensors) for x in item]
    if not isinstance(item, dict):
        return item
    parts = {key: _build(x, state, tensors) for key, x in item.items()}
    if "function" in item:
        return FUNCTIONS[item["function"]]
    if "tensor" in item:
        tensor = Tensor(state[item["tensor"]], item["trained"], item["name"])
        return tensors.setdefault(item["tensor"], tensor)
    if "schedule" in item:
        return _named(item["schedule"], SCHEDULES)(**parts["settings"])
    if "training" not in item:
        return parts
    kind = _named(item["type"], LAYERS)
    layer = kind.__new__(kind)  # the constructor would only draw weights to be thrown away
    for key in ("training", *LAYERS[kind]):
        if key in item or not hasattr(kind, key):  # an older file leaves some to the class
            setattr(layer, key, parts[key])
    widths = {x.shape[-1] for x in parts.values() if isinstance(x, Tensor)}
    if len(widths) > 1 or (kind is nn.Linear and layer.weight.ndim != 2):
        raise ValueError(f"the arrays of a {kind.__name__} do not match")
    return layer


def describe_model(model: nn.Module) -> Description | None:
    """The layers. None if the model has code, or Tensors, of the user's own."""
    names, seen = {tensor: name for name, tensor in model.named_tensors().items()}, set[Tensor]()
    with suppress(UsersOwn):
        description: Description = _describe(model, names, seen)
        return description if len(seen) == len(names) else None
    return None


def build_model(description: Description, state: State) -> nn.Module:
    tensors: dict[str, Tensor] = {}
    model = _build(description, state, tensors)
    if not isinstance(model, nn.Module) or tensors.keys() != state.keys() - state.optional:
        raise ValueError("its layers and its weights do not match")
    return model


def describe_optimizer(optimizer: optim.Optimizer, model: nn.Module) -> Description:
    """Its type, its parameters' names, and its settings if they hold none of the user's code."""
    names, settings = {tensor: name for name, tensor in model.named_tensors().items()}, None
    if not all(p in names for p in optimizer.parameters):
        raise ValueError("the optimizer holds parameters that are not this model's")
    with suppress(UsersOwn):
        keys = _setting_names(kind) if (kind := type(optimizer)) in _optimizers() else None
        settings = keys and {key: _describe(getattr(optimizer, key), {}, set()) for key in keys}
    parameters = [names[p] for p in optimizer.parameters]
    return {"type": type(optimizer).__name__, "parameters": parameters, "settings": settings}


def build_optimizer(description: Description, model: nn.Module) -> Any:
    """The described optimizer, at its start, on this model's parameters."""
    tensors = model.named_tensors()
    parameters = [tensors[name] for name in description["parameters"]]
    settings = _build(description["settings"], State(), {})
    return _named(description["type"], _optimizers())(parameters, **settings)


def _named(name: str, classes: Any) -> Any:
    return {kind.__name__: kind for kind in classes}[name]


def _optimizers() -> list[Any]:
    from .methods import METHODS  # only now, so that loading a model imports no solver

    return [getattr(make, "func", make) for make in METHODS.values()]


def _setting_names(kind: type) -> list[str]:
    """The constructor's arguments, and those that it passes on. Each is also an attribute."""
    _parameters, *rest = inspect.signature(kind).parameters.values()
    names = [each.name for each in rest if each.kind is not each.VAR_KEYWORD]
    return names if len(names) == len(rest) else names + _setting_names(kind.__mro__[1])
