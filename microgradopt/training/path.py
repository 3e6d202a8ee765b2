"""The points that a run went through, kept within a fixed amount of memory."""

from typing import Generic, TypeVar

MOST_NUMBERS = 2**22  # in the points of one path: 32 MiB

Item = TypeVar("Item")


class Thinned(Generic[Item]):
    """Keeps every item until it is full, then every second one, every fourth... and the latest.

    >>> path = Thinned(size=1, most=4)
    >>> for step in range(11):
    ...     path.add(step)
    >>> path.items
    [0, 4, 8, 10]
    """

    def __init__(self, size: int, most: int = MOST_NUMBERS) -> None:
        """Each item holds `size` numbers, and all together may hold about `most`."""
        self.items: list[Item] = []
        self._room, self._stride, self._count = max(most // size // 2, 1) * 2, 1, 0

    def add(self, item: Item) -> None:
        if self._count and (self._count - 1) % self._stride:
            self.items.pop()  # it was kept only for being the latest
        if len(self.items) == self._room:
            self.items, self._stride = self.items[::2], self._stride * 2
        self.items.append(item)
        self._count += 1
