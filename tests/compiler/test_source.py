"""Programs printed as NumPy."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn

from .helpers import X


@pytest.mark.parametrize("name", ["slice", "Ellipsis", "ValueError", "np", "if", "é", "a" * 200, 5])
def test_any_name_can_be_printed(name):
    w = mg.Tensor(np.arange(6.0).reshape(2, 3), requires_grad=True, name=name)

    def f(labels):
        return mg.gradients(nn.cross_entropy(w[..., 1:], labels), [w])[0].data

    compiled = mg.jit(f, backend="numpy")
    for _ in range(3):
        np.testing.assert_allclose(compiled(np.array([0, 1])), f(np.array([0, 1])))
    with pytest.raises(ValueError, match="labels"):
        compiled(np.array([0, 2]))


def test_the_source_runs_and_has_no_dead_or_repeated_work():
    def f(x, w):
        np.exp(x)
        return mg.grad(lambda w: np.sum(np.tanh(x @ w) * np.tanh(x @ w) * x[:, :1]))(w)

    compiled, w = mg.jit(f, backend="numpy"), np.ones((2, 1))
    compiled(X, w)
    assert compiled.source.count("np.tanh") == 1 and "np.exp" not in compiled.source
    namespace = {}
    exec(compiled.source, namespace)
    np.testing.assert_allclose(namespace["f"](X, w)[0], f(X, w))


def test_numpys_functions_are_printed_by_their_names():
    compiled, x = mg.jit(lambda x: np.linalg.det(np.tan(x)), backend="numpy"), np.eye(2)
    result, namespace = compiled(x), {}
    exec(compiled.source, namespace)
    assert namespace["program"](x) == [result]
