"""Rewriting a few common runs of instructions into ones that the kernels do sooner."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from ...engine import ops
from ...engine.tracing.program import Instruction, Variable
from .fusion import Kind, kind_of

LONGEST_SUM_BY_PRODUCT = 1024  # rows; more would drift in float32


def reuse_exponentials(instructions: list[Instruction]) -> list[Instruction]:
    """exp(z − ln Σ eᶻ) is eᶻ / Σ eᶻ, and `log_softmax` has just computed both of those.

    This is done only where z is x − max x, so that neither overflows.
    """
    made_by = {step.output: step for step in instructions}

    def inputs(x: Variable | None, op: ops.Op) -> list[Variable | None]:
        """The first two inputs, if this op made x."""
        step = made_by.get(x) if x else None
        return [*(step.inputs if step and step.op is op else ()), None, None][:2]

    def rewritten(step: Instruction) -> Instruction:
        if step.op is not ops.exp:
            return step
        z, log_sum = inputs(step.inputs[0], ops.subtract)
        (x, largest), (total, _) = inputs(z, ops.subtract), inputs(log_sum, ops.log)
        exp_z, _ = inputs(total, ops.total)
        if not (z and x and largest and total and exp_z):
            return step
        is_softmax = inputs(exp_z, ops.exp)[0] is z and inputs(largest, ops.amax)[0] is x
        if is_softmax and made_by[total].settings == made_by[largest].settings:
            return Instruction(ops.divide, (exp_z, total), {}, step.output)
        return step

    return list(map(rewritten, instructions))


def sum_by_product(step: Instruction, vector_bytes: int) -> Instruction:
    """A bias's gradient is (1, ..., 1)·G, and a product keeps its sums in registers."""
    x, y = step.inputs[0], step.output
    if step.op is not ops.total or step.settings["axis"] != (0,) or len(x.shape) != 2:
        return step
    is_wide = x.shape[1] * x.dtype.itemsize >= vector_bytes
    if not is_wide or x.dtype != y.dtype or not 0 < x.shape[0] <= LONGEST_SUM_BY_PRODUCT:
        return step
    ones = np.ones((*y.shape[:-1], x.shape[0]), x.dtype)
    product = Instruction(ops.matmul, (Variable.constant(ones), x), {}, y)
    return product if kind_of(product) is Kind.MATMUL else step


def fold_into_products(
    instructions: list[Instruction], kept: Collection[Variable], vector_bytes: int
) -> list[Instruction]:
    """A product's kernel can add a bias, apply a relu, and write where a copy would have."""
    uses = Counter([*kept, *(x for step in instructions for x in step.inputs)])
    steps: dict[Variable, Instruction] = {}
    for step in instructions:
        for x in step.inputs:
            if x in steps and uses[x] == 1 and (folded := _folded(steps[x], step, vector_bytes)):
                del steps[x]
                step = folded._replace(output=step.output)
                break
        steps[step.output] = step
    return list(steps.values())


def _folded(product: Instruction, step: Instruction, vector_bytes: int) -> Instruction | None:
    if product.op is not ops.matmul or kind_of(product) is not Kind.MATMUL:
        return None
    x, y = product.output, step.output
    others = tuple(v for v in step.inputs if v is not x)
    are_matrices = all(len(v.shape) == 2 for v in product.inputs[:2])
    if not are_matrices or (x.shape, x.dtype) != (y.shape, y.dtype):
        return None
    if step.op is ops.detach:
        return product
    if step.op is ops.maximum and others[0].shape == () and others[0].value == 0:
        return product._replace(settings={"relu": True})
    # A thin product is best formed by columns, and then its bias does not lie along the vectors.
    is_wide = x.shape[1] * x.dtype.itemsize >= vector_bytes
    if step.op is ops.add and is_wide and len(product.inputs) == 2 and not product.settings:
        fits = others[0].dtype == x.dtype and others[0].shape[-1:] == x.shape[-1:]
        return product._replace(inputs=product.inputs + others) if fits else None
    return None
