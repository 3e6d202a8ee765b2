"""`save` and `load`: a model, and if asked its optimizer, in one .npz file that holds no code."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload

import numpy as np

from ..datasets.tables.preprocessing import Preprocessing
from ..engine.ops import Array
from ..files import FilePath, write_file
from ..nn import Module
from ..optim import Optimizer
from .descriptions import build_model, build_optimizer, describe_model, describe_optimizer

FORMAT = 1
HEADER = "microgradopt"  # the array that holds the description, as JSON
MAX_BYTES, MAX_HEADER_BYTES = 2 * 10**9, 10**8  # unpacked


def save(model: Module, path: FilePath, optimizer: Optimizer | None = None) -> None:
    """Write the model to exactly this path. An older file is replaced whole or not at all.

    With the optimizer too, a run that is loaded carries on as if it had never stopped:

        history = fit(model, X, y, epochs=10)
        save(model, "run.npz", history.optimizer)
        model, optimizer = load("run.npz", optimizer=True)
        fit(model, X, y, optimizer=optimizer, epochs=10)
    """
    if not isinstance(model, Module):
        raise TypeError(f"save takes an nn.Module and then a path, not {type(model).__name__}")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"optimizer is an Optimizer, as in history.optimizer, not {optimizer!r}")
    preprocessing = preprocessing_of(model)
    header = {
        "format": FORMAT,
        "class": type(model).__name__,
        "model": describe_model(model),
        "training": model.training,
        "preprocessing": preprocessing and preprocessing.describe(),
        "optimizer": optimizer and describe_optimizer(optimizer, model),
    }
    arrays: dict[str, Array] = {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    for part, state in _states(model=model, optimizer=optimizer).items():
        arrays |= {f"{part}/{name}": array for name, array in state.items()}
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
    header, states = _read(path)
    with _errors_mean_damage(path):
        layers, saved, name = header["model"], header["optimizer"], header["class"]
        settings, training = saved and saved["settings"], header["training"]
        described = header["preprocessing"]
        preprocessing = described and Preprocessing.from_description(described)
    if model is None and layers is None:
        raise ValueError(
            f"{os.fspath(path)} holds the state of a {name} with code of your own: "
            "make one, and call load(path, model)"
        )
    if optimizer and saved is None:
        raise ValueError(f"{os.fspath(path)} holds no optimizer: use save(model, path, optimizer)")
    if optimizer is True and settings is None:
        raise ValueError(
            "the saved optimizer, or its schedule, is code of your own: make a model and an "
            "optimizer for it, and call load(path, model, optimizer=optimizer)"
        )

    if model is None:
        with _errors_mean_damage(path):
            model = build_model(layers, states["model"])
    before = model.state_dict()
    model.load_state_dict(states["model"])
    try:
        resumed = _resume(optimizer, saved, states["optimizer"], model, path) if optimizer else None
    except BaseException:
        model.load_state_dict(before)
        raise
    if model.training != training:
        model.train(training)
    if preprocessing:
        attach_preprocessing(model, preprocessing)
    return model if resumed is None else (model, resumed)


def preprocessing_of(model: Module) -> Preprocessing | None:
    """How the model reads a table, if it was trained on one."""
    found = getattr(model, "preprocessing", None)
    return found if isinstance(found, Preprocessing) else None


def attach_preprocessing(model: Module, preprocessing: Preprocessing) -> None:
    """Keep it with the model, as `model.preprocessing`, so that it is saved with it."""
    vars(model)["preprocessing"] = preprocessing


def _states(**parts: Any) -> dict[str, dict[str, Array]]:
    return {name: part.state_dict() for name, part in parts.items() if part is not None}


def _resume(
    optimizer: Any, saved: dict[str, Any], state: dict[str, Array], model: Module, path: FilePath
) -> Any:
    if optimizer is True:
        with _errors_mean_damage(path):
            optimizer = build_optimizer(saved, model)
    given = describe_optimizer(optimizer, model)
    for key in ("type", "parameters"):
        if given[key] != saved[key]:
            raise ValueError(f"the saved optimizer has the {key} {saved[key]}, not {given[key]}")
    optimizer.load_state_dict(state)
    return optimizer


def _read(path: FilePath) -> tuple[dict[str, Any], dict[str, dict[str, Array]]]:
    """The header, and the arrays of the model and of the optimizer."""
    foreign = ValueError(f"{os.fspath(path)} is not a model saved by microgradopt")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        with _errors_mean_damage(path):
            archive = zipfile.ZipFile(file)
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        if f"{HEADER}.npy" not in sizes:
            raise foreign
        _check_size(sum(sizes.values()), sizes[f"{HEADER}.npy"])

        def array(name: str) -> Array:
            with archive.open(name) as member:
                found = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # only a member that is read to its end has its checksum tested
                    raise ValueError(f"{name} is longer than its array")
                return found

        with _errors_mean_damage(path):
            header = json.loads(array(f"{HEADER}.npy").tobytes())
            version = int(header["format"])
        if version > FORMAT:
            raise ValueError(
                f"{os.fspath(path)} is in format {version}, from a newer microgradopt: this "
                f"version reads up to format {FORMAT}, so upgrade it"
            )
        states: dict[str, dict[str, Array]] = {"model": {}, "optimizer": {}}
        with _errors_mean_damage(path):
            for member in sizes:
                part, _, name = member.removesuffix(".npy").partition("/")
                if part != HEADER:
                    states[part][name] = array(member)
    return header, states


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
    except (
        zipfile.BadZipFile, zlib.error, ArithmeticError, AttributeError, EOFError, LookupError,
        MemoryError, OSError, RuntimeError, TypeError, ValueError,
    ) as error:  # fmt: skip
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{os.fspath(path)} is truncated or damaged ({cause})") from error
