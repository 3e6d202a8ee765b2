"""The kernels for matrices: a product and a transposition.

Both work on tiles. A tile that would cross an edge is moved back, and repeats some work.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .ir import DType, Function, Type, Value

PANEL_DEPTH = 256  # rows of B that are packed at a time: few enough to stay in the first cache


class MatmulKernel(NamedTuple):
    """C = max(AB + D, floor), with a tile of C held in registers while the sum over k runs.

    D may be a bias, zeros, or C itself; the floor is 0 for a relu, and otherwise −∞.
    Arguments: the size of the stack, M, K, N; for each of A, B, C and D, its address and three
    strides; the floor's address. The elements of a row of B, C or D are adjacent.
    """

    dtype: DType
    lanes: int
    rows: int  # the tile's height
    vectors: int  # and its width
    panel: int  # so many rows of B are taken at a time; 0 for all

    def cycles(self, height: int, depth: int, width: int) -> float:
        """Eight running sums keep two multipliers busy, when each takes four cycles to answer."""
        tiles = math.ceil(height / self.rows) * math.ceil(width / (self.lanes * self.vectors))
        loads, products = self.rows + self.vectors, self.rows * self.vectors
        return tiles * (depth * max(4.1, loads / 2, products / 2) + 2 * products + 8)

    def __call__(self, function: Function) -> None:
        stack, height, depth, width = function.words(4)
        matrices = [_Matrix(function.address(), *function.words(3)) for _ in "ABCD"]
        floor = function.address().load(self.dtype).splat(self.lanes)
        size, span = self.dtype.itemsize, self.lanes * self.vectors
        packs = self.panel == PANEL_DEPTH
        pack = function.stack_memory(depth.like(PANEL_DEPTH * span * size)) if packs else None

        def product(n: Value) -> None:
            a, b, c, d = (x._replace(start=x.start + n * x.next) for x in matrices)

            def panel(j: Value, k: Value) -> None:
                """These columns of B, from row k on, stay in the cache while all of A goes by."""
                starts = [
                    (j + v * self.lanes).at_most(width - self.lanes) for v in range(self.vectors)
                ]
                columns = [start * size for start in starts]
                steps, right, down = depth, [b.row(k) + column for column in columns], b.down
                addend, limit = d, floor
                if self.panel:  # later parts of the sum are added to C; only the last has a floor
                    steps = (depth - k).at_most(self.panel)
                    addend = _Matrix(*((k == 0).select(x, y) for x, y in zip(d, c)))
                    limit = (k + steps == depth).select(floor, -math.inf)
                if pack:
                    right, down = self._packed(pack, right, down, steps)

                def tile(i: Value) -> None:
                    rows = [(i + r).at_most(height - 1) for r in range(self.rows)]
                    left = [a.row(row) + k * a.across for row in rows]
                    sums = self._sums(left, a.across, right, down, steps)
                    places = [(row, column) for row in rows for column in columns]
                    # Vectors may overlap and D may be C, so all are read before any is written.
                    terms = [self._load(addend.row(row) + column) for row, column in places]
                    totals = [(x + term).at_least(limit) for x, term in zip(sums, terms)]
                    for (row, column), total in zip(places, totals):
                        (c.row(row) + column).store(total)

                function.loop(height, self.rows, tile)

            def panels(k: Value) -> None:
                function.loop(width, span, lambda j: panel(j, k))

            if self.panel:
                function.loop(depth, self.panel, panels)
            else:
                panels(depth.like(0))

        function.loop(stack, 1, product)

    def _load(self, address: Value) -> Value:
        return address.load(self.dtype, self.lanes)

    def _sums(
        self, left: list[Value], across: Value, right: list[Value], down: Value, steps: Value
    ) -> Sequence[Value]:
        """Σₖ left[k]·right[k], for each of these rows of A and vectors of B."""

        def add_products(k: Value, *sums: Value) -> list[Value]:
            vectors = [self._load(column + k * down) for column in right]
            numbers = ((row + k * across).load(self.dtype).splat(self.lanes) for row in left)
            pairs = ((x, y) for x in numbers for y in vectors)
            return [x.times_plus(y, total) for (x, y), total in zip(pairs, sums)]

        zero = steps.function.constant(0, Type(self.dtype, self.lanes))
        return steps.function.loop(steps, 1, add_products, [zero] * (self.rows * self.vectors))

    def _packed(
        self, pack: Value, columns: list[Value], down: Value, steps: Value
    ) -> tuple[list[Value], Value]:
        """Rows that lie far apart compete for a few places in the cache; adjacent ones do not."""
        size = self.lanes * self.dtype.itemsize
        copies, stride = [pack + v * size for v in range(self.vectors)], size * self.vectors

        def copy_row(k: Value) -> None:
            for column, copy in zip(columns, copies):
                (copy + k * stride).store(self._load(column + k * down))

        steps.function.loop(steps, 1, copy_row)
        return copies, down.like(stride)


class _Matrix(NamedTuple):
    start: Value
    next: Value  # the strides: to the next matrix of the stack, the next row and the next column
    down: Value
    across: Value

    def row(self, i: Value) -> Value:
        return self.start + i * self.down


class TransposeKernel(NamedTuple):
    """Arguments: the source's height and width; the address and row stride of source and target."""

    dtype: DType
    side: int

    def __call__(self, function: Function) -> None:
        height, width = function.words(2)
        source, source_down = function.address(), function.word()
        target, target_down = function.address(), function.word()
        side, size = self.side, self.dtype.itemsize

        def tile(i: Value, j: Value) -> None:
            i, j = i.at_most(height - side), j.at_most(width - side)
            corner = source + i * source_down + j * size
            rows = [(corner + r * source_down).load(self.dtype, side) for r in range(side)]
            # Riffle each row of the top half with one of the bottom, log₂(side) times over.
            riffle = [k // 2 + k % 2 * side for k in range(2 * side)]
            for _ in range(side.bit_length() - 1):
                pairs = zip(rows, rows[side // 2 :])
                rows = [
                    x.shuffle(y, half) for x, y in pairs for half in (riffle[:side], riffle[side:])
                ]
            corner = target + j * target_down + i * size
            for r, row in enumerate(rows):
                (corner + r * target_down).store(row)

        function.loop(height, side, lambda i: function.loop(width, side, lambda j: tile(i, j)))
