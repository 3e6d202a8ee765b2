"""The two kinds of column that a network can use, and how each becomes numbers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .spelling import Numbers, distinct, meaning_of, tidy
from .table import Table

UNSEEN = -1


@dataclass(frozen=True)
class Numeric:
    """x becomes (x − mean)/scale. A blank counts as `fill`, the median."""

    name: str
    mean: float
    scale: float
    fill: float
    unit: str = ""
    words_are_blank: bool = False
    low: float | None = None  # the range of the training rows, which older files lack
    high: float | None = None
    kind: str = "numeric"

    @classmethod
    def learn(cls, name: str, values: np.ndarray, unit: str = "", lenient: bool = False) -> Self:
        known = values[~np.isnan(values)]
        low, high = float(known.min()), float(known.max())
        size = 2.0 ** (math.frexp(max(-low, high))[1] - 1)  # so that no square overflows
        mean, scale, fill = (float(f(known / size)) * size for f in (np.mean, np.std, np.median))
        return cls(name, mean, scale or 1.0, fill, unit, lenient, low, high)

    def are_far(self, values: np.ndarray) -> np.ndarray:
        """Outside the training range by half of its width, or several times too small."""
        low = self.mean - 3 * self.scale if self.low is None else self.low
        high = self.mean + 3 * self.scale if self.high is None else self.high
        margin = high / 2 - low / 2
        floor = max(low - margin, low / 5) if low > margin / 50 else low - margin
        return (values < floor) | (values > high + margin)

    def encode(self, values: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(values), self.fill, values)
        return np.asarray(filled / self.scale - self.mean / self.scale)

    def decode(self, scaled: np.ndarray) -> np.ndarray:
        return np.asarray(self.mean + self.scale * scaled)


@dataclass(frozen=True)
class Categorical:
    """A cell becomes its category's position, or UNSEEN. The category '' is the blank."""

    name: str
    categories: Sequence[str]  # each in its most common spelling
    shares: Sequence[float]  # of the training rows
    kind: str = "categorical"

    def encode(self, cells: np.ndarray, mark: str) -> np.ndarray:
        by_spelling = {category: i for i, category in enumerate(self.categories)}
        by_meaning = {meaning_of(text, "."): i for text, i in reversed(by_spelling.items())}
        texts, codes = distinct(cells)
        meant = [by_meaning.get(meaning_of(text, mark), UNSEEN) for text in texts]
        return np.take(list(map(by_spelling.get, map(tidy, texts), meant)), codes)


def categories_of(texts: Counter[str], mark: str) -> Counter[str]:
    """How often each category occurs, under its most common spelling."""
    spellings: dict[str | float, Counter[str]] = {}
    for text, count in texts.items():
        meaning = meaning_of(text, mark)
        if isinstance(meaning, float) and "," in text:
            text = np.format_float_positional(meaning, trim="-")
        spellings.setdefault(meaning, Counter())[tidy(text) if meaning != "" else ""] += count
    # In codes such as AA, Aa and aa the letter case is the point, and no slip of the hand.
    words = [ways for meaning, ways in spellings.items() if isinstance(meaning, str)]
    slips = sum(ways.total() - max(ways.values()) for ways in words)
    keeps_case = 5 * slips > texts.total() and all(len(t) <= 2 for ways in words for t in ways)
    categories = Counter[str]()
    for meaning, ways in spellings.items():
        stay_apart = keeps_case and isinstance(meaning, str)
        categories.update(ways if stay_apart else {ways.most_common(1)[0][0]: ways.total()})
    return categories


def checked(table: Table, column: int, numbers: Numbers, cure: str | None) -> Numbers:
    """The numbers, unless they are in doubt. A word among them is an error if it has a `cure`."""
    if cure and numbers.is_word.any():
        kind = f"numbers in {numbers.unit}" if numbers.unit else "numbers"
        cell = table.cite(column, int(np.argmax(numbers.is_word)))
        raise ValueError(f"{cell}, which holds {kind}: correct it, or {cure}")
    if numbers.in_doubt is not None:
        raise ValueError(
            f"{table.cite(column, numbers.in_doubt)}, where the mark may be a decimal one or "
            "part thousands: name the decimal mark with --decimal . or --decimal ,"
        )
    return numbers._replace(words_are_blank=not cure)
