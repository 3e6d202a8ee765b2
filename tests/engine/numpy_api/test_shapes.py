"""Reshaping, joining and indexing, on drawn shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes

import microgradopt as mg
from microgradopt.engine import ops

from .checks import an_axis, any_shape, check, quick

ALONG_AN_AXIS = {
    "argmax": np.argmax,
    "argmin": lambda x, axis: np.argmin(x, axis, keepdims=True),
    "cumsum": np.cumsum,
    "flat cumsum": lambda x, axis: x.cumsum(),
    "diff": lambda x, axis: np.diff(x, axis=axis),
    "second diff": lambda x, axis: np.diff(x, 2, axis, prepend=x, append=np.sum(x)),
    "flip": np.flip,
    "expand_dims": lambda x, axis: np.expand_dims(x, axis),
    "swapaxes": lambda x, axis: np.swapaxes(x, axis, 0),
    "moveaxis": lambda x, axis: np.moveaxis(x, 0, axis),
    "take": lambda x, axis: np.take(x, [[0, -1], [0, 0]], axis),
    "take_along_axis": lambda x, axis: np.take_along_axis(x, x.argmax(axis, keepdims=True), axis),
    "repeat": lambda x, axis: np.repeat(x, 2, axis),
    "roll": lambda x, axis: np.roll(x, 1, axis),
    "tile": lambda x, axis: np.tile(x, (2, 1)),
    "stack": lambda x, axis: np.stack([x, np.ones_like(x), x * x], axis),
    "concatenate": lambda x, axis: np.concatenate([x, np.ones_like(x), x * x], axis),
    "append": lambda x, axis: np.append(x, x * x),
    "hstack": lambda x, axis: np.hstack([x, x * x]),
    "vstack": lambda x, axis: np.vstack([x, x * x]),
    "column_stack": lambda x, axis: np.column_stack([x, x * x]),
    "split": lambda x, axis: np.concatenate(np.split(x, [2, 1], axis)[::-1], axis),
    "array_split": lambda x, axis: np.array_split(x, 2, axis)[0],
    "reshape": lambda x, axis: x.reshape(-1, x.shape[axis]),
    "reshape by columns": lambda x, axis: np.reshape(x, (x.shape[axis], -1), order="F"),
    "broadcast_to": lambda x, axis: np.broadcast_to(x[..., None], (2, *x.shape, 3)),
    "sample variance": lambda x, axis: np.var(np.concatenate([x, x * x], axis), axis, ddof=1),
    **{
        f"norm {order}": lambda x, axis, order=order: np.linalg.norm(x - 0.5, order, axis)
        for order in (None, 1, 2, 3, np.inf, -np.inf)
    },
}


@pytest.mark.parametrize("name", ALONG_AN_AXIS)
@quick(4)
@given(st.data(), any_shape(min_dims=1))
def test_along_an_axis(name, data, shape):
    axis = data.draw(an_axis(len(shape)))
    check(lambda x: ALONG_AN_AXIS[name](x, axis), shape)


@pytest.mark.parametrize("axis", [0, -1, None])
def test_sort(axis):
    check(lambda x: np.sort(x, axis), (3, 4))


def test_joining_more_pieces_than_one_op_takes():
    check(lambda x: np.stack([x * k for k in range(2 * ops.MAX_PIECES + 3)], -1), (2,))


@quick(6)
@given(st.permutations([0, -2, 2]), any_shape(min_dims=3))
def test_transpose(axes, shape):
    check(lambda x: np.transpose(x, axes), shape)


@quick(30)
@given(st.data(), any_shape(min_dims=1, min_side=0))
def test_basic_indexing(data, shape):
    key = data.draw(shapes.basic_indices(shape, allow_newaxis=True))
    check(lambda x: x[key] ** 2, shape)


MASK = np.arange(24).reshape(2, 3, 4) % 5 < 2
KEYS = np.s_[
    [0, 0, 1],
    [],
    True,
    (False, 0),
    np.array(1),
    (np.int64(1), range(2)),
    MASK,
    MASK[..., 0],
    [True, False],
    (..., MASK[0]),
    (0, MASK[0], None),
    np.s_[:, [2, -1], ::-2],
    np.s_[[0, 1], :, [3, 3]],
    np.s_[0, :, [1, 2]],
    np.s_[[[0], [1]], [0, 2, 2]],
    np.s_[None, [1, 0], ..., None, [0, 1]],
    np.s_[:, [0, 1], ..., [0, 1]],
    np.ix_([1, 0], [0, 2], [3]),
]


@pytest.mark.parametrize("key", KEYS)
def test_advanced_indexing(key):
    check(lambda x: x[key] ** 2, (2, 3, 4))


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, k: x[k],
        lambda x, k: x[k, k],
        lambda x, k: x[:, k],
        lambda x, k: x[k, :, 0],
        lambda x, k: x[k, None, ..., k],
        lambda x, k: x[np.array([[0], [1]]), k],
        lambda x, k: x[k[0], 1:],
    ],
)
def test_indexing_by_a_tensor(pick):
    def f(x, scores):
        positions = np.argmax(scores, 0)
        # An array cannot be indexed by a Tensor, so under vmap it is made one.
        needs_wrapping = isinstance(positions, mg.Tensor) and not isinstance(x, mg.Tensor)
        return pick(mg.Tensor(x) if needs_wrapping else x, positions) ** 2

    check(f, (2, 3, 4), (2, 5))


def test_take_reads_booleans_as_positions():
    check(lambda x: np.take(x, [True, False, True]), (3,))


def test_an_index_out_of_range_is_an_index_error():
    with pytest.raises(IndexError):
        mg.Tensor([1.0, 2.0], requires_grad=True)[[0, 2]]
