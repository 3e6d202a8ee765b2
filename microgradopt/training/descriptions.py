"""Models and optimizers as plain data, and back. Only the library's own classes can be named."""

import dataclasses
import inspect
from collections.abc import Callable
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


def describe_model(model: nn.Module) -> Description | None:
    """The layers, with each Tensor under its name in the state. None for a user's own Module."""
    names = {tensor: name for name, tensor in model.named_tensors().items()}
    described = set()

    def describe(item: Any) -> Any:
        if isinstance(item, Tensor) and item in names:
            described.add(item)
            return {"tensor": names[item], "name": item.name, "trained": item.requires_grad}
        if isinstance(item, (list, tuple)):
            return list(map(describe, item))
        if type(item) in LAYERS and "forward" not in vars(item):
            attributes = {key: describe(getattr(item, key)) for key in LAYERS[type(item)]}
            return {"type": type(item).__name__, "training": item.training, **attributes}
        for name, function in FUNCTIONS.items():
            if item is function:
                return {"function": name}
        return _plain(item)

    try:
        description: Description = describe(model)
    except UsersOwn:
        return None
    return description if len(described) == len(names) else None


def build_model(description: Description, state: State) -> nn.Module:
    """The described model. A Tensor that is named twice is shared, as it was when saved."""
    types = {kind.__name__: kind for kind in LAYERS}
    tensors: dict[str, Tensor] = {}

    def build(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(build, item))
        if not isinstance(item, dict):
            return item
        if "function" in item:
            return FUNCTIONS[item["function"]]
        if "tensor" in item:
            tensor = Tensor(state[item["tensor"]], item["trained"], item["name"])
            return tensors.setdefault(item["tensor"], tensor)
        kind = types[item["type"]]
        layer = kind.__new__(kind)  # the constructor would only draw weights to be thrown away
        for key in ("training", *LAYERS[kind]):
            if key in item or not hasattr(kind, key):  # an older file leaves some to the class
                setattr(layer, key, build(item[key]))
        widths = {x.shape[-1] for x in vars(layer).values() if isinstance(x, Tensor)}
        if len(widths) > 1 or (kind is nn.Linear and vars(layer)["weight"].ndim != 2):
            raise ValueError(f"the arrays of {layer} do not match")
        return layer

    model = build(description)
    if not isinstance(model, nn.Module) or tensors.keys() != state.keys() - state.optional:
        raise ValueError("its layers and its weights do not match")
    return model


def describe_optimizer(optimizer: optim.Optimizer, model: nn.Module) -> Description:
    """Its type, its parameters' names, and its settings if they hold none of the user's code."""
    names = {tensor: name for name, tensor in model.named_tensors().items()}
    if not all(p in names for p in optimizer.parameters):
        raise ValueError("the optimizer holds parameters that are not this model's")
    kind, settings = type(optimizer), None
    if kind in _optimizers().values():
        try:
            settings = {key: _setting(getattr(optimizer, key)) for key in _setting_names(kind)}
        except UsersOwn:
            settings = None
    parameters = [names[p] for p in optimizer.parameters]
    return {"type": kind.__name__, "parameters": parameters, "settings": settings}


def build_optimizer(description: Description, model: nn.Module) -> optim.Optimizer:
    """The described optimizer, at its start, on this model's parameters."""
    schedules = {kind.__name__: kind for kind in SCHEDULES}

    def build(item: Any) -> Any:
        if not (isinstance(item, dict) and "schedule" in item):
            return item
        return schedules[item["schedule"]](**{k: build(x) for k, x in item["settings"].items()})

    tensors = model.named_tensors()
    parameters = [tensors[name] for name in description["parameters"]]
    settings = {key: build(item) for key, item in description["settings"].items()}
    return _optimizers()[description["type"]](parameters, **settings)


def _optimizers() -> dict[str, type[optim.Optimizer]]:
    from .methods import METHODS  # only now, so that loading a model imports no solver

    kinds: list[Any] = [getattr(make, "func", make) for make in METHODS.values()]
    return {kind.__name__: kind for kind in kinds}


def _setting_names(kind: type) -> list[str]:
    """The constructor's arguments, and those that it passes on. Each is also an attribute."""
    _parameters, *rest = inspect.signature(kind).parameters.values()
    names = [each.name for each in rest if each.kind is not each.VAR_KEYWORD]
    return names if len(names) == len(rest) else names + _setting_names(kind.__mro__[1])


def _setting(value: Any) -> Any:
    if type(value) in SCHEDULES:
        settings = {key: _setting(item) for key, item in vars(value).items()}
        return {"schedule": type(value).__name__, "settings": settings}
    is_ours = type(value).__module__.startswith("microgradopt.")
    if is_ours and dataclasses.is_dataclass(value):  # a line search
        return {key: _plain(item) for key, item in vars(value).items()}
    return list(map(_plain, value)) if isinstance(value, (tuple, list)) else _plain(value)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    raise UsersOwn
