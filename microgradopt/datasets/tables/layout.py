"""Where the table is in a grid of cells: below any title, with or without a header."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from .spelling import NO_NUMBER, fold, numeral

TOP_ROWS = 50  # a header is looked for among these


@lru_cache(2**14)
def loosely(name: str) -> str:
    """What spellings of a column's name have in common.

    >>> loosely("Body mass (g)") == loosely("# body_mass_g")  # np.savetxt marks its header so
    True
    """
    return re.sub(r"[\s_()\[\]]|(?<=[^\W\d])[-.]", "", fold(name).removeprefix("# "))


class Top:
    """The first rows of a grid, none of them empty, and what their columns usually hold."""

    def __init__(self, rows: list[list[str]], names: Iterable[str], cells: Iterable[str]) -> None:
        self.rows = rows
        self.known_names = set(map(loosely, names))
        self.known_cells = set(map(fold, cells))
        lower_half = list(zip(*rows[len(rows) // 2 :][-20:]))
        kinds = [Counter(map(_kind, column)) for column in lower_half]
        self.numeric = [i for i, kind in enumerate(kinds) if kind["number"] > kind["word"]]
        self.width = sum(any(column) for column in lower_half)
        # A header that comes again on each page must not make its names look like categories.
        folded = [list(map(fold, row)) for row in rows]
        wordy = [row for i, row in enumerate(folded[:5]) if self._numbers_less_words(i) < 0]
        counted = folded[:5] + [row for row in folded[5:] if row not in wordy]
        self.counts = [Counter(column) for column in zip(*counted)]

    def layout(self, has_header: bool | None) -> tuple[int | None, int]:
        """Find the header, unless told that there is none, and the first row of data."""
        top = range(min(len(self.rows), TOP_ROWS))
        full = [i for i in top if 2 * self._filled(i) > self.width] or [0]
        numbered = (i for i in full if self._numbers_less_words(i) > 0)
        body = next((i for i in numbered if not self._is_title(i)), full[0])
        if not self.numeric:  # with no numbers to show where data begin, a title is a narrower row
            body = next((i for i in full if self._filled(i) >= self.width), body)
        header = None if has_header is False else self._header(body, full, has_header)
        if header is None:
            titles = [i for i in range(body) if self._is_title(i)]
            return None, max(titles, default=-1) + 1
        below = header + 1
        return header, below + (below < body and self._is_units(below))

    def _header(self, body: int, full: list[int], has_header: bool | None) -> int | None:
        top = range(min(len(self.rows), TOP_ROWS))
        # Best of all is a row with the names that the caller is looking for.
        named = max([*reversed(top[: body + 1]), *top[body + 1 :]], key=self._names_known)
        known = self._names_known(named)
        is_placed = named <= body or self._numbers_less_words(named) < 0
        if known > 1 or (known and is_placed and (named in full or self._filled(named) == 1)):
            return named
        # Then the first row of words above the numbers that has the most different cells.
        wordy = [i for i in full if i < body and self._numbers_less_words(i) < 0]
        if wordy := [i for i in wordy if has_header or not self._has_category(i)]:
            return max(wordy, key=lambda i: len(set(self.rows[i]) - {""}))
        return body if has_header or self._stands_out(body) else None

    def _stands_out(self, i: int) -> bool:
        """Is this row a header, though numbers below it do not show that it is?"""
        row = self.rows[i]
        counting = [str(n) for n in range(len(self.numeric))]
        counts_up = len(counting) > 2 and [row[c] for c in self.numeric] == counting
        if counts_up and not all(self.rows[-1][c].isdecimal() for c in self.numeric):
            return True  # 0, 1, 2, as pandas names columns
        words = {fold(cell) for cell in row if _kind(cell) == "word"}
        if self.known_cells and words <= self.known_cells:
            return False
        alike, unlike = 0, int(counts_up)
        for c, (cell, counts) in enumerate(zip(row, self.counts)):
            if _kind(cell) == "blank":
                continue
            if c in self.numeric:
                alike += _kind(cell) == "number"
                unlike += _kind(cell) == "word"
            elif counts[fold(cell)] > 1:
                alike += 1
            elif 10 * sum(n == 1 for n in counts.values()) <= len(self.rows):
                unlike += 1  # the one odd word in a column of repeated ones
        if len(row) == 1 and sum(bool(numeral(word)) for word in row[0].split()) > 1:
            raise ValueError(
                f"the row {row[0][:40]!r} is one cell: if spaces part the columns, give "
                "--separator space"
            )
        expects_names = any(not numeral(name) for name in self.known_names)
        if 0 < unlike <= alike or not (unlike or alike or expects_names):
            raise ValueError(
                f"cannot tell whether the row {', '.join(row)[:60]!r} holds names or data: "
                "say which with --header or --no-header"
            )
        return unlike >= alike

    def _filled(self, i: int) -> int:
        return sum(map(bool, self.rows[i]))

    def _numbers_less_words(self, i: int) -> int:
        """In the columns that usually hold numbers."""
        kinds = Counter(_kind(self.rows[i][c]) for c in self.numeric)
        return kinds["number"] - kinds["word"]

    def _has_category(self, i: int) -> bool:
        """Does it have a word that repeats down a column of words? Then it is data."""
        words = ((c, cell) for c, cell in enumerate(self.rows[i]) if _kind(cell) == "word")
        return any(c not in self.numeric and self.counts[c][fold(cell)] > 2 for c, cell in words)

    def _names_known(self, i: int) -> int:
        """How many of the known names the row has. A word that repeats down a column is data."""
        cells = [(cell, counts) for cell, counts in zip(self.rows[i], self.counts) if cell]
        known = [(cell, counts) for cell, counts in cells if loosely(cell) in self.known_names]
        if len(known) == len(cells) == len(dict(known)) > 1:
            return len(known)  # only together can names such as 2019 and 2020 be told from data
        return sum(
            not numeral(cell) and 20 * (counts[fold(cell)] - 1) <= len(self.rows)
            for cell, counts in known
        )

    def _is_title(self, i: int) -> bool:
        first = next(c for c, cell in enumerate(self.rows[i]) if cell)
        if first not in self.numeric and any(any(row[:first]) for row in self.rows):
            return False  # a row whose first cells are blank
        widest = self.width - 1 if first in self.numeric else min(self.width // 2, 2)
        cell = self.rows[i][first]
        is_new_word = _kind(cell) == "word" and self.counts[first][fold(cell)] == 1
        return self._filled(i) <= widest and is_new_word

    def _is_units(self, i: int) -> bool:
        """A row such as mm, mm, g: short words over the numbers, and nothing over the rest."""
        cells = {c: cell for c, cell in enumerate(self.rows[i]) if cell.strip("-")}
        if any(_kind(cell) != "word" for cell in cells.values()):
            return False
        if all(cell[0] in "([" for cell in cells.values()):
            return True
        are_short = all(c in self.numeric and len(cell) <= 12 for c, cell in cells.items())
        return are_short and self._filled(i) > 1


def _kind(cell: str) -> str:
    return "blank" if fold(cell) in NO_NUMBER else "number" if numeral(cell) else "word"
