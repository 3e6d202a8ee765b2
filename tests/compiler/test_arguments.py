"""Which arguments a program reads, and which it is made for."""

import argparse
import dataclasses
import types
import typing

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse

import microgradopt as mg

from .helpers import LABELS, Trainer, X, assert_follows


def test_a_shorter_batch_and_another_dtype(jit):
    eager, compiled = Trainer(), Trainer(jit)
    for inputs in [X, X[:5], X.astype(np.float32), mg.Tensor(X), X[:1], X] * 2:
        labels = LABELS[: len(inputs)]
        assert compiled.step(inputs, labels).item() == pytest.approx(
            eager.step(inputs, labels).item()
        )


def test_new_numbers_do_not_record_again(jit, capsys):
    def f(x, a, n):
        print("recording")
        return x * a + n

    compiled, x = jit(f), np.ones(3, np.float32)
    for k in range(6):
        np.testing.assert_array_equal(compiled(x, k / 2, n=k), x * (k / 2) + k, strict=True)
        assert bool(capsys.readouterr().out) == (k == 0)


@pytest.mark.parametrize(
    ("f", "usual", "unusual"),
    [
        (lambda n: n * n, 3, 2**40),
        (lambda n: n + n, 3, 2**62),
        (lambda n: 2**n, 3, -1),
        (lambda n: np.ones(1, np.uint8) + n, 3, 300),
    ],
)
def test_python_integers_never_wrap_round(jit, f, usual, unusual):
    compiled = jit(f)
    for _ in range(3):
        assert compiled(usual) == f(usual)
    try:
        got = compiled(unusual)
    except (OverflowError, TypeError):
        return
    assert got == f(unusual)


def test_any_memory_layout(jit):
    def f(a, b):
        return a @ b + a.T

    compiled, base = jit(f), np.arange(64.0).reshape(8, 8)
    square, frozen = base[:4, :4].copy(), np.broadcast_to(np.arange(4.0), (4, 4))
    for a in [square, base[::2, ::-2], np.asfortranarray(square), frozen]:
        np.testing.assert_array_equal(compiled(a, a), f(a, a))
        np.testing.assert_array_equal(compiled(a, square), f(a, square))


@pytest.mark.parametrize(
    "opaque",
    [pd.Series([1.0]), scipy.sparse.eye(2), np.random.default_rng(0), np.poly1d([1, 2]), iter([])],
)
def test_an_argument_that_cannot_be_seen_into_is_refused(opaque):
    with pytest.raises(mg.RecordingError, match="jit cannot"):
        mg.jit(lambda x, other: x)(1.0, opaque)


@pytest.mark.parametrize(
    "kind", [types.SimpleNamespace, argparse.Namespace, dataclasses.make_dataclass("Box", ["A"])]
)
def test_an_array_inside_an_argument(jit, kind):
    box = kind(A=np.ones(900))
    assert_follows(jit, lambda x, box: x * box.A.max(), lambda: box.A.fill(2), 1.0, box)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_masked_arrays_and_matrices_are_refused():
    for odd in (np.ma.array([1.0, 2.0], mask=[False, True]), np.matrix([[1.0]])):
        with pytest.raises(TypeError, match=r"masked|matrix"):
            mg.jit(lambda x: x["a"] * 2)({"a": odd})
        with pytest.raises(TypeError, match=r"masked|matrix"):
            mg.jit(lambda x, odd=odd: x * odd)(1.0)


def test_a_list_or_dict_that_is_passed_may_not_be_changed(jit):
    with pytest.raises(mg.RecordingError, match="a list or dict"):
        jit(lambda weights: weights.update(w=weights["w"] - 1))({"w": np.ones(2)})
    with pytest.raises(mg.RecordingError, match="a list or dict"):
        jit(lambda log: log.append(1))([])


@pytest.mark.parametrize(
    ("f", "error"), [(lambda a: 1 / a, ZeroDivisionError), (lambda a: a**-1, ZeroDivisionError)]
)
def test_python_numbers_fail_as_in_python(jit, f, error):
    compiled = jit(f)
    assert [compiled(2.0) for _ in range(3)] == [0.5] * 3
    with pytest.raises(error):
        compiled(0.0)


def test_the_methods_of_a_named_tuple(jit):
    scales = [1.0]

    class Weights(typing.NamedTuple):
        w: np.ndarray

        def scaled(self):
            return self.w * scales[0]

    assert_follows(jit, lambda x: x.scaled(), lambda: scales.insert(0, 2.0), Weights(np.ones(2)))
