"""One backward pass, as the rest of the library runs it: where it starts, and what it checks."""

from collections.abc import Sequence
from functools import cache, partial
from typing import TypeVar

import numpy as np

from . import ops
from .backprop import Node, ancestors, backprop
from .boundary import Exits, plain, value_of
from .marks import mark
from .modes import mode, next_serial, using
from .nans import has_nan, may_have_gaps, past_missing_values, report_nan
from .ops import Array

T = TypeVar("T", bound=Exits)


def seed_for(y: Exits, gradient: Array = None) -> Array:
    """The gradient that starts the chain at y. For a loss it is ∂y/∂y = 1."""
    value = np.asarray(y.value)
    if gradient is None:
        if value.size != 1:
            raise ValueError(
                f"a gradient is of one number, but the result has shape {value.shape}: "
                "reduce it with sum or mean, or use mg.jacobian"
            )
        return np.ones_like(value) if value.shape else value.dtype.type(1)
    gradient = gradient if isinstance(gradient, Node) else plain(gradient)
    if np.shape(gradient) != value.shape:
        raise ValueError(f"expected a vector of shape {value.shape}, got {np.shape(gradient)}")
    return ops.astype(gradient, dtype=value.dtype)


def nodes_between(outputs: Sequence[T], sources: Sequence[T] | None = None) -> list[T]:
    """The ancestors of `outputs` or, given `sources`, only those on a path to one of them."""
    if sources is None:
        return ancestors(outputs)
    on_path, between = set(sources), []
    since = min([x.serial for x in sources], default=0)
    nodes = ancestors(outputs, since)
    if on_path.issuperset([x for x in nodes if x.op is None or x.serial < since]):
        return nodes  # every path ends at a source, as when a whole model is trained
    for node in nodes:
        for x in node.inputs:
            if isinstance(x, Node) and x.requires_grad and x in on_path:
                on_path.add(node)
                break
        if node in on_path:
            between.append(node)
    return between


@cache
def _keep_freed_memory() -> None:
    """glibc hands freed memory back to the system, and each step then pays page faults for it.

    It stops once it has seen a larger block freed (M_MMAP_THRESHOLD in mallopt(3)), so free one.
    """
    np.empty(2**24, np.uint8)


@np.errstate(all="ignore")  # what NumPy would warn of is either harmless or found as a NaN
def pull_back(
    seeds: dict[T, Array],
    sources: Sequence[T] | None = None,
    symbolic: bool = False,
    nodes: list[T] | None = None,
) -> dict[T, Array]:
    """The gradient at each source that the seeds reach; with no sources given, at every node.

    A caller that already has the `nodes` between the two may pass them.
    """
    _keep_freed_memory()
    nodes = nodes_between(list(seeds), sources) if nodes is None else nodes
    if not nodes and sources is None:
        raise ValueError(
            "backward() has nothing to do: this result was made under no_grad or jit, "
            "or from no Tensor with requires_grad=True"
        )
    if not mode.skip_missing and may_have_gaps in [node.op for node in nodes]:
        return _with_gaps(seeds, sources, symbolic, nodes)
    interpreter = next(iter(seeds)).thread.interpreter
    wanted = None if sources is None else set(sources)  # the others are dropped once used
    entry = next_serial()
    try:
        steps = interpreter.backprop(nodes, seeds, symbolic)
        found = dict(steps) if wanted is None else {x: g for x, g in steps if x in wanted}
    except IndexError:
        _require_rules(nodes)
        raise
    for x, g in found.items() if symbolic else ():
        mark(g, x, entry)
    final = found if wanted else {x: found[x] for x in nodes if x.op is None}
    has_nan_output = any(map(has_nan, seeds))
    if has_nan_output or any(map(has_nan, final.values())):
        if not has_nan_output and not mode.skip_missing:  # the data may have gaps
            return _with_gaps(seeds, sources, symbolic, nodes)
        if mode.check_nan:
            values = {y: value_of(seed) for y, seed in seeds.items()}
            everywhere = backprop(nodes, values, partial(past_missing_values, False))
            report_nan(list(seeds), final, dict(everywhere))
    for result in (*seeds, *final.values()) if mode.check_nan else ():
        if isinstance(result, Node):
            interpreter.repeat_test(result, np.isnan, "NaN loss or gradient")
    return found


_with_gaps = using(skip_missing=True)(pull_back)


def _require_rules(nodes: Sequence[Node]) -> None:
    for node in nodes:
        beyond = node.inputs[len(node.op.rules) :] if node.op else ()
        if node.op and any(isinstance(x, Node) and x.requires_grad for x in beyond):
            raise TypeError(f"`{node.op.name}` needs a rule for each input that has a grad")
