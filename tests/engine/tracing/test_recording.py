"""What a recording refuses, and what it repeats of arrays' manners."""

import copy

import numpy as np
import pytest

import microgradopt as mg


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x[0].item(),
        lambda x: float(x[0]),
        lambda x: x[x > 0],
        lambda x: np.unique(x),
        lambda x: np.arange(3.0)[np.argmax(x)],
    ],
)
def test_python_may_not_look_at_values(f):
    with pytest.raises(
        (mg.RecordingError, IndexError), match=r"records the function|only integers"
    ):
        mg.jit(f)(np.ones(3))


def subtract(x):
    x -= 1


def scale_rows(x):
    for row in x:
        row *= 1


def set_item(x):
    x.T[0] = 0


@pytest.mark.parametrize("f", [subtract, scale_rows, set_item])
def test_an_argument_is_never_written_to(f):
    x = np.ones((2, 2))
    with pytest.raises(mg.RecordingError, match="changes the array `x`"):
        mg.jit(f)(x)
    assert np.all(x == 1)


def test_an_array_that_changes_in_place_changes_for_all_who_hold_it():
    w = mg.Tensor([1.0, 2.0], requires_grad=True)

    def f(x, a):
        y = same = (2 * x).reshape(2)
        product = (w * y).sum()
        y *= a
        a += 1
        return same, mg.gradients(product, [w])[0].data, a

    compiled, x = mg.jit(f), np.ones(2, np.float32)
    for a in (1.0, 1.0, 1.0, 3.0):
        found = compiled(x, a)
        np.testing.assert_array_equal(found[0], 2 * a * x, strict=True)
        assert found[1].tolist() == [2, 2] and found[2] == a + 1


def test_gradients_scaled_in_place():
    w = mg.Tensor([1.0, 2.0], requires_grad=True)

    def f(scale):
        w.grad = None
        (w * w).sum().backward()
        for g in [w.grad]:
            g *= scale

    compiled = mg.jit(f)
    for scale in (1.0, 1.0, 1.0, 0.5):
        compiled(scale)
    np.testing.assert_array_equal(w.grad, [1, 2])


def test_a_view_from_before_a_change_is_refused():
    w = mg.Tensor([1.0, 2.0])

    def of_an_array(step):
        y = 2 * w.data
        first = y[:1]
        y += step
        return first

    def of_a_tensor(step):
        kept = w.data
        w.assign(w + step)
        return kept * 1

    for f in (of_an_array, of_a_tensor):
        with pytest.raises(mg.RecordingError, match="from before"):
            mg.jit(f)(0.0)


@pytest.mark.parametrize("f", [lambda n: n in {1, 2}, lambda n: {1: 5}.get(n, 0)])
@pytest.mark.parametrize("n", [7, 7.0, np.int64(7), np.float64(7)])
def test_a_number_may_not_be_looked_up(f, n):
    with pytest.raises(mg.RecordingError, match="a key of a dict"):
        mg.jit(f)(n)


def test_a_copy_is_not_frozen():
    compiled = mg.jit(lambda x: copy.deepcopy(x) * 2)
    assert [compiled(a) for a in (1.0, 1.0, 1.0, 2.0)] == [2, 2, 2, 4]
    with pytest.raises(mg.RecordingError):
        compiled(mg.Tensor(1.0))
