"""A table as people save it: named columns of text, and how its numbers are written."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...files import FilePath
from .cells import SPREADSHEETS, Grid, check_size, read_sheet, read_text
from .layout import Top, loosely
from .spelling import Notation, Numbers, meaning_of, numeral, tidy

SAMPLE_ROWS, SAMPLE_CELLS = 1000, 20_000  # enough to tell the layout


@dataclass
class Table:
    names: list[str]  # "column 1" and so on where the file gives none
    columns: list[np.ndarray]  # the cells as text, or as floats if they never were text
    rows: np.ndarray  # each row's number in the file, as a spreadsheet would show it
    has_header: bool
    notation: Notation
    in_file: list[np.ndarray] = field(default_factory=list)  # the columns, with the empty ones
    missing: list[str] = field(default_factory=list)  # the user's own words for a blank
    notes: list[str] = field(default_factory=list)  # what was skipped or assumed

    def __len__(self) -> int:
        return len(self.rows)

    def on_rows(self, kept: np.ndarray) -> "Table":
        columns = self.columns if kept.all() else [cells[kept] for cells in self.columns]
        return replace(self, columns=columns, rows=self.rows[kept])

    def named(self, name: str) -> int | None:
        """The position of the column of this name, however it is spelled."""
        if name in self.names:
            return self.names.index(name)
        for spelling in (str.casefold, loosely):  # the stricter first
            found = [own for own in self.names if spelling(own) == spelling(name)]
            if len(found) > 1:
                raise ValueError(f"{name!r} could be any of {listed(found)}: spell it exactly")
            if found:
                return self.names.index(found[0])
        return None

    def find(self, column: str | int) -> int:
        """The position of a column given by name, or by number: 1 is the first and -1 the last."""
        if isinstance(column, str) and (found := self.named(column)) is not None:
            return found
        count = len(self.names)
        if str(column).removeprefix("-").isdecimal() and 1 <= abs(number := int(column)) <= count:
            return number - 1 if number > 0 else count + number
        names = listed(self.names, 12) if self.has_header else "--header if it has names,"
        raise ValueError(f"there is no column {column!r}: give {names} or a number, 1 to {count}")

    def numbers(self, column: int) -> Numbers:
        return self.notation.read(self.columns[column])

    def cite(self, column: int, row: int) -> str:
        """A cell and its place, for a message."""
        cell = listed([str(self.columns[column][row])])
        return f"row {self.rows[row]} has {cell} in the column {self.names[column]!r}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """Some names or cells in a line of bounded length."""
    shown = [repr(name if len(name) <= 40 else name[:39] + "…") for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def read_table(
    path: FilePath,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    sheet: str | None = None,
    missing: Collection[str] = (),
    known_names: Collection[str] = (),
    known_cells: Collection[str] = (),
) -> Table:
    """Read a delimited text file or a spreadsheet. What is left as None is worked out.

    skip: rows to leave out at the top.
    missing: more texts or numbers that stand for a blank cell.
    known_names, known_cells: the columns and categories to expect, which tell a header from data.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark is '.' or ',', not {decimal!r}")
    path, notes = Path(path), list[str]()
    check_size(size=path.stat().st_size)
    if path.suffix.lower() in SPREADSHEETS:
        grid = read_sheet(path, sheet, skip, notes)
    else:
        grid = read_text(path, encoding, separator, skip, known_names, notes)
    filled = np.flatnonzero((grid.cells != "").any(1))
    if not len(filled):
        raise ValueError("the table is empty")

    top = grid.cells[filled[: np.clip(SAMPLE_CELLS // grid.cells.shape[1], 30, SAMPLE_ROWS)]]
    names_at, start = Top(top.tolist(), known_names, known_cells).layout(header)
    if skipped := [i for i in range(start) if i != names_at]:
        first = listed([next(filter(None, top[skipped[0]]))])
        notes.append(f"skipped {counted(len(skipped), 'row')} above the data, from {first}")
    rows = _data_rows(grid, filled[:start], filled[start:], notes)

    # A row has as many cells as the header, or else as most rows.
    usual = np.bincount(grid.lengths[rows]).argmax()
    width = usual if names_at is None else grid.lengths[filled[names_at]]
    is_data = np.isin(np.arange(len(grid.cells)), rows)
    if len(too_long := np.flatnonzero(is_data & (grid.cells[:, width:] != "").any(1))):
        raise ValueError(
            f"row {too_long[0] + 1} has more cells than the table has columns: put quotes around a "
            f"cell that holds {grid.separator!r}, or name the right separator with --separator"
        )
    in_file = [cells[is_data] for cells in grid.cells.T[:width]]
    given = [""] * width if names_at is None else list(map(tidy, top[names_at]))
    places = [c for c in range(width) if given[c] or (in_file[c] != "").any()]
    if len(short := rows[grid.lengths[rows] <= places[-1]]):
        some = counted(len(short), "short row")
        notes.append(f"took the cells missing from {some} as blank, first in row {short[0] + 1}")
    if places[-1] >= len(places):
        notes.append("left out the empty columns, which column numbers do not count")

    columns = [in_file[c] for c in places]
    if missing:
        _blank_out(missing, columns, Notation.of(columns, grid.separator, decimal))
    notation = Notation.of(columns, grid.separator, decimal)
    names = _unique([given[c] or f"column {i + 1}" for i, c in enumerate(places)])
    return Table(names, columns, rows + 1, any(given), notation, in_file, [*missing], notes)


def _data_rows(grid: Grid, heading: np.ndarray, rows: np.ndarray, notes: list[str]) -> np.ndarray:
    """These rows, less any text below the table and any repeat of the heading above them."""
    if not len(rows):
        raise ValueError("the table has a header but no rows")
    # A line with no separator below a wider table is a source, a remark or a code fence.
    is_split = grid.lengths[rows] > 1
    if np.median(grid.lengths[rows]) > 2 and not (is_split[-1] or numeral(grid.cells[rows[-1], 0])):
        end = int(np.flatnonzero(is_split)[-1]) + 1
        notes.append(f"skipped {counted(len(rows) - end, 'line')} of text below the table")
        rows = rows[:end]
    first = heading[-1] + 1 if len(heading) else 0
    last = max(rows[-1], *np.flatnonzero(grid.lengths > 1)[-1:], 0)
    if len(empty := np.setdiff1d(np.arange(first, last + 1), rows, assume_unique=True)):
        notes.append(f"skipped {counted(len(empty), 'empty row')}, first row {empty[0] + 1}")

    # Files that were joined, or printed in pages, have their heading again further down.
    column, repeats = (grid.cells[rows[:100]] != "").sum(0).argmax(), []  # the fullest one
    leading = [cell.lower().strip('\ufeff"') for cell in grid.cells[:, column].tolist()]
    for row in (row for row in grid.cells[heading].tolist() if not all(map(numeral, row))):
        names, lowered = list(map(loosely, row)), {name.lower() for name in row}
        for i in rows[np.array([cell in lowered for cell in leading])[rows]]:
            if (again := [loosely(cell).strip('"') for cell in grid.cells[i]]) == names:
                repeats.append(i)
            elif sorted(again) == sorted(names):
                raise ValueError(f"row {i + 1} is the header in another order: keep to one order")
    if repeats:
        notes.append(f"skipped a repeated header in {counted(len(repeats), 'row')}")
    return rows[~np.isin(rows, repeats)]


def _blank_out(missing: Collection[str], columns: list[np.ndarray], notation: Notation) -> None:
    """Empty the cells that mean one of these: -200 is -200.0 and -200,0 too, and N.D. is n.d."""
    meanings = {meaning_of(text, notation.mark) for text in missing}
    for cells in columns:
        values = notation.read(cells).values
        texts = {*cells[np.isnan(values)].tolist(), *missing}
        words = {text for text in texts if meaning_of(text, notation.mark) in meanings}
        cells[[x in meanings or t in words for x, t in zip(values.tolist(), cells.tolist())]] = ""


def _unique(names: list[str]) -> list[str]:
    """A repeated name becomes 'x (2)', 'x (3)' and so on."""
    unique, taken, counts = [], set(names), Counter[str]()
    for name in names:
        counts[name] += 1
        while counts[name] > 1 and f"{name} ({counts[name]})" in taken:
            counts[name] += 1
        unique.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique
