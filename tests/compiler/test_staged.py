"""Programs in two stages."""

import numpy as np

import microgradopt as mg
from microgradopt.compiler.staged import staged


def test_staged_does_the_first_stage_once(capsys):
    counted = mg.Op("counted", lambda x: print("first stage") or x * 1, lambda g, out, x: g)

    def f(x):
        return np.sum(np.tanh(counted(x).reshape(2, 2) @ x[:2]) ** 2)

    a, b, v = np.random.default_rng(0).normal(size=(3, 4))
    expected = mg.hessian(f)(a) @ v, mg.hessian(f)(b) @ v
    for backend in ("numpy", "native"):
        hessian_at = staged(lambda x, v: mg.hvp(f, x, v), backend)
        at_a, at_b = hessian_at(a), hessian_at(b)
        assert capsys.readouterr().out
        np.testing.assert_allclose([at_a(v), at_b(v), at_a(v)], [*expected, expected[0]])
        assert not capsys.readouterr().out
