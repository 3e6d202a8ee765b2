"""The primitive operations, each beside its derivative.

An op is a forward function and one rule for each input. A rule receives g = ∂loss/∂output, then
the output and the inputs, and returns ∂loss/∂input for its own input:

    tanh = Op("tanh", np.tanh, lambda g, out, x: g * (1 - out * out))

Rules are plain NumPy, and that is the whole trick. Given arrays they do ordinary backprop. Given
Tensors they build a graph of the gradient, which can be differentiated again, drawn or compiled.
So a rule may use only what has rules itself: the ops here, and the NumPy functions made of them.

No rule undoes broadcasting; the backward loop does that once for all of them.
At the kinks of relu, abs and clip the derivative is 0. Ties in a maximum or minimum share equally.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .mistakes import check_rules
from .tuning import reduce, select, stretch  # ufunc.reduce, np.where and np.broadcast_to

Array: TypeAlias = Any  # a number, a NumPy array or a Tensor: formulas work on all three
Rule: TypeAlias = Callable[..., Array]
Axes: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[int, ...]


class Op:
    """A differentiable operation: `Op(name, forward, *rules)`, with one rule for each input.

    >>> cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    >>> cube(2.0)
    8.0

    Keyword arguments of a call are settings: the forward function and the rules all receive them,
    and they have no derivative. An op with no rules gives a constant, as a comparison does.
    Backprop needs no more. A compiler can join many ops into one loop, given two optional promises:
    `elementwise`, that each output element depends only on the matching input elements; and
    `composite`, that `forward` also works on Tensors, and so can be taken apart into simpler ops.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        *rules: Rule,
        elementwise: bool = False,
        composite: bool = False,
    ) -> None:
        check_rules(name, rules)  # an error if one takes too few arguments
        self.name = name
        self.forward = forward
        self.rules = rules
        self.elementwise = elementwise
        self.composite = composite

    def __call__(self, *inputs: Array, **settings: Any) -> Array:
        for x in inputs:
            if hasattr(x, "apply_op"):  # a Tensor: it calls `forward`, and remembers having done so
                return x.apply_op(self, inputs, settings)
        return self.forward(*inputs, **settings)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


pointwise = partial(Op, elementwise=True)  # short for Op(..., elementwise=True)

# ---- Arithmetic ----------------------------------------------------------------------------------


def _power_by_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    # y·x^(y−1), except that x⁰ is flat at x = 0 too, where the formula reads 0·∞.
    if isinstance(y, (int, float)):  # one exponent for all, as in x**2
        return g * (y * x ** (y - 1 if y else 0))
    return g * (y * x ** where((x == 0) & (y == 0), 0, y - 1.0))


def _power_by_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    # x^y·ln x, except that 0^y is flat. The base may be of integers, so it is given out's dtype.
    return g * (out * log(where(x == 0, 1, astype(x, dtype=out.dtype))))


add = pointwise("add", operator.add, lambda g, out, x, y: g, lambda g, out, x, y: g)
subtract = pointwise("subtract", operator.sub, lambda g, out, x, y: g, lambda g, out, x, y: -g)
multiply = pointwise(
    "multiply", operator.mul, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x
)
# −x/y² is written −out/y, because y² can underflow where the answer does not.
divide = pointwise(
    "divide", operator.truediv, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * (out / y)
)
power = pointwise("power", operator.pow, _power_by_base, _power_by_exponent)
negative = pointwise("negative", operator.neg, lambda g, out, x: -g)
absolute = pointwise("absolute", operator.abs, lambda g, out, x: g * sign(x))
sqrt = pointwise("sqrt", np.sqrt, lambda g, out, x: g / (2 * out))

# ---- Exponentials and angles ---------------------------------------------------------------------

exp = pointwise("exp", np.exp, lambda g, out, x: g * out)
log = pointwise("log", np.log, lambda g, out, x: g / x)
sin = pointwise("sin", np.sin, lambda g, out, x: g * cos(x))
cos: Op = pointwise("cos", np.cos, lambda g, out, x: -g * sin(x))
tanh = pointwise("tanh", np.tanh, lambda g, out, x: g * (1 - out * out))

# ---- Steps and choices. The ops with no rule are flat almost everywhere. -------------------------

less = pointwise("less", operator.lt)
less_equal = pointwise("less_equal", operator.le)
greater = pointwise("greater", operator.gt)
greater_equal = pointwise("greater_equal", operator.ge)
equal = pointwise("equal", operator.eq)
not_equal = pointwise("not_equal", operator.ne)
sign: Op = pointwise("sign", np.sign)


def _if_larger(g: Array, a: Array, b: Array) -> Array:
    """All of g where a is larger, half of it at a tie, and otherwise none."""
    return where(a > b, g, where(a == b, g / 2, 0))


where: Op = pointwise(
    "where",
    select,
    lambda g, out, condition, x, y: np.zeros_like(g),
    lambda g, out, condition, x, y: where(condition, g, 0),
    lambda g, out, condition, x, y: where(condition, 0, g),
)
maximum = pointwise(
    "maximum",
    np.maximum,
    lambda g, out, x, y: _if_larger(g, x, y),
    lambda g, out, x, y: _if_larger(g, y, x),
)
minimum = pointwise(
    "minimum",
    np.minimum,
    lambda g, out, x, y: _if_larger(g, y, x),
    lambda g, out, x, y: _if_larger(g, x, y),
)

# ---- Activations. Each could be made of other ops, but a rule of its own is more exact. ----------


def _sigmoid(x: Array) -> Array:
    small = np.exp(-abs(x))  # 1/(1 + e⁻ˣ) is also eˣ/(1 + eˣ): take the one that cannot overflow
    return np.where(x < 0, small, 1) / (1 + small)


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))  # ln(1 + eˣ)


def _log_softmax(x: Array, axis: Axes) -> Array:
    shifted = x - amax(x, axis=axis, keepdims=True)  # x − ln Σ eˣ is the same after any shift
    return shifted - np.log(total(np.exp(shifted), axis=axis, keepdims=True))


activation = partial(Op, elementwise=True, composite=True)
relu = activation("relu", lambda x: np.maximum(x, 0), lambda g, out, x: where(out > 0, g, 0))
sigmoid: Op = activation("sigmoid", _sigmoid, lambda g, out, x: g * (out * (1 - out)))
softplus = activation("softplus", _softplus, lambda g, out, x: g * sigmoid(x))
log_softmax = Op(
    "log_softmax",
    _log_softmax,
    lambda g, out, x, axis: g - exp(out) * total(g, axis=axis, keepdims=True),
    composite=True,
)

# ---- Along axes. A sum's derivative is a broadcast, and a broadcast's is a sum. ------------------


def _with_axes(reduced: Array, x: Array, axis: Axes) -> Array:
    """Put back, with length 1, the axes that a reduction took out of x."""
    return reduced.reshape([1 if k in axis else length for k, length in enumerate(x.shape)])


def _sum_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """Every term of a sum gets the sum's gradient. A single number broadcasts as it is."""
    return broadcast_to(_with_axes(g, x, axis) if g.shape else g, shape=x.shape)


def _extreme_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """Only the elements that are the maximum, or the minimum, get a gradient."""
    chosen = x == _with_axes(out, x, axis)
    ties = total(astype(chosen, dtype=x.dtype), axis=axis, keepdims=True)
    return where(chosen, _with_axes(g, x, axis) / ties, 0)


total: Op = Op("sum", partial(reduce, np.add), _sum_rule)
amax = Op("max", partial(reduce, np.maximum), _extreme_rule)
amin = Op("min", partial(reduce, np.minimum), _extreme_rule)

# ---- Matrices ------------------------------------------------------------------------------------


def _matmul_by_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    """G·Bᵀ, where `.mT` transposes the last two axes. A vector gets back its dropped axis."""
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]
    return g @ b.mT


def _matmul_by_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    """Aᵀ·G."""
    if a.ndim == 1:
        return a * g if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return g @ a if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    return a.mT @ g


matmul = Op("matmul", np.matmul, _matmul_by_left, _matmul_by_right)

# ---- Moving elements about. The gradient moves them back. ----------------------------------------

reshape: Op = Op(
    "reshape",
    lambda x, shape: np.asarray(x).reshape(shape),
    lambda g, out, x, shape: reshape(g, shape=x.shape),
)
transpose: Op = Op(
    "transpose",
    np.transpose,
    lambda g, out, x, axes: transpose(g, axes=tuple(np.argsort(axes).tolist())),  # the inverse
)
broadcast_to = Op("broadcast_to", stretch, lambda g, out, x, shape: g)  # backprop sums g

# Indexing is an op too: x[rows, :2] is index(x, rows, key=(HOLE, slice(2))). An array such as
# `rows` must be an input and not a setting, so the key has a hole in its place. It holds whole
# numbers, so it needs no rule.
HOLE = "array"


def fill_key(key: tuple[Any, ...], arrays: tuple[Array, ...]) -> tuple[Any, ...]:
    """The key as NumPy takes it, with the next array in each hole."""
    remaining = iter(arrays)
    return tuple([next(remaining) if part == HOLE else part for part in key])


def _index(x: Array, *arrays: Array, key: tuple[Any, ...]) -> Array:
    picked = x[fill_key(key, arrays) if arrays else key]
    return picked if picked.base is None else picked.copy()  # a view would change when x does


def _scatter_add(g: Array, *arrays: Array, key: tuple[Any, ...], shape: Shape) -> Array:
    """Zeros, with g added where the key points. This and indexing are each other's derivative."""
    out = np.zeros(shape, g.dtype)
    if arrays:  # x[[0, 0]] uses an element twice. np.add.at adds both shares, where `+=` keeps one
        positions = np.arange(out.size).reshape(shape)[fill_key(key, arrays)]  # flat is quickest
        np.add.at(out.reshape(-1), positions.reshape(-1), g.reshape(-1))
    else:
        out[key] = g
    return out


index = Op(
    "index", _index, lambda g, out, x, *arrays, key: scatter_add(g, *arrays, key=key, shape=x.shape)
)
scatter_add: Op = Op(
    "scatter_add", _scatter_add, lambda g, out, x, *arrays, key, shape: index(g, *arrays, key=key)
)


def _piece_rule(k: int, g: Array, out: Array, *pieces: Array, axis: int) -> Array:
    """The gradient of the k-th piece of a concatenation is its own stretch of g."""
    start = sum(piece.shape[axis] for piece in pieces[:k])
    return g[(slice(None),) * axis + (slice(start, start + pieces[k].shape[axis]),)]


MAX_PIECES = 32  # each input needs a rule; np.concatenate joins more than this in groups
concatenate = Op(
    "concatenate",
    lambda *pieces, axis: np.concatenate(pieces, axis),
    *(partial(_piece_rule, k) for k in range(MAX_PIECES)),
)

# ---- Copies --------------------------------------------------------------------------------------

astype = pointwise("astype", lambda x, dtype: np.asarray(x, dtype), lambda g, out, x, dtype: g)
identity = pointwise("identity", np.asarray, lambda g, out, x: g)
detach = pointwise("detach", np.array)  # it has no rule, so no gradient flows through
