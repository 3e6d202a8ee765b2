"""The fused kernel: one nest of loops that runs many elementwise ops, and sums, on vectors.

A row's last vector is moved back to end where the row ends, so there is no separate loop for a
remainder. Its first lanes repeat work, which is harmless unless the kernel adds to or overwrites
what it reads: then, for every output, only the fresh lanes count.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ...engine import ops
from ...engine.ops import Op
from .formulas import FORMULAS, POWERS, REDUCTIONS
from .ir import F32, F64, I32, DType, Function, Type, Value


class Load(NamedTuple):
    dtype: DType
    varies: Literal["never", "by row", "by element"]


class Compute(NamedTuple):
    op: Op
    operands: tuple[int, ...]  # positions among the loads and the earlier computations
    dtypes: tuple[DType, ...]  # what each operand is converted to
    exponent: float | None = None


class Store(NamedTuple):
    value: int
    dtype: DType
    reduction: Op | None = None
    reduced: tuple[bool, ...] = ()  # for each loop, whether the reduction runs along it


class Operand(NamedTuple):
    address: Value
    strides: list[Value]  # in bytes, for each loop


class LoopKernel(NamedTuple):
    """Arguments: each loop's length; each load's and store's address and strides; error numbers."""

    depth: int
    lanes: int  # with more than one, the innermost loop's elements must be adjacent in memory
    loads: tuple[Load, ...]
    body: tuple[Compute, ...]
    stores: tuple[Store, ...]
    checks: tuple[int, ...]  # values that must be false everywhere
    overwrites: bool  # does any store land on what is loaded?

    def __call__(self, function: Function) -> None:
        _Writer(self, function).write()


class _Writer:
    def __init__(self, kernel: LoopKernel, function: Function) -> None:
        self.kernel, self.function, self.lanes = kernel, function, kernel.lanes
        self.lengths = function.words(kernel.depth)
        self.operands = [
            Operand(function.address(), function.words(kernel.depth))
            for _ in kernel.loads + kernel.stores
        ]
        self.errors = function.words(len(kernel.checks))
        self.splats: dict[int, Value] = {}
        self.along_rows = [k for k, s in enumerate(kernel.stores) if s.reduced and s.reduced[-1]]

    def write(self) -> None:
        addresses = [operand.address for operand in self.operands]
        self._load_splats("never", addresses)
        self._nest([], addresses)

    def _load_splats(self, varies: str, addresses: list[Value]) -> None:
        for k, load in enumerate(self.kernel.loads):
            if load.varies == varies:
                self.splats[k] = addresses[k].load(load.dtype).splat(self.lanes)

    def _nest(self, counters: list[Value], addresses: list[Value]) -> None:
        axis = len(counters)
        if axis >= self.kernel.depth - 1:
            self._row(counters, addresses)
            return

        def body(i: Value) -> None:
            moved = [at + i * x.strides[axis] for at, x in zip(addresses, self.operands)]
            self._nest([*counters, i], moved)

        self.function.loop(self.lengths[axis], 1, body)

    def _row(self, counters: list[Value], addresses: list[Value]) -> None:
        kernel, lanes = self.kernel, self.lanes
        self._load_splats("by row", addresses)
        if kernel.depth == 0:
            self._elements(counters, addresses, None, [])
            return
        sizes = [x.dtype.itemsize for x in kernel.loads + kernel.stores]

        def body(j: Value, *totals: Value) -> list[Value]:
            if lanes == 1:
                moved = [at + j * x.strides[-1] for at, x in zip(addresses, self.operands)]
                return self._elements(counters, moved, None, totals)
            start = j.at_most(self.lengths[-1] - lanes)
            fresh = self.function.lane_numbers(I32, lanes) >= (j - start).to(I32).splat(lanes)
            moved = [at + start * size for at, size in zip(addresses, sizes)]
            return self._elements(counters, moved, fresh, totals)

        # A long float32 sum would drift, so it is kept in float64.
        stores = [kernel.stores[k] for k in self.along_rows]
        wide = [F64 if (s.reduction, s.dtype) == (ops.total, F32) else s.dtype for s in stores]
        start = [self._identity(s, Type(dtype, lanes)) for s, dtype in zip(stores, wide)]
        totals = self.function.loop(self.lengths[-1], lanes, body, start)
        for k, store, total in zip(self.along_rows, stores, totals):
            address = addresses[len(kernel.loads) + k]
            self._store(store, address, total.fold(_combine(store)).to(store.dtype), counters, None)

    def _elements(
        self,
        counters: list[Value],
        addresses: list[Value],
        fresh: Value | None,
        totals: Sequence[Value],
    ) -> list[Value]:
        """One vector's work: load, compute, store. Returns the row's running totals."""
        kernel = self.kernel
        values = [
            address.load(load.dtype, self.lanes) if load.varies == "by element" else self.splats[k]
            for k, (load, address) in enumerate(zip(kernel.loads, addresses))
        ]
        for op, operands, dtypes, exponent in kernel.body:
            formula = FORMULAS[op] if exponent is None else POWERS[exponent]
            values.append(formula(*(values[k].to(dtype) for k, dtype in zip(operands, dtypes))))
        for k, error in zip(kernel.checks, self.errors):
            self.function.return_if(values[k].any(), error)

        running, updated = iter(totals), []
        for k, (store, address) in enumerate(zip(kernel.stores, addresses[len(kernel.loads) :])):
            if k in self.along_rows:
                total = next(running)
                new = _combine(store)(total, values[store.value].to(total.dtype))
                updated.append(new if fresh is None else fresh.select(new, total))
            else:
                self._store(store, address, values[store.value].to(store.dtype), counters, fresh)
        return updated

    def _store(
        self, store: Store, address: Value, value: Value, counters: list[Value], fresh: Value | None
    ) -> None:
        """Write a value or, in a reduction across rows, combine it with those of earlier rows."""
        across = [i for i, is_reduced in zip(counters, store.reduced) if is_reduced]
        if across or (self.kernel.overwrites and fresh is not None):
            old = address.load(store.dtype, value.lanes)
            if across:
                is_first = sum(across[1:], across[0]) == 0
                value = is_first.select(value, _combine(store)(old, value))
            if fresh is not None:
                value = fresh.select(value, old)
        address.store(value)

    def _identity(self, store: Store, type: Type) -> Value:
        if store.reduction is ops.total:
            return self.function.constant(0, type)
        is_float = type.dtype.kind == "f"
        lowest = -math.inf if is_float else np.iinfo(type.dtype).min
        highest = math.inf if is_float else np.iinfo(type.dtype).max
        return self.function.constant(lowest if store.reduction is ops.amax else highest, type)


def _combine(store: Store) -> Callable[[Value, Value], Value]:
    assert store.reduction is not None
    return REDUCTIONS[store.reduction]
