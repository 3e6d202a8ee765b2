"""Which rows each step sees."""

import numpy as np


class Batches:
    """An epoch's batches: the rows reshuffled and cut up, or drawn uniformly with replacement."""

    def __init__(self, rows: int, size: int | None, replacement: bool, seed: int | None) -> None:
        self.is_full = size is None or (size >= rows and not replacement)
        size = rows if size is None or self.is_full else size
        whole, rest = divmod(rows, size)
        if replacement and rest:
            whole, rest = whole + 1, 0
        self.sizes = np.array([size] * whole + [rest] * (rest > 0))
        self.shares = self.sizes / self.sizes.sum()
        self._rows, self._replacement = rows, replacement
        self._generator, self._drawn = np.random.PCG64(seed), 0

    def __len__(self) -> int:
        return len(self.sizes)

    def epoch(self, steps_taken: int) -> list[np.ndarray | None]:
        """The row numbers of each batch of the next epoch. None stands for all the rows."""
        if self.is_full:
            return [None]
        rows, size = self.draw(steps_taken, 1), int(self.sizes[0])
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def draw(self, steps_taken: int, epochs: int) -> np.ndarray:
        """The row numbers of the next epochs, end to end.

        They depend only on the seed and the steps taken, so a run that is stopped and taken up
        again sees the same batches as one that never stopped.
        """
        size = int(self.sizes[0])
        self._generator.advance(steps_taken * size - self._drawn)
        bits = self._generator.random_raw((epochs, len(self) * size))
        self._drawn = steps_taken * size + bits.size
        if self._replacement:
            return (bits % np.uint64(self._rows)).ravel().view(np.int64)
        # Sorting random keys shuffles. Each carries its row number in its low bits, since a plain
        # sort is much quicker than an argsort.
        low_bits = np.uint64(2 ** self._rows.bit_length() - 1)
        keys = (bits[:, : self._rows] & ~low_bits) | np.arange(self._rows, dtype=np.uint64)
        keys.sort()
        return (keys & low_bits).ravel().view(np.int64)
