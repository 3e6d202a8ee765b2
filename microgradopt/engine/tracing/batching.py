"""`vmap`: record a function on one example, then run each op once on the whole batch.

A batched value has the batch as its first axis. A rule says how an op's settings shift to make
room for that axis; an op with no rule runs in a loop, one example at a time.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .. import bookkeeping, ops
from ..boundary import is_tracked, plain, value_of
from ..forward import ALL, pad_rows
from ..modes import mode, using
from ..numpy_api import linalg, primitives
from ..ops import Array, Op
from ..tensor import Tensor
from ..trees import leaves, rebuild
from .program import Instruction, Program, Variable
from .recording import Recording, RecordingError, active_recording, as_result


def vmap(f: Callable[..., Any], in_axes: Any = 0) -> Callable[..., Any]:
    """f, applied to each example of a batch, with the results stacked along a new first axis.

    `in_axes` says along which axis the examples lie: one for all arguments, or a tuple with one
    for each, where None passes that argument whole. Keyword arguments are passed whole.

    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    def batched(*args: Any, **kwargs: Any) -> Any:
        axes = in_axes if isinstance(in_axes, (tuple, list)) else [in_axes] * len(args)
        if len(axes) != len(args):
            raise ValueError(f"vmap has {len(axes)} in_axes for {len(args)} arguments")
        mapped = {k: arg for k, arg in enumerate(args) if axes[k] is not None}
        batches = [_batch_first(x, axes[k]) for k, arg in mapped.items() for x in leaves(arg)]
        sizes = {len(x) for x in batches}
        if len(sizes) != 1:
            raise ValueError(f"vmap needs one batch size, but the arguments have {sorted(sizes)}")
        (size,) = sizes

        def call(examples: list[Array]) -> Any:
            return f(*(dict(enumerate(args)) | rebuild(mapped, examples)).values(), **kwargs)

        recording = BatchRecording()
        with recording.open():
            result = call([recording.example(x) for x in batches])
            recording.program.results = [recording.variable(y) for y in leaves(result)]
        state = [x if active_recording() or is_tracked(x) else x.value for x in recording.state]
        try:
            results = run_batched(recording.program, batches, state, size)
        except FloatingPointError:
            if not mode.skip_missing:  # another example than the first may have gaps in its data
                return using(skip_missing=True)(batched)(*args, **kwargs)
            for row in range(size):  # alone, the example at fault names the op at fault
                call([x[row] for x in batches])
            raise
        return rebuild(result, [as_result(y, is_tracked(y)) for y in results])

    return batched


def _batch_first(x: Array, axis: int) -> Array:
    if np.ndim(x) == 0:
        raise ValueError(
            "vmap got a single number to map over: pass an array (a list counts as several "
            "arguments), or give that argument None in in_axes"
        )
    x = x if isinstance(x, Tensor) else plain(x)
    return np.moveaxis(x, axis, 0) if axis else x


class BatchRecording(Recording):
    """Its program runs once, on Tensors, and may be differentiated. It changes nothing outside."""

    owner = "vmap"

    def __init__(self) -> None:
        super().__init__()
        self._outer = active_recording()

    def example(self, batch: Array) -> Tensor:
        rows = value_of(batch)
        example = self.argument(rows[0] if len(rows) else np.ones(rows.shape[1:], rows.dtype))
        example.requires_grad = getattr(batch, "requires_grad", False)
        return example

    def write(self, step: Instruction, inputs: tuple[Array, ...]) -> Variable:
        out = super().write(step, inputs)
        is_cut = step.op.rules and not mode.grad_enabled
        if is_cut and any(getattr(x, "requires_grad", False) for x in inputs):  # it must stay cut
            return super().write(Instruction(ops.detach, (out,), {}, replace(out)), inputs)
        return out

    def assign(self, tensor: Any, new: Array) -> None:
        if self.is_outside(tensor):
            raise RecordingError(
                "vmap cannot batch a function that changes a Tensor or draws random numbers: "
                "for a model with dropout, call model.eval() first"
            )
        super().assign(tensor, self.as_array(new))

    def set_grad(self, tensor: Any, new: Array) -> None:
        if self.is_outside(tensor):
            raise RecordingError("vmap cannot batch backward(): use vmap(grad(f))")
        super().set_grad(tensor, new)

    def backprop(
        self, nodes: list[Any], seeds: dict[Any, Array], symbolic: bool = False, on_edge: Any = None
    ) -> Iterator[tuple[Any, Array]]:
        """On Tensors, so that the rules read each example's values. An eager graph has only one."""
        return super().backprop(nodes, seeds, symbolic or not _is_eager(seeds, self), on_edge)


def _is_eager(outputs: Iterable[Tensor], recording: Recording | None) -> bool:
    """Were they made before this recording, and before any that it is inside?"""
    while isinstance(recording, BatchRecording) and all(map(recording.is_outside, outputs)):
        recording = recording._outer
    return recording is None


def run_batched(program: Program, batches: list[Array], state: list[Array], size: int) -> list[Any]:
    values = dict(zip(program.arguments + program.state, batches + state))
    batched = set(program.arguments)
    last_use: dict[Variable, Any] = {x: step for step in program.instructions for x in step.inputs}
    last_use.update(dict.fromkeys(program.results))

    def stacked(x: Variable) -> Array:
        value = values.get(x, x.value)
        return value if x in batched else ops.broadcast_to(value, shape=(size, *x.shape))

    for step in program.instructions:
        inputs = [values.get(x, x.value) for x in step.inputs]
        flags = [x in batched for x in step.inputs]
        if not any(flags):
            values[step.output] = step.op(*inputs, **step.settings)
        else:
            if step.op in NEED_ALL_BATCHED:
                inputs = [stacked(x) for x in step.inputs]
            rule = _elementwise if step.op.elementwise else RULES.get(step.op, _loop)
            values[step.output] = rule(step, inputs, flags, size)
            batched.add(step.output)
        for x in step.inputs:
            if last_use[x] is step:
                values.pop(x, None)
    return [stacked(y) for y in program.results]


# Each rule takes the instruction, its inputs, which of them are batched, and the batch size.


def _loop(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    rows = [
        step.op(*(x[row] if flag else x for x, flag in zip(inputs, flags)), **step.settings)
        for row in range(size)
    ]
    return np.stack(rows) if rows else np.zeros((0, *step.output.shape), step.output.dtype)


def _elementwise(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    ndim = len(step.output.shape)
    return step.op(*(pad_rows(x, ndim) if f else x for x, f in zip(inputs, flags)), **step.settings)


def _shift_axis(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    axis = step.settings["axis"]
    shifted = axis + 1 if isinstance(axis, int) else tuple(k + 1 for k in axis)
    return step.op(*inputs, **step.settings | {"axis": shifted})


def _reshape(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    return ops.reshape(inputs[0], shape=(size, *step.output.shape))


def _transpose(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    return ops.transpose(inputs[0], axes=(0, *(k + 1 for k in step.settings["axes"])))


def _broadcast(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    shape = step.output.shape
    return ops.broadcast_to(pad_rows(inputs[0], len(shape)), shape=(size, *shape))


def _matmul(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    (a, b), (a_ndim, b_ndim) = inputs, (len(x.shape) for x in step.inputs)
    if not flags[1] and b_ndim <= 2 and a.size:  # the examples are just more rows: one product
        product = a.reshape(-1, a.shape[-1]) @ b
    elif not flags[0] and a_ndim <= 2 and b_ndim == 1:
        product = b @ a.T
    else:
        a = a[..., None, :] if a_ndim == 1 else a
        b = b[..., None] if b_ndim == 1 else b
        ndim = max(a_ndim, b_ndim, 2)
        a, b = (pad_rows(x, ndim) if flag else x for x, flag in zip((a, b), flags))
        product = a * b if a.shape[-1] == 1 else a @ b  # an outer product has nothing to sum
    return product.reshape(size, *step.output.shape)


def _index(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    """For `index` and `scatter_add` alike: the same key, with the batch axis worked in."""
    (x, *arrays), key = inputs, step.settings["key"]

    def run(x: Array, arrays: list[Array], key: tuple[Any, ...], batch_last: bool = False) -> Array:
        if step.op is ops.index:
            return ops.index(x, *arrays, key=key)
        shape = (*step.output.shape, size) if batch_last else (size, *step.output.shape)
        return ops.scatter_add(x, *arrays, key=key, shape=shape)

    if not arrays:
        return run(x, arrays, (ALL, *key))
    if not any(flags[1:]):  # NumPy may move indexed axes to the front, but the last one stays last
        out = run(np.moveaxis(x, 0, -1), arrays, (*key, ALL) if ... in key else key, True)
        return np.moveaxis(out, -1, 0)
    if key[: len(arrays)] != (ops.HOLE,) * len(arrays) or any(a.dtype == bool for a in arrays):
        return _loop(step, inputs, flags, size)
    # Each example has its own indices: x[row, indices[row]], for all rows at once.
    ndim = max(len(variable.shape) for variable in step.inputs[1:])
    arrays = [pad_rows(a, ndim) if flag else a for a, flag in zip(arrays, flags[1:])]
    x = x if flags[0] else ops.broadcast_to(x, shape=(size, *x.shape))
    return run(x, [pad_rows(np.arange(size), ndim), *arrays], (ops.HOLE, *key))


def _unchanged(step: Instruction, inputs: list[Array], flags: list[bool], size: int) -> Array:
    """For an op that takes any stack of examples as it is."""
    return step.op(*inputs, **step.settings)


ALONG_AXES = [ops.total, ops.amax, ops.amin, ops.log_softmax, ops.concatenate]
ALONG_AXES += [primitives.argmax, primitives.argmin, primitives.argsort, primitives.cumsum]
NEED_ALL_BATCHED = {ops.concatenate}
RULES: dict[Op, Callable[[Instruction, list[Array], list[bool], int], Array]] = {
    **dict.fromkeys(ALONG_AXES, _shift_axis),
    **dict.fromkeys([bookkeeping.forbid, *linalg.ON_STACKS], _unchanged),
    ops.reshape: _reshape,
    ops.transpose: _transpose,
    ops.broadcast_to: _broadcast,
    ops.matmul: _matmul,
    primitives.solve: _elementwise,  # it broadcasts over all axes but the last two
    ops.index: _index,
    ops.scatter_add: _index,
}
