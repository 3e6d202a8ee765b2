"""`vmap`: record a function on one example, then run each op once on the whole batch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import ops
from ..batching import on_batch, repeated
from ..boundary import is_tracked, plain, value_of
from ..modes import mode, using
from ..ops import Array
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
            cut = Variable(out.shape, out.dtype, out.weak)
            return super().write(Instruction(ops.detach, (out,), {}, cut), inputs)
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
    last_use: dict[Variable, Any] = {x: s.output for s in program.instructions for x in s.inputs}
    last_use.update(dict.fromkeys(program.results))
    for op, inputs, settings, out in program.instructions:
        xs, flags = [values.get(x, x.value) for x in inputs], [x in batched for x in inputs]
        if op is ops.detach and type(xs[0]) is np.ndarray:  # it has no graph to be cut from
            values[out] = xs[0]
        elif any(flags):
            values[out] = on_batch(op, xs, flags, (size, *out.shape), settings)
        else:
            values[out] = op(*xs, **settings)
        if any(flags):
            batched.add(out)
        if not size:  # no example has shown an op in a loop its dtype
            values[out] = ops.astype(values[out], dtype=out.dtype)
        for x in inputs:
            if last_use[x] is out:
                values.pop(x, None)
    return [
        values[y] if y in batched else repeated(values.get(y, y.value), size)
        for y in program.results
    ]
