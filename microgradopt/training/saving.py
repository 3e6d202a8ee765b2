"""`save` and `load`: a model, and if asked its optimizer, in one .npz file that holds no code."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload

import numpy as np

from ..datasets.tables.preprocessing import Preprocessing
from ..files import FilePath, write_file
from ..nn import Module
from ..nn.module import inside, is_layer, members
from ..nn.state import CONTAINERS, State, is_array, pairs
from ..optim import Optimizer
from .checkpoint import checkpoint
from .descriptions import build_model, build_optimizer, describe_model, describe_optimizer

FORMAT = 1
HEADER = "microgradopt"  # the array that holds the description, as JSON
UNFITTED = {"columns_": (), "targets_": (), "threshold_": None}  # what `fit` sets on a model
MAX_BYTES, MAX_HEADER_BYTES = 2 * 10**9, 10**8  # unpacked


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
        "model": describe_model(model),
        "training": model.training,
        "fitted": {name: getattr(model, name) for name in UNFITTED},
        "optional": sorted(state.optional | numbers.keys()),
        "preprocessing": preprocessing and preprocessing.describe(),
        "optimizer": optimizer and describe_optimizer(optimizer, model),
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
        name, training, saved = header["class"], header["training"], header["optimizer"]
        described, fitted = header["preprocessing"], header.get("fitted", UNFITTED)
        preprocessing = described and Preprocessing.from_description(described)
        fitted = tuple(fitted["columns_"]), tuple(fitted["targets_"]), fitted["threshold_"]
        state = _under("model/", arrays)
        state.optional = frozenset(header.get("optional", ()))
        if model is None and header["model"] is not None:
            model = build_model(header["model"], state)
        if model is not None and optimizer is True and saved and saved["settings"] is not None:
            optimizer = build_optimizer(saved, model)
    if model is None:
        raise ValueError(
            f"{path} holds the state of a {name} with code of your own: make one, and call "
            "load(path, model)"
        )
    if optimizer and saved is None:
        raise ValueError(f"{path} holds no optimizer: use save(model, path, optimizer)")
    if optimizer is True:
        raise ValueError(
            "the saved optimizer, or its schedule, is code of your own: make a model and an "
            "optimizer for it, and call load(path, model, optimizer=optimizer)"
        )
    given = describe_optimizer(optimizer, model) if optimizer else saved
    for key in ("type", "parameters"):
        if optimizer and given[key] != saved[key]:
            raise ValueError(f"the saved optimizer has the {key} {saved[key]}, not {given[key]}")
    for name in model.named_parameters().keys() & state.keys():
        if state[name].dtype.kind == "f" and not np.isfinite(state[name]).all():
            raise ValueError(
                f"{path} has a NaN or an infinity in {name}: it is damaged, or was saved after "
                "training diverged. Train again, or load an earlier file"
            )

    if "optional" not in header:  # 0.1.0 saved nothing from inside a helper, so that stays as it is
        state |= {name: x for name, x in _in_helpers(model).items() if name not in state}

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
        attach_preprocessing(model, preprocessing)
    return (model, optimizer) if optimizer else model


def preprocessing_of(model: Module) -> Preprocessing | None:
    """How the model reads a table, if it was trained on one."""
    found = getattr(model, "preprocessing", None)
    return found if isinstance(found, Preprocessing) else None


def attach_preprocessing(model: Module, preprocessing: Preprocessing) -> None:
    """Keep it with the model, as `model.preprocessing`, so that it is saved with it."""
    vars(model)["preprocessing"] = preprocessing


def _in_helpers(model: Module) -> dict[str, np.ndarray]:
    """The state that the model keeps in objects that are neither Modules nor containers."""
    held = members(model).items()
    helpers = [f"{at}." for at, x in held if inside(x) and not isinstance(x, (Module, *CONTAINERS))]
    return {name: x for name, x in model.state_dict().items() if name.startswith(tuple(helpers))}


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
        raise ValueError(
            f"the model is too large: the limit is {MAX_BYTES:,} bytes, "
            f"of which {MAX_HEADER_BYTES:,} may be its description"
        )


@contextmanager
def _errors_mean_damage(path: FilePath) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # zipfile, zlib, json and NumPy each have errors of their own
        raise ValueError(f"{path} is truncated or damaged ({error!r})") from error
