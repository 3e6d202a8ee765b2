"""The fused kernel: one nest of loops that runs many elementwise ops, and sums, on vectors.

A row's last vector is moved back to end where the row ends, so there is no separate loop for a
remainder. Its first lanes repeat work, which is harmless unless the kernel adds to or overwrites
what it reads: then, for every output, only the fresh lanes count.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...engine import ops
from .formulas import REDUCTIONS
from .ir import F32, F64, I32, DType, Function, Operand, Value


class Load(NamedTuple):
    dtype: DType
    varies: bool  # along a row; if not, it is loaded once for the row


class Compute(NamedTuple):
    formula: Callable[..., Value]
    operands: tuple[int, ...]  # positions among the loads and the earlier computations
    dtypes: tuple[DType, ...]  # what each operand is converted to


class Store(NamedTuple):
    """A value that is written whole, or else reduced along some axes."""

    value: int
    dtype: DType
    reduction: ops.Op = ops.identity
    axes: tuple[int, ...] = ()


class LoopKernel(NamedTuple):
    """Its numbers are the loops' lengths, and then an error's number for each check."""

    depth: int
    lanes: int  # with more than one, the innermost loop's elements must be adjacent in memory
    loads: tuple[Load, ...]
    body: tuple[Compute, ...]
    stores: tuple[Store, ...]
    checks: tuple[int, ...]  # values that must be false everywhere
    overwrites: bool  # does any store land on what is loaded?

    def __call__(self, function: Function) -> None:
        *lengths, width = function.words(self.depth)
        errors, lanes = function.words(len(self.checks)), self.lanes
        operands = [function.operand(self.depth) for _ in self.loads + self.stores]
        summed = [k for k, store in enumerate(self.stores) if self.depth - 1 in store.axes]

        for counters, row in function.nest(lengths, operands):
            sources, targets = row[: len(self.loads)], row[len(self.loads) :]
            values = [x.start.load(y.dtype).splat(lanes) for x, y in zip(sources, self.loads)]
            totals = [self._identity(function, self.stores[k]) for k in summed]
            for j in function.range(width, lanes, totals):
                start = j.at_most(width - lanes) if lanes > 1 else j
                is_fresh = function.integers(range(lanes)) >= (j - start).to(I32).splat(lanes)

                for k, (x, load) in enumerate(zip(sources, self.loads)):
                    if load.varies:
                        values[k] = self._address(x, start, load.dtype).load(load.dtype, lanes)
                for formula, positions, dtypes in self.body:
                    values.append(formula(*(values[k].to(t) for k, t in zip(positions, dtypes))))
                for k, error in zip(self.checks, errors):
                    function.return_if(values[k].any(), error)

                for k, (y, store) in enumerate(zip(targets, self.stores)):
                    if k in summed:
                        combine, total = REDUCTIONS[store.reduction], totals[summed.index(k)]
                        new = combine(total, values[store.value].to(total.dtype))
                        totals[summed.index(k)] = is_fresh.select(new, total)
                    else:
                        address = self._address(y, start, store.dtype)
                        self._store(store, address, values[store.value], counters, is_fresh)

            for k, total in zip(summed, totals):
                total = total.fold(REDUCTIONS[self.stores[k].reduction])
                self._store(self.stores[k], targets[k].start, total, counters)

    def _address(self, row: Operand, j: Value, dtype: DType) -> Value:
        return row.at(j) if self.lanes == 1 else row.start + j * dtype.itemsize

    def _identity(self, function: Function, store: Store) -> Value:
        dtype = store.dtype
        if store.reduction is ops.total:  # a long float32 sum would drift
            return function.constant(0, F64 if dtype == F32 else dtype, self.lanes)
        highest = np.inf if dtype.kind == "f" else np.iinfo(dtype).max
        lowest = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
        is_maximum = store.reduction is ops.amax
        return function.constant(lowest if is_maximum else highest, dtype, self.lanes)

    def _store(
        self, store: Store, at: Value, new: Value, counters: list[Value], fresh: Value | None = None
    ) -> None:
        """Write a value or, in a reduction across rows, combine it with those of earlier rows."""
        new = new.to(store.dtype)
        across = [i for loop, i in enumerate(counters) if loop in store.axes]
        if across or self.overwrites:
            old = at.load(store.dtype, new.lanes)
            if across:
                is_first = sum(across[1:], across[0]) == 0
                new = is_first.select(new, REDUCTIONS[store.reduction](old, new))
            new = fresh.select(new, old) if fresh else new
        at.store(new)
