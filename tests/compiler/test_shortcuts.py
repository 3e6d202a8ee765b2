"""A call that takes the shortcut is checked as closely as any other."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.engine.modes import using

ONES = np.ones(2)


def warmed(f, *args):
    compiled = mg.jit(f, backend="native")
    for _ in range(25):
        compiled(*args)
    assert compiled._latest.quick_call(compiled._latest, args) is not None
    return compiled


@pytest.mark.parametrize(
    "args",
    [
        (np.ones(1), 2.0),
        (np.ones(2, np.float32), 2.0),
        (np.arange(4.0)[::2], 3.0),
        (mg.Tensor(ONES), 2.0),
        (ONES, np.arange(2.0)),
        (ONES, 2),
        (ONES,),
    ],
)
def test_other_arguments(args):
    def f(x, a=5.0):
        return x * a

    found, expected = warmed(f, ONES, 2.0)(*args), f(*args)
    assert type(found) is type(expected)
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


def test_keywords_transforms_and_switches():
    layer = mg.nn.Dropout(0.5, seed=0)
    scaled, dropped = warmed(lambda x, a=5.0: x * a, ONES), warmed(lambda x: layer(x), np.ones(64))
    assert scaled(ONES, a=2.0).tolist() == [2, 2]
    assert mg.grad(lambda x: scaled(x).sum())(ONES).tolist() == [5, 5]
    with using(evaluating=True):
        assert np.all(dropped(np.ones(64)) == 1)


def test_state_that_is_rebound_or_passed():
    w = mg.Tensor([0.0, 0.0])
    compiled = warmed(lambda x: (w.assign(w + 1), x * 1)[1], ONES)
    w.data = np.array([1.0, 2.0])
    for _ in range(2):
        compiled(ONES)
    assert w.data.tolist() == [3, 4]
    assert compiled(w.data).tolist() == [4, 5]


def test_a_failure_is_the_eager_one_and_changes_nothing():
    w = mg.Tensor([0.0, 0.0])
    compiled = warmed(lambda i: w.assign(w + w[i] + 1), np.array([0]))
    before = w.data.copy()
    with pytest.raises(IndexError):
        compiled(np.array([2]))
    np.testing.assert_array_equal(w.data, before)


def test_results_are_new_and_closed_over_arrays_are_read():
    A = np.ones(2)
    compiled = warmed(lambda x: (x * A, "as is"), ONES)
    first = compiled(ONES)
    A += 1
    assert compiled(ONES)[0].tolist() == [2, 2]
    assert first[0].tolist() == [1, 1] and first[1] == "as is"
