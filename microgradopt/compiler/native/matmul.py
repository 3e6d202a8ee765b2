"""The kernels for matrices: a product, and the transposition that a product may need first.

Both work on tiles. A tile that would cross an edge is moved back, and repeats some work.
"""

import math
from typing import NamedTuple

from .ir import DType, Function, Type, Value


class MatmulKernel(NamedTuple):
    """C = AB, with a tile of C held in registers while the sum over k runs.

    Arguments: the batch size, M, K, N; then the address and three strides of each of A, B and C.
    The elements of a row of B, and of C, are adjacent.
    """

    dtype: DType
    lanes: int
    rows: int  # the tile's height
    vectors: int  # and its width

    @classmethod
    def for_shape(cls, dtype: DType, height: int, width: int, vector_bytes: int) -> "MatmulKernel":
        """Eight running sums keep two multipliers busy, when each takes four cycles to answer.

        A taller tile reads B less often, but its sums must fit the registers: 32 where vectors
        have 512 bits, and perhaps only 16 elsewhere.
        """
        lanes = min(vector_bytes // dtype.itemsize, 2 ** int(math.log2(width)))
        vectors = 1 if width == lanes else 2
        tall = 8 if vectors == 1 or vector_bytes == 64 else 6
        if height == 1 and width >= 8 * lanes:
            return cls(dtype, lanes, 1, 8)
        spare_rows = -height % tall - -height % 4
        return cls(dtype, lanes, 4 if spare_rows > height / 8 else tall, vectors)

    def cycles(self, height: int, depth: int, width: int) -> float:
        tiles = math.ceil(height / self.rows) * math.ceil(width / (self.lanes * self.vectors))
        loads, products = self.rows + self.vectors, self.rows * self.vectors
        return tiles * (depth * max(4, loads / 2, products / 2) + 2 * products)

    def write(self, function: Function) -> None:
        batch, height, depth, width = function.words(4)
        a, a_next, a_down, a_across = function.words(4)
        b, b_next, b_down, _ = function.words(4)
        c, c_next, c_down, _ = function.words(4)
        dtype, lanes = self.dtype, self.lanes

        def tile(n: Value, i: Value, j: Value) -> None:
            rows = [(i + r).at_most(height - 1) for r in range(self.rows)]
            starts = [(j + v * lanes).at_most(width - lanes) for v in range(self.vectors)]
            columns = [start * dtype.itemsize for start in starts]
            a_rows = [a + n * a_next + row * a_down for row in rows]
            b_columns = [b + n * b_next + column for column in columns]

            def add_products(k: Value, *sums: Value) -> list[Value]:
                right = [(column + k * b_down).load(dtype, lanes) for column in b_columns]
                left = ((row + k * a_across).load(dtype).splat(lanes) for row in a_rows)
                pairs = ((x, y) for x in left for y in right)
                return [x.times_plus(y, total) for (x, y), total in zip(pairs, sums)]

            zeros = [function.constant(0, Type(dtype, lanes))] * (self.rows * self.vectors)
            sums = iter(function.loop(depth, 1, add_products, zeros))
            for row in rows:
                c_row = c + n * c_next + row * c_down
                for column in columns:
                    (c_row + column).store(next(sums))

        def panel(n: Value, j: Value) -> None:  # these columns of B stay in the cache
            function.loop(height, self.rows, lambda i: tile(n, i, j))

        def product(n: Value) -> None:
            function.loop(width, lanes * self.vectors, lambda j: panel(n, j))

        function.loop(batch, 1, product)


class TransposeKernel(NamedTuple):
    """Arguments: the source's height and width; the address and row stride of source and target."""

    dtype: DType
    side: int

    def write(self, function: Function) -> None:
        height, width, source, source_down, target, target_down = function.words(6)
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
