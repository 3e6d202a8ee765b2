"""`save` and `load`: a model, and if asked its optimizer, in one .npz file that holds no code.

The file has their arrays, and a header that describes them as JSON. A header can name nothing but
the library's own layers, functions, schedules and optimizers.
"""

import inspect
import io
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from typing import Any, Literal, overload

import numpy as np

from .. import nn, optim
from ..datasets.tables.preprocessing import Preprocessing
from ..engine.tensor import Tensor
from ..files import FilePath, write_file
from ..nn import Module
from ..nn.module import inside, is_layer, members
from ..nn.state import CONTAINERS, State, is_array, pairs
from ..optim import Optimizer
from .checkpoint import checkpoint

FORMAT = 1
HEADER = "microgradopt"  # the array that holds the header
UNFITTED = {"columns_": (), "targets_": (), "threshold_": None}  # what `fit` sets on a model
MAX_BYTES, MAX_HEADER_BYTES = 2 * 10**9, 10**8  # unpacked

# A layer's type, and the attributes that say all there is to say about it.
LAYERS: dict[type[Module], tuple[str, ...]] = {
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


def save(model: Module, path: FilePath, optimizer: Optimizer | None = None) -> None:
    """Write the model to exactly this path. An older file is replaced whole or not at all.

    With `history.optimizer` too, a run that is loaded carries on as if it had never stopped.
    """
    if not isinstance(model, Module):
        raise TypeError(f"save takes an nn.Module and then a path, not {type(model).__name__}")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"optimizer is an Optimizer, as in history.optimizer, not {optimizer!r}")
    preprocessing, state, numbers = preprocessing_of(model), model.state_dict(), _numbers(model)
    header = {
        "format": FORMAT,
        "class": type(model).__name__,
        "model": _describe_model(model),
        "training": model.training,
        "fitted": {name: getattr(model, name) for name in UNFITTED},
        "optional": sorted(state.optional | numbers.keys()),
        "preprocessing": preprocessing and asdict(preprocessing),
        "optimizer": optimizer and _describe_optimizer(optimizer, model),
    }
    arrays: dict[str, Any] = {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays |= {f"model/{name}": array for name, array in (state | numbers).items()}
    if optimizer:
        arrays |= {f"optimizer/{name}": array for name, array in optimizer.state_dict().items()}
    _check_size(sum(np.asarray(array).nbytes for array in arrays.values()), arrays[HEADER].nbytes)
    contents = io.BytesIO()
    np.savez(contents, **arrays)
    write_file(path, contents.getvalue())


@overload
def load(
    path: FilePath, model: Module | None = None, *, optimizer: Literal[False] | None = None
) -> Module: ...
@overload
def load(
    path: FilePath, model: Module | None = None, *, optimizer: Literal[True] | Optimizer
) -> tuple[Module, Optimizer]: ...
def load(
    path: FilePath, model: Module | None = None, *, optimizer: bool | Optimizer | None = None
) -> Module | tuple[Module, Optimizer]:
    """The saved model, ready to call. With `optimizer=True`, the pair (model, optimizer).

    A file holds no code, so a Module or an optimizer of your own cannot be made from it. Make one
    and pass it in, and it is given the saved state. If anything does not fit, nothing is changed.
    """
    header, arrays = _read(path)
    with _errors_mean_damage(path):
        kind, training, saved = header["class"], header["training"], header["optimizer"]
        described, fitted = header["preprocessing"], header.get("fitted", UNFITTED)
        preprocessing = described and Preprocessing.from_description(described)
        fitted = tuple(fitted["columns_"]), tuple(fitted["targets_"]), fitted["threshold_"]
        state = _under("model/", arrays)
        state.optional = frozenset(header.get("optional", ()))
        if model is None and header["model"] is not None:
            model = _build(header["model"], state, {})
        tensors = {} if model is None else model.named_tensors()
        if tensors and optimizer is True and saved and saved["settings"] is not None:
            parameters = [tensors[name] for name in saved["parameters"]]
            settings = _build(saved["settings"], State(), {})
            optimizer = _named(saved["type"], _optimizers())(parameters, **settings)
    if model is None:
        raise ValueError(
            f"{path} holds the state of a {kind} with code of your own: make one, and call "
            "load(path, model)"
        )
    if optimizer and saved is None:
        raise ValueError(f"{path} holds no optimizer: use save(model, path, optimizer)")
    if optimizer is True:
        raise ValueError(
            "the saved optimizer, or its schedule, is code of your own: make a model and an "
            "optimizer for it, and call load(path, model, optimizer=optimizer)"
        )
    given = _describe_optimizer(optimizer, model) if optimizer else saved
    for key in ("type", "parameters"):
        if optimizer and given[key] != saved[key]:
            raise ValueError(f"the saved optimizer has the {key} {saved[key]}, not {given[key]}")
    for name in tensors.keys() & state.keys():
        if tensors[name].requires_grad and not np.isfinite(state[name]).all():
            raise ValueError(
                f"{path} has a NaN or an infinity in {name}: it is damaged, or was saved after "
                "training diverged. Train again, or load an earlier file"
            )

    if "optional" not in header:  # 0.1.0 saved nothing from inside a helper, so that stays as it is
        found = members(model).items()
        helpers = [at for at, x in found if inside(x) and not isinstance(x, (Module, *CONTAINERS))]
        for name, x in model.state_dict().items():
            if any(name.startswith(f"{at}.") for at in helpers):
                state.setdefault(name, x)

    go_back = checkpoint(model)
    try:
        model.load_state_dict(state)
        if optimizer:
            optimizer.load_state_dict(_under("optimizer/", arrays))
    except BaseException:
        go_back()
        raise
    if model.training != training:
        model.train(training)
    model.columns_, model.targets_, model.threshold_ = fitted
    if preprocessing:
        vars(model)["preprocessing"] = preprocessing
    return (model, optimizer) if optimizer else model


def preprocessing_of(model: Module) -> Preprocessing | None:
    """How the model reads a table, if it was trained on one."""
    found = getattr(model, "preprocessing", None)
    return found if isinstance(found, Preprocessing) else None


def _numbers(model: Module) -> dict[str, np.ndarray]:
    """The plain numbers that the user's own code keeps: one may be a running mean, or a count."""
    return {
        f"{path}.{key}".lstrip("."): np.array(x)
        for path, item in members(model).items()
        if (held := inside(item)) and not is_layer(item)
        if isinstance(item, Module) or _is_record(held)
        for key, x in pairs(held)
        if type(x) in (bool, int, float) and is_array(np.array(x))
        if not (isinstance(item, Module) and key in vars(Module))
    }


def _is_record(held: Any) -> bool:
    """A few numbers by name or position may be state. A long log or a vocabulary is not."""
    return len(held) <= 100 and all(type(k) is int or str(k).isidentifier() for k, _ in pairs(held))


def _read(path: FilePath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header, and the other arrays."""
    foreign = ValueError(f"{path} is not a model saved by microgradopt")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):  # an .npz is a zip file
            raise foreign
        with _errors_mean_damage(path):
            archive = zipfile.ZipFile(file)
        sizes = {each.filename.removesuffix(".npy"): each.file_size for each in archive.infolist()}
        if HEADER not in sizes:
            raise foreign
        _check_size(sum(sizes.values()), sizes[HEADER])
        with _errors_mean_damage(path):  # each is read to its end, so that its checksum is tested
            arrays = {name: np.load(io.BytesIO(archive.read(f"{name}.npy"))) for name in sizes}
            header = json.loads(arrays.pop(HEADER).tobytes())
            if header["format"] <= FORMAT:
                return header, arrays
    raise ValueError(
        f"{path} is in format {header['format']}, from a newer microgradopt: this version reads "
        f"up to format {FORMAT}, so upgrade it"
    )


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> State:
    return State({k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)})


def _check_size(total: int, header: int) -> None:
    if total > MAX_BYTES or header > MAX_HEADER_BYTES:
        limit = f"{MAX_BYTES:,} bytes, of which {MAX_HEADER_BYTES:,} may be its header"
        raise ValueError(f"the model is too large: the limit is {limit}")


@contextmanager
def _errors_mean_damage(path: FilePath) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile, zlib, json and NumPy each have errors of their own
        raise ValueError(f"{path} is truncated or damaged ({error!r})") from error


# ---- Layers and optimizers as plain data, and back. ----


class UsersOwn(Exception):
    """It holds the user's code, which no file of data can."""


def _describe(item: Any, names: dict[Tensor, str], seen: set[Tensor]) -> Any:
    """A layer or a setting as JSON. A Tensor stands as its name in the state, and joins `seen`."""

    def each(keys: Any) -> dict[str, Any]:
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
    if isinstance(item, Optimizer) and kind in _optimizers():
        return each(_setting_names(kind))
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


def _describe_model(model: Module) -> Any:
    """The layers. None if the model has code, or Tensors, of the user's own."""
    names, seen = {tensor: name for name, tensor in model.named_tensors().items()}, set[Tensor]()
    with suppress(UsersOwn):
        description = _describe(model, names, seen)
        return description if len(seen) == len(names) else None


def _describe_optimizer(optimizer: Optimizer, model: Module) -> dict[str, Any]:
    """Its type, its parameters' names, and its settings if they hold none of the user's code."""
    names, settings = {tensor: name for name, tensor in model.named_tensors().items()}, None
    if not all(p in names for p in optimizer.parameters):
        raise ValueError("the optimizer holds parameters that are not this model's")
    with suppress(UsersOwn):
        settings = _describe(optimizer, {}, set())
    parameters = [names[p] for p in optimizer.parameters]
    return {"type": type(optimizer).__name__, "parameters": parameters, "settings": settings}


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
