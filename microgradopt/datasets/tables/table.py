"""A table as people save it: named columns of text, and how its numbers are written."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ...engine.ops import Array
from .cells import TEXT, Grid, read_grid, too_many_cells
from .layout import Top, loosely
from .spelling import Notation, Numbers, fold, marks_shown, numeral, tidy

SAMPLE_ROWS, SAMPLE_CELLS = 1000, 20_000  # enough to tell the layout and the decimal mark
SPELLINGS: list[Callable[[str], str]] = [tidy, fold, loosely]  # from the strictest


@dataclass
class Table:
    names: list[str]  # "column 1" and so on where the file gives none
    columns: list[Array]  # the cells as text
    rows: Array  # each row's number in the file, as a spreadsheet would show it
    has_header: bool
    notation: Notation
    places: list[int]  # each column's position in the file, where empty columns count too
    width: int  # the number of columns in the file
    missing: list[str]  # the user's own words for a blank, which have been blanked
    notes: list[str]  # what was skipped or assumed

    def __len__(self) -> int:
        return len(self.rows)

    def on_rows(self, kept: Array) -> "Table":
        """The rows where `kept` is true."""
        if kept.all():
            return self
        return replace(self, columns=[cells[kept] for cells in self.columns], rows=self.rows[kept])

    @cached_property
    def _positions(self) -> dict[tuple[Callable[[str], str], str], list[int]]:
        positions: dict[tuple[Callable[[str], str], str], list[int]] = {}
        for spelling, (i, name) in product(SPELLINGS, enumerate(self.names)):
            positions.setdefault((spelling, spelling(name)), []).append(i)
        return positions

    def named(self, name: str) -> int | None:
        """The position of the column of this name, however it is spelled."""
        for spelling in SPELLINGS:
            found = self._positions.get((spelling, spelling(name)), [])
            if len(found) > 1:
                alike = listed(self.names[i] for i in found)
                raise ValueError(f"{name!r} could be any of the columns {alike}: spell it exactly")
            if found:
                return found[0]
        return None

    def find(self, column: str | int) -> int:
        """The position of a column given by name, or by number: 1 is the first and -1 the last."""
        found = self.named(column) if isinstance(column, str) else None
        if found is not None:
            return found
        count = len(self.names)
        if str(column).removeprefix("-").isdecimal() and 1 <= abs(number := int(column)) <= count:
            return number - 1 if number > 0 else count + number
        choices = (
            f"give {listed(self.names, 12)} or"
            if self.has_header
            else "no header was found (--header says that there is one), so give"
        )
        raise ValueError(f"there is no column {column!r}: {choices} a number from 1 to {count}")

    def at_place(self, place: int) -> Array:
        """The cells of a column by its position in the file, where empty columns count too."""
        if place in self.places:
            return self.columns[self.places.index(place)]
        return np.full(len(self), "", TEXT)

    def numbers(self, column: int) -> Numbers:
        return self.notation.read(self.columns[column])

    def cite(self, column: int, row: int) -> str:
        """A cell and its place, for a message."""
        cell = listed([self.columns[column][row]])
        return f"row {self.rows[row]} has {cell} in the column {self.names[column]!r}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """Some names or cells in a line of bounded length."""
    shown = [repr(name if len(name) <= 40 else name[:39] + "…") for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    missing: Collection[str] = (),
    known_names: Collection[str] = (),
    known_cells: Collection[str] = (),
) -> Table:
    """Read a delimited text file. What is left as None is worked out from the file.

    skip: rows to leave out at the top.
    missing: more texts that stand for a blank cell.
    known_names, known_cells: columns and categories that are expected, which tell a header
        from data.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark is '.' or ',', not {decimal!r}")
    grid = read_grid(path, encoding, separator, skip)
    rows = np.flatnonzero(sum(cells != "" for cells in grid.columns))
    if not len(rows):
        raise ValueError("the table is empty")
    notes = []

    # A line with no separator below a wider table is a source, a remark or a code fence.
    is_split, last = grid.lengths[rows] > 1, grid.columns[0][rows[-1]]
    if np.median(grid.lengths[rows]) > 2 and not (is_split[-1] or numeral(last)):
        end = int(np.flatnonzero(is_split)[-1]) + 1
        notes.append(f"skipped {counted(len(rows) - end, 'line')} of text below the table")
        rows = rows[:end]

    sample = rows[: np.clip(SAMPLE_CELLS // len(grid.columns), 30, SAMPLE_ROWS)]
    top = [list(row) for row in zip(*(cells[sample].tolist() for cells in grid.columns))]
    layout = Top(top, known_names, known_cells).layout(header)
    if skipped := [i for i in range(layout.start) if i != layout.header]:
        first = listed([next(filter(None, top[skipped[0]]))])
        notes.append(f"skipped {counted(len(skipped), 'row')} above the data, from {first}")
    header_row = None if layout.header is None else int(rows[layout.header])
    is_one_name = header_row is not None and grid.lengths[header_row] == 1
    if is_one_name and separator is None and _are_halves(grid, rows[layout.start :]):
        return read_table(
            path, encoding=encoding, separator=";", decimal=decimal, header=header, skip=skip,
            missing=missing, known_names=known_names, known_cells=known_cells,
        )  # fmt: skip
    rows = rows[layout.start :]
    if not len(rows):
        raise ValueError("the table has a header but no rows")

    width = _width(grid, rows, header_row)
    columns = [cells[rows] for cells in grid.columns[:width]]
    given = [""] * width if layout.header is None else list(map(tidy, top[layout.header][:width]))
    places = [c for c in range(width) if given[c] or (columns[c] != "").any()]
    if len(short := rows[grid.lengths[rows] <= places[-1]]):
        some = counted(len(short), "short row")
        notes.append(f"took the cells missing from {some} as blank, first in row {short[0] + 1}")
    if places[-1] >= len(places):
        notes.append("left out the empty columns, which column numbers do not count")
    columns = [columns[c] for c in places]
    for cells in columns:
        for text in missing:
            cells[np.strings.replace(cells, ",", ".") == text.strip().replace(",", ".")] = ""

    notation = _notation(columns, grid.separator, decimal)
    names = _unique([given[c] or f"column {i + 1}" for i, c in enumerate(places)])
    has_header = header_row is not None
    return Table(names, columns, rows + 1, has_header, notation, places, width, [*missing], notes)


def _are_halves(grid: Grid, rows: Array) -> bool:
    """Are these cells one column of numbers such as 1,5, which were cut at the decimal comma?"""
    if grid.separator != "," or grid.lengths[rows].max(initial=0) != 2:
        return False
    return bool(np.strings.isdecimal(grid.columns[1][rows[grid.lengths[rows] == 2]]).all())


def _width(grid: Grid, rows: Array, header_row: int | None) -> int:
    """How many cells a row has: as many as the header, or as most rows. None may have more."""
    usual = np.bincount(grid.lengths[rows]).argmax()
    width = int(usual if header_row is None else grid.lengths[header_row])
    for cells in grid.columns[width:]:
        if len(beyond := rows[cells[rows] != ""]):
            raise ValueError(too_many_cells(beyond[0] + 1, grid.separator))
    return width


def _notation(columns: list[Array], separator: str, decimal: str | None) -> Notation:
    """The decimal mark that the cells prove, or else the one that goes with the separator."""
    if decimal:
        return Notation(decimal, is_proven=True, is_forced=True, separator=separator)
    step = len(columns[0]) * len(columns) // SAMPLE_CELLS + 1
    shown = marks_shown(cell for cells in columns for cell in cells[::step].tolist())
    if len(shown) == 1:
        return Notation(shown.pop(), is_proven=True, separator=separator)
    return Notation("," if separator == ";" else ".", separator=separator)


def _unique(names: list[str]) -> list[str]:
    """A repeated name becomes 'x (2)', 'x (3)' and so on."""
    taken, seen, unique = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique
