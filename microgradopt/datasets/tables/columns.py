"""The two kinds of column that a network can use, and how each becomes numbers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...engine.ops import Array
from .spelling import BLANKS, Numbers, distinct, fold, numeral, tidy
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

    @classmethod
    def learn(cls, name: str, values: Array, unit: str, words_are_blank: bool) -> "Numeric":
        known = values[~np.isnan(values)]
        size = 2.0 ** (math.frexp(np.abs(known).max())[1] - 1)  # so that no square overflows
        known = known / size
        mean, scale, fill = (float(f(known)) * size for f in (np.mean, np.std, np.median))
        return cls(name, mean, scale or 1.0, fill, unit, words_are_blank)

    def encode(self, values: Array) -> Array:
        filled = np.where(np.isnan(values), self.fill, values)
        return filled / self.scale - self.mean / self.scale

    def decode(self, scaled: Array) -> Array:
        return self.mean + self.scale * scaled


@dataclass(frozen=True)
class Categorical:
    """A cell becomes its category's position, or UNSEEN. The category '' is the blank."""

    name: str
    categories: Sequence[str]  # each in its most common spelling
    shares: Sequence[float]  # of the training rows

    def encode(self, cells: Array, mark: str) -> Array:
        meaning = partial(meaning_of, mark=mark)
        by_spelling = {category: i for i, category in enumerate(self.categories)}
        by_meaning = {meaning_of(text, "."): i for text, i in reversed(by_spelling.items())}
        texts, codes = distinct(cells)
        found = [by_spelling.get(tidy(t), by_meaning.get(meaning(t), UNSEEN)) for t in texts]
        return np.array(found)[codes]


def meaning_of(text: str, mark: str) -> str | float:
    """What spellings of one category have in common: 1 is 1.0, Yes is yes, and NA is ''."""
    found = numeral(text)
    if found and not found.unit and abs(value := found.readings.get(mark, math.inf)) < 2**53:
        return value
    folded = fold(text)
    return "" if folded in BLANKS else folded


def categories_of(cells: Array, mark: str) -> Counter[str]:
    """How often each category occurs, under its most common spelling."""
    spellings: dict[str | float, Counter[str]] = {}
    for text, count in Counter(cells.tolist()).items():
        meaning = meaning_of(text, mark)
        if isinstance(meaning, float) and "," in text:
            text = np.format_float_positional(meaning, trim="-")
        spellings.setdefault(meaning, Counter())[tidy(text) if meaning != "" else ""] += count
    # In codes such as AA, Aa and aa the letter case is the point, and no slip of the hand.
    words = [ways for meaning, ways in spellings.items() if isinstance(meaning, str)]
    slips = sum(ways.total() - max(ways.values()) for ways in words)
    keeps_case = 5 * slips > len(cells) and all(len(t) <= 2 for ways in words for t in ways)
    categories: Counter[str] = Counter()
    for meaning, ways in spellings.items():
        if keeps_case and isinstance(meaning, str):
            categories += ways
        else:
            categories[ways.most_common(1)[0][0]] = ways.total()
    return categories


def checked(table: Table, column: int, numbers: Numbers, cure: str | None) -> Array:
    """The values of a column of numbers. A word among them is an error if there is a `cure`."""
    if cure and numbers.is_word.any():
        kind = f"numbers in {numbers.unit}" if numbers.unit else "numbers"
        cell = table.cite(column, int(np.argmax(numbers.is_word)))
        raise ValueError(f"{cell}, which holds {kind}: correct it, or {cure}")
    if numbers.in_doubt is not None:
        raise ValueError(
            f"{table.cite(column, numbers.in_doubt)}, where the mark may be a decimal one or "
            "part thousands: name the decimal mark with --decimal . or --decimal ,"
        )
    return numbers.values
