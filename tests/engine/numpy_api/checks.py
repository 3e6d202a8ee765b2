"""One check of a function on drawn shapes: values, derivatives, float32 and vmap."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as shapes

import microgradopt as mg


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
