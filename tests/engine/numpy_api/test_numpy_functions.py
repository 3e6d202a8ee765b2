"""Every op and NumPy function: values, derivatives, float32 and vmap, on drawn shapes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes
from scipy import special

import microgradopt as mg
from microgradopt.engine import ops


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def numbers(rng, shape):
    """Between 0.2 and 0.9: inside every domain, and almost surely away from kinks and ties."""
    return np.asarray(rng.uniform(0.2, 0.9, shape))


def check(f, *argument_shapes, truth=None, batch=True):
    rng = np.random.default_rng(0)
    arrays = [numbers(rng, shape) for shape in argument_shapes]
    truth = truth or f

    for dtype, tolerance in [(np.float64, 1e-12), (np.float32, 1e-4)]:
        cast = [x.astype(dtype) for x in arrays]
        tensors = [mg.Tensor(x, requires_grad=True) for x in cast]
        result, expected = f(*tensors), np.asarray(truth(*cast))
        value = result.data if isinstance(result, mg.Tensor) else np.asarray(result)
        np.testing.assert_allclose(value, expected, tolerance, tolerance, strict=True)
        if getattr(result, "requires_grad", False):
            used = mg.gradients(result.sum(), tensors)
            assert [(g.shape, g.dtype) for g in used] == [(x.shape, x.dtype) for x in cast]

    assert mg.gradcheck(lambda xs: f(*xs), arrays, order=2)

    if batch:
        check_vmap(f, argument_shapes, rng)


def check_vmap(f, argument_shapes, rng):
    """f and its gradient against a loop, with all the arguments batched and with each alone."""
    count = len(argument_shapes)
    gradient = mg.grad(lambda *xs: np.sum(np.sin(1.0 * f(*xs))), tuple(range(count)))

    def both(*xs):
        return f(*xs), *gradient(*xs)

    alone = [tuple(0 if k == j else None for k in range(count)) for j in range(count)]
    for axes in dict.fromkeys([(0,) * count, *alone]):
        xs = [numbers(rng, s if a is None else (2, *s)) for s, a in zip(argument_shapes, axes)]
        rows = [both(*(x if a is None else x[k] for x, a in zip(xs, axes))) for k in range(2)]
        for batched, looped in zip(mg.vmap(both, axes)(*xs), zip(*rows), strict=True):
            np.testing.assert_allclose(batched, np.stack(looped), 1e-10, 1e-12, strict=True)


def any_shape(min_dims=0, max_dims=3, min_side=1):
    return shapes.array_shapes(min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=3)


def an_axis(ndim):
    return st.integers(-ndim, ndim - 1)


def some_axes(ndim):
    return st.none() | an_axis(ndim) | shapes.valid_tuple_axes(ndim)


UNARY = {
    **{
        name: getattr(np, name)
        for name in """exp exp2 expm1 log log2 log10 log1p sqrt square reciprocal negative positive
        sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh copy ravel transpose
        squeeze atleast_1d atleast_2d zeros_like ones_like isnan isinf isfinite
        logical_not""".split()  # noqa: SIM905
    },
    "arccosh": lambda x: np.arccosh(1 + x),
    "abs": lambda x: abs(x - 0.5) + np.abs(0.6 - x) + np.fabs(x - 0.4),
    "steps": lambda x: x * (np.sign(x - 0.5) + np.floor(4 * x) + np.ceil(3 * x)),
    "clip": lambda x: np.clip(x, 0.4, 0.7) + x.clip(max=0.5) + np.clip(x, 0.5, None),
    "powers": lambda x: x**3 + x**-1.5 + 2**x + x**0 + (-x) ** 2,
    "numbers": lambda x: (1 - x) / 3 + 2 / x - 4 * +x + 2 % x + 2 // x,
    "full_like": lambda x: x * np.full_like(x, 3) + np.full_like(x, np.sum(x)),
    "astype": lambda x: x.astype(np.float64) * (4 * x).astype(int),
    "bits": lambda x: np.where((16 * x).astype(int) >> 2 == 1, x, -x),
    "methods": lambda x: (1 * x).flatten().copy().T,
}


@pytest.mark.parametrize("name", UNARY)
@quick(3)
@given(any_shape(min_side=0))
def test_of_one_array(name, shape):
    check(UNARY[name], shape)


def normal_gelu(x):
    return x * special.expit(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))


ACTIVATIONS = {
    mg.relu: lambda x: x * (x > 0),
    mg.leaky_relu: lambda x: np.maximum(x, 0.01 * x),
    mg.sigmoid: special.expit,
    mg.softplus: lambda x: np.logaddexp(x, 0),
    mg.gelu: normal_gelu,
}


@pytest.mark.parametrize("f", ACTIVATIONS)
@quick(3)
@given(any_shape())
def test_activations(f, shape):
    check(lambda x: f(8 * x - 4), shape, truth=lambda x: ACTIVATIONS[f](8 * x - 4))


BINARY = {
    **{
        name: getattr(np, name)
        for name in """add subtract multiply divide power remainder floor_divide hypot arctan2
        logaddexp maximum minimum less less_equal greater greater_equal equal not_equal
        logical_and logical_or logical_xor""".split()  # noqa: SIM905
    },
    "where": lambda x, y: np.where(x > y, x * y, np.sin(y)),
    "masks": lambda x, y: np.where(~(x > 0.5) & (y < 0.6) | (x > y) ^ (y > 0.4), x, y),
    "clip": lambda x, y: np.clip(x, y - 0.1, y + 0.1),
}


@pytest.mark.parametrize("name", BINARY)
@quick(4)
@given(shapes.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3))
def test_of_two_arrays_that_broadcast(name, drawn):
    check(BINARY[name], *drawn.input_shapes)


@pytest.mark.parametrize(
    "f", [np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std, np.any, np.all]
)
@quick(8)
@given(st.data(), any_shape(min_dims=1), st.booleans())
def test_reductions(f, data, shape, keepdims):
    axis = data.draw(some_axes(len(shape)))
    check(lambda x: f(x, axis=axis, keepdims=keepdims), shape)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
@quick(5)
@given(st.data(), any_shape(min_dims=1))
def test_softmax_and_its_kin(name, data, shape):
    axis = data.draw(st.none() | an_axis(len(shape)))
    ours, theirs = getattr(mg, name), getattr(special, name)
    check(lambda x: ours(x, axis), shape, truth=lambda x: theirs(x, axis))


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
    check(lambda x: np.sort(x, axis), (3, 4), batch=False)


def test_joining_more_pieces_than_one_op_takes():
    check(lambda x: np.stack([x * k for k in range(2 * ops.MAX_PIECES + 3)], -1), (2,))


@quick(6)
@given(st.permutations([0, -2, 2]), any_shape(min_dims=3))
def test_transpose(axes, shape):
    check(lambda x: np.transpose(x, axes), shape)


OF_A_MATRIX = {
    "trace": np.trace,
    "diagonal": np.diagonal,
    "diag of a matrix": np.diag,
    "diag of a vector": lambda x, k: np.diag(x[0], k),
    "tril": np.tril,
    "triu": np.triu,
    "matrix_transpose": lambda x, k: np.matrix_transpose(x),
    **{
        f"norm {order}": lambda x, k, order=order: np.linalg.norm(x, order, keepdims=k > 0)
        for order in (None, "fro", 1, -1, np.inf, -np.inf)
    },
}


@pytest.mark.parametrize("name", OF_A_MATRIX)
@quick(4)
@given(any_shape(2, 2), st.integers(-2, 2))
def test_of_a_matrix(name, shape, offset):
    check(lambda x: OF_A_MATRIX[name](x, offset), shape)


@quick(30)
@given(
    shapes.mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=2, min_side=0, max_side=3
    )
)
def test_matmul(drawn):
    check(lambda a, b: a @ b, *drawn.input_shapes)


@pytest.mark.parametrize(
    ("f", "a", "b"),
    [
        *[(np.matmul, a, b) for a in [(3,), (2, 3), (2, 1, 3)] for b in [(3,), (3, 2), (2, 3, 4)]],
        *[(np.dot, a, b) for a in [(), (3,), (2, 2, 3)] for b in [(), (3,), (3, 2), (2, 3, 4)]],
        (np.inner, (2, 3), (4, 3)),
        (np.inner, (), (3,)),
        (np.vdot, (2, 3), (3, 2)),
        (np.outer, (2, 2), (3,)),
        (np.polyval, (3,), (2, 2)),
        (np.tensordot, (4, 2, 3), (2, 3)),
        (lambda a, b: np.tensordot(a, b, 0), (2,), (3,)),
        (lambda a, b: np.tensordot(a, b, ([0, -1], [1, 0])), (2, 4, 3), (3, 2)),
    ],
)
def test_products(f, a, b):
    check(f, a, b)


def dominant(a):
    return a + 3 * np.eye(a.shape[-1], dtype=a.dtype)


@pytest.mark.parametrize("batch", [(), (2,)])
@quick(4)
@given(st.integers(1, 3), st.sampled_from([None, (), (2,), (3, 1)]))
def test_solve_and_inv(batch, n, right):
    b = (n,) if right is None else (*right, n, 2)
    check(lambda a, b: np.linalg.solve(dominant(a), b), (*batch, n, n), b)
    check(lambda a: np.linalg.inv(dominant(a)), (*batch, n, n))


@pytest.mark.parametrize(
    ("formula", "operands"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("aB, Bc -> ca", [(2, 3), (3, 4)]),
        ("aB", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iii->i", [(2, 2, 2)]),
        ("iji->ji", [(2, 3, 2)]),
        (",i->i", [(), (3,)]),
        ("i,i,i->", [(1,), (1,), (3,)]),
        ("ij,ij->ij", [(2, 1), (1, 3)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("...ij,...jk", [(2, 1, 2, 3), (4, 3, 2)]),
        ("i...i->...", [(2, 3, 2)]),
        ("i...,...->...i", [(2, 3), (4, 1)]),
        ("ab,cd,bc,de,e->a", [(2, 3), (2, 2), (3, 2), (2, 3), (3,)]),
    ],
)
def test_einsum(formula, operands):
    check(lambda *xs: np.einsum(formula, *xs), *operands)


def test_einsum_with_lists_of_labels():
    check(lambda a, b: np.einsum(a, [..., 0, 30], b, [30, 2]), (2, 2, 3), (3, 4))
    check(lambda a, b: np.einsum(a, [0, 1], b, [1, ...], [..., 0], optimize=True), (2, 3), (3, 4))


@quick(30)
@given(st.data(), st.lists(st.text("ijkl", max_size=3), min_size=1, max_size=4))
def test_einsum_of_drawn_formulas(data, words):
    length = {"i": 2, "j": 3, "k": 1, "l": 2}
    letters = data.draw(st.permutations(sorted(set("".join(words)))))
    output = data.draw(st.sampled_from(["", *("->" + "".join(letters[:n]) for n in range(4))]))
    formula = ",".join(words) + output
    operands = [tuple(length[letter] for letter in word) for word in words]
    check(lambda *xs: np.einsum(formula, *xs), *operands, batch=False)


@pytest.mark.parametrize(
    ("formula", "operands"),
    [("ij,jk", [(2, 3), (4, 2)]), ("ii", [(1, 3)]), ("i->j", [(2,)]), ("...i->i", [(2, 3)])],
)
def test_einsum_refuses_what_numpy_refuses(formula, operands):
    for kind in (np.asarray, mg.Tensor):
        with pytest.raises(ValueError):
            np.einsum(formula, *(kind(np.ones(shape)) for shape in operands))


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


@pytest.mark.parametrize("f", [np.sum, np.prod, np.cumsum, np.linalg.norm])
def test_empty_arrays(f):
    check(f, (0, 3))


@pytest.mark.parametrize("f", [np.round, np.trunc, np.argsort, np.count_nonzero, np.nonzero])
def test_functions_with_no_slope_take_tracked_tensors(f):
    x = np.array([1.6, 0.0, -2.3])
    np.testing.assert_array_equal(f(mg.Tensor(x, requires_grad=True)), f(x))
