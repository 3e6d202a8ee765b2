"""Every supported function gives NumPy's result or a clear refusal, and ignores no argument.

Each call in `cases` is varied over the real dtypes, 0-d and empty arrays, and every optional
parameter of NumPy's signature. All the variants run eagerly. Compiling is slow, so each back end
takes a sample of them, unless EVERY_VARIANT=1 is in the environment.
"""

import inspect
import os
import zlib
from typing import NamedTuple

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.engine.numpy_api import dispatch, ufuncs
from microgradopt.engine.trees import leaves, rebuild

from .cases import CALLS, KEYWORDS, OF_ANY_LENGTH, Data

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = [np.float64, np.float32, bool, *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))]
SHAPES = {
    "0-d": lambda shape: (),
    "no rows": lambda shape: (0, *shape[1:]),
    "no columns": lambda shape: (*shape[:-1], 0),
}
UFUNC_KEYWORDS = ["out", "where", "casting", "order", "dtype", "subok"]
REDUCE_KEYWORDS = ["axis", "dtype", "out", "keepdims", "initial", "where"]


class Variant(NamedTuple):
    label: str
    function: object  # of the arrays
    arrays: list
    may_refuse: bool = False


def name_of(call):
    owner = getattr(call.function, "__self__", None)
    return (f"{owner.__name__}." if isinstance(owner, np.ufunc) else "") + call.function.__name__


def optional_parameters(call):
    if isinstance(call.function, np.ufunc) or call.function.__name__ == "einsum":
        return UFUNC_KEYWORDS
    if "." in name_of(call):
        return REDUCE_KEYWORDS
    try:
        parameters = inspect.signature(call.function).parameters.values()
    except ValueError:  # older NumPy has no signatures for the functions written in C
        return REDUCE_KEYWORDS
    return [p.name for p in parameters if p.default is not p.empty]


def variant(call, label, dtype=np.float64, shape=lambda shape: shape, may_refuse=False, more=()):
    rng, template = np.random.default_rng(0), [call.args, call.options | dict(more)]
    slots = [slot for slot in leaves(template) if isinstance(slot, Data)]

    def function(*arrays):
        given = iter(arrays)
        filled = [next(given) if isinstance(x, Data) else x for x in leaves(template)]
        args, options = rebuild(template, filled)
        return call.function(*args, **options)

    arrays = [slot.draw(rng, dtype, shape(slot.shape)) for slot in slots]
    return Variant(label, function, arrays, may_refuse)


def variants(call):
    for dtype in DTYPES:
        yield variant(call, np.dtype(dtype).name, dtype)
    for label, shape in SHAPES.items():
        yield variant(call, label, shape=shape, may_refuse=True)
    for name in optional_parameters(call):
        for value in () if name in call.options else KEYWORDS[name]:
            yield variant(call, f"{name}={value!r}", may_refuse=True, more={name: value})


def attempt(function, arrays):
    try:
        return function(*arrays)
    except Exception as error:
        return error


def compare(call, case, run):
    found = attempt(run(case.function), case.arrays)
    is_refusal = isinstance(found, (TypeError, mg.RecordingError)) and name_of(call) in str(found)
    if is_refusal and case.may_refuse:
        return
    expected = attempt(case.function, [x.copy() for x in case.arrays])
    if isinstance(expected, Exception) or isinstance(found, Exception):
        both = isinstance(expected, Exception) and isinstance(found, Exception)
        assert both, f"{case.label}: {found!r}, but NumPy gives {expected!r}"
    else:
        assert len(leaves(found)) == len(leaves(expected)), case.label
        for ours, theirs in zip(leaves(found), leaves(expected)):
            assert_same(ours.data if isinstance(ours, mg.Tensor) else ours, theirs, case)


def assert_same(ours, theirs, case):
    if isinstance(theirs, np.dtype) or np.asarray(theirs).dtype.kind != "f":
        return np.testing.assert_array_equal(ours, theirs, case.label, strict=True)
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), case.label
    floats = [x.dtype for x in (theirs, *case.arrays) if x.dtype.kind == "f"]
    tolerance = max(np.finfo(dtype).eps for dtype in floats) ** 0.7
    scale = np.max(abs(theirs), initial=1, where=np.isfinite(theirs))
    is_close = np.allclose(ours, theirs, tolerance, tolerance * scale, equal_nan=True)
    assert is_close, f"{case.label}: {ours} is not {theirs}"


def tracked(function):
    return lambda *xs: function(*(mg.Tensor(x, requires_grad=x.dtype.kind == "f") for x in xs))


def test_every_supported_function_has_a_case():
    covered = {call.function for call in CALLS}
    assert {f for f in dispatch.FUNCTIONS if f.__name__ not in ("reduce", "outer")} <= covered
    assert set(ufuncs.RULES) <= {function.__name__ for function in covered}


@pytest.mark.parametrize("call", CALLS, ids=name_of)
def test_eagerly(call):
    for case in variants(call):
        compare(call, case, tracked)


@pytest.mark.parametrize(
    "f",
    [
        lambda single, small: np.select([single > 1], [2.5], single),
        lambda single, small: np.select([single > 1, single > 0], [single, 1.0], 0.5),
        lambda single, small: np.clip(small > 1, 0, small),
    ],
)
def test_mixed_dtypes_are_promoted_together(f):
    arrays = [np.float32([0.5, 2]), np.int8([1, 30])]
    assert_same(tracked(f)(*arrays).data, f(*arrays), Variant("mixed", f, arrays))


@pytest.mark.parametrize(("backend", "sample"), [("numpy", 8), ("native", 1)])
@pytest.mark.parametrize("call", CALLS, ids=name_of)
def test_compiled(call, backend, sample):
    if backend == "native":
        pytest.importorskip("llvmlite")
    cases = list(variants(call))
    if not os.environ.get("EVERY_VARIANT"):
        rng = np.random.default_rng(zlib.crc32(f"{name_of(call)} {backend}".encode()))
        cases = [cases[k] for k in rng.choice(len(cases), sample, replace=False)]
    for case in cases:
        case = case._replace(may_refuse=case.may_refuse or any(call is c for c in OF_ANY_LENGTH))
        compare(call, case, lambda function: mg.jit(function, backend=backend))
