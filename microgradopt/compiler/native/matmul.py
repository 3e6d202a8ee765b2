"""The kernels for matrices. A tile that would cross an edge is moved back to end there."""

import math
from typing import NamedTuple

from .ir import DType, Function, Operand, Value

PACKED_DEPTH = 256  # rows of B that are packed at a time: few enough to stay in the first cache
AHEAD = 512  # bytes


class MatmulKernel(NamedTuple):
    """Cᵢⱼ = Σₖ AᵢₖBₖⱼ + Dᵢⱼ, with a tile of C held in registers while the sum over k runs.

    D may be a bias, zeros, or C itself. The elements of a row of B, C or D are adjacent.
    The loops are the stack's, i, j and k. Two more numbers say how many rows of B make a panel,
    and whether a relu follows.
    """

    dtype: DType
    stack: int  # how many axes it has
    lanes: int
    rows: int  # the tile's height
    vectors: int  # and its width
    packs: bool
    streams: bool  # does it ask for B's rows ahead of their use?

    def cycles(self, shape_of_a: tuple[int, ...], width: int) -> float:
        """A cycle makes two loads and two multiplications, but a sum takes four to answer."""
        *stack, height, depth = shape_of_a
        tiles = math.ceil(height / self.rows) * math.ceil(width / (self.lanes * self.vectors))
        tiles *= math.prod(stack)
        loads, products = self.rows + self.vectors, self.rows * self.vectors
        return tiles * (depth * max(loads, products, 8) / 2 + 2 * products + 8)

    def __call__(self, function: Function) -> None:
        *stack, height, width, depth, panel, has_relu = function.words(self.stack + 5)
        matrices = [function.operand(self.stack + 3) for _ in "ABDC"]
        lanes, size = self.lanes, self.dtype.itemsize
        zero = function.constant(0, self.dtype, lanes)
        pack = function.stack_memory(depth.like(PACKED_DEPTH * self.vectors * lanes * size))

        for _, (a, b, d, c) in function.nest(stack, matrices):
            for k in function.range(depth, panel):
                # Later panels are added to C, and only the last is followed by the relu.
                steps = (depth - k).at_most(panel)
                addend = (k == 0).select(d.start, c.start)
                addend_down = (k == 0).select(d.strides[0], c.strides[0])
                floor = ((k + steps == depth) & (has_relu != 0)).select(zero, -math.inf)

                # These columns of the panel stay in the cache while all of A goes by.
                for j in function.range(width, lanes * self.vectors):
                    starts = [(j + v * lanes).at_most(width - lanes) for v in range(self.vectors)]
                    columns = [start * size for start in starts]
                    right = [Operand(b.at(0, 0, k) + x, b.strides[2:]) for x in columns]
                    right = self._packed(pack, right, steps) if self.packs else right

                    for i in function.range(height, self.rows):
                        rows = [(i + r).at_most(height - 1) for r in range(self.rows)]
                        left = [Operand(a.at(row, 0, k), a.strides[2:]) for row in rows]
                        sums = self._sums(left, right, steps)
                        places = [(row, column) for row in rows for column in columns]
                        # Vectors may overlap and D may be C, so all are read before any is written.
                        terms = [self._load(addend + row * addend_down + x) for row, x in places]
                        for (row, x), total, term in zip(places, sums, terms):
                            (c.at(row) + x).store((total + term).at_least(floor))

    def _load(self, address: Value) -> Value:
        return address.load(self.dtype, self.lanes)

    def _sums(self, left: list[Operand], right: list[Operand], steps: Value) -> list[Value]:
        """Σₖ left[k]·right[k], for each of these rows of A and vectors of B."""
        sums = [steps.function.constant(0, self.dtype, self.lanes)] * (len(left) * len(right))
        for k in steps.function.range(steps, carried=sums):
            vectors = [self._load(y.at(k)) for y in right]
            for y in right[::2] if self.streams else []:
                (y.at(k) + AHEAD).prefetch()
            numbers = (x.at(k).load(self.dtype).splat(self.lanes) for x in left)
            pairs = ((x, y) for x in numbers for y in vectors)
            sums[:] = [x.times_plus(y, total) for (x, y), total in zip(pairs, sums)]
        return sums

    def _packed(self, pack: Value, right: list[Operand], steps: Value) -> list[Operand]:
        """Rows that lie far apart compete for a few places in the cache; adjacent ones do not."""
        size = self.lanes * self.dtype.itemsize
        stride = steps.like(size * self.vectors)
        copies = [Operand(pack + v * size, [stride]) for v in range(self.vectors)]
        for _, row in steps.function.nest([steps], right + copies):
            for source, copy in zip(row, row[self.vectors :]):
                copy.start.store(self._load(source.start))
        return copies


class TransposeKernel(NamedTuple):
    """Copies a matrix whose rows are contiguous to one whose columns are, in square tiles."""

    dtype: DType
    side: int

    def __call__(self, function: Function) -> None:
        height, width = function.words(2)
        source, target, side = function.operand(2), function.operand(2), self.side
        riffle = [k // 2 + k % 2 * side for k in range(2 * side)]
        for i in function.range(height, side):
            for j in function.range(width, side):
                top, left = i.at_most(height - side), j.at_most(width - side)
                rows = [source.at(top + r, left).load(self.dtype, side) for r in range(side)]
                # Riffle each row of the top half with one of the bottom, log₂(side) times over.
                for _ in range(side.bit_length() - 1):
                    pairs = zip(rows, rows[side // 2 :])
                    rows = [x.pick(riffle[k : k + side], y) for x, y in pairs for k in (0, side)]
                for r, row in enumerate(rows):
                    target.at(top, left + r).store(row)
