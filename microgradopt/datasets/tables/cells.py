"""From a text file or a spreadsheet to a grid of text cells."""

import csv
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .layout import loosely

TEXT = np.dtypes.StringDType()
MAX_BYTES, MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2 * 10**9, 10**7, 10**4, 2 * 10**8
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SNIFF = """SELECT Delimiter FROM sniff_csv($path, header = false, quote = '"', escape = '"',
    comment = '', all_varchar = true, null_padding = true, parallel = false)"""


class Grid(NamedTuple):
    """Every row of the file, the empty ones too, so that row numbers are a spreadsheet's."""

    cells: np.ndarray  # rows × columns of text, without the spaces around it
    lengths: np.ndarray  # how many cells each row had, before it was padded with blanks
    separator: str


def read_sheet(path: Path, name: str | None, skip: int, notes: list[str]) -> Grid:
    """The values of the named sheet, or else of the first one that is shown."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_path(path)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"there is no sheet {name!r}: choose from {shown}")
        sheet = book.get_sheet_by_name(name or shown[0], load_merged_cells=False)
    except CalamineError as error:
        raise ValueError(f"cannot read the spreadsheet ({error}): save it again") from None
    if name is None and len(shown) > 1:
        notes.append(f"read the sheet {shown[0]!r}: --sheet chooses another of {shown}")
    check_size(sheet.total_height, sheet.total_width)
    values = sheet.to_python(skip_empty_area=False)
    rows = ([str(x).removesuffix(".0" * isinstance(x, float)) for x in row] for row in values)
    return _grid((row if i >= skip else [] for i, row in enumerate(rows)), len(values), ",")


def read_text(
    path: Path,
    encoding: str,
    separator: str | None,
    skip: int,
    names: Iterable[str],
    notes: list[str],
) -> Grid:
    """The cells of a delimited file. With no `separator`, DuckDB finds it."""
    try:
        lines = path.read_text(encoding).removeprefix("\ufeff").replace("\0", "").split("\n")
    except (LookupError, UnicodeError):
        raise ValueError(
            f"the file is not {encoding.upper()} text: save it as CSV UTF-8 or .xlsx, or name its "
            "encoding with --encoding (such as cp1252, gbk, shift_jis or utf-16)"
        ) from None
    lines[:skip] = [""] * len(lines[:skip])
    separator = SEPARATORS.get(separator.lower(), separator) if separator else _sniff(lines, names)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"the separator is one character, tab or space, not {separator!r}")
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    return _grid(_split(lines, separator, notes), len(lines), separator)


def _sniff(lines: list[str], names: Iterable[str]) -> str:
    import duckdb

    top = re.sub(r'"[^"]*"|"', "x", "\n".join(islice(filter(str.strip, lines), 200)))
    if re.fullmatch(r"[^,;\t|\n]*(\n[^,;\t|\n]*(\d,\d+)?)*", top):  # one column of 1,5, or two?
        first, *rest = top.split("\n")
        is_one = loosely(first) in map(loosely, names) or not all("," in line for line in rest)
        return ";" if is_one and "," in top else ","
    # Commas in numbers and names would win a tie: Lee, K;3,5;a has three cells either way.
    top = re.sub(r"(?m)^.*[;\t|].*", lambda line: re.sub(r"(?<=\d),(?=\d)|, ", ".", line[0]), top)
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        path = Path(folder, "sample.csv")
        path.write_text(top[:1_000_000], "utf-8")
        return str(database.execute(_SNIFF, {"path": str(path)}).fetchall()[0][0])


def _split(lines: list[str], separator: str, notes: list[str]) -> Iterator[list[str]]:
    """Each row's cells. A quoted cell may have several lines, but not lines that look like rows."""
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    start, width, long_rows = 0, 0, []
    for number, row in enumerate(reader, 1):
        if reader.line_num > start + 1 or (row and row[-1].endswith("\n")):
            joined = list(filter(str.strip, lines[start : reader.line_num]))
            like_rows = sum(line.count(separator) + 1 == (width or len(row)) for line in joined)
            is_prose = len(joined) < 4 and any(", " in cell for cell in row if "\n" in cell)
            if (like_rows > len(joined) / 2 and not is_prose) or reader.line_num == len(lines):
                raise ValueError(
                    f'a stray quote (") in row {number} makes one row of lines {start + 1} to '
                    f'{reader.line_num}: remove it, or write it twice ("") inside a quoted cell'
                )
            long_rows.append(number)
        start, width = reader.line_num, max(width, len(row))
        yield row
    if long_rows:
        notes.append(f"read a quoted cell of several lines as one, first in row {long_rows[0]}")


def _grid(rows: Iterable[list[str]], count: int, separator: str) -> Grid:
    """A few rows at a time, so that the cells are never all Python strings at once."""
    rows, lengths, pieces = iter(rows), list[int](), [np.array([], TEXT)]
    while some := list(islice(rows, 500)):
        check_size(count, max(map(len, some)))
        lengths += map(len, some)
        pieces.append(np.array(list(map(str.strip, chain.from_iterable(some))), TEXT))
    cells = np.zeros((len(lengths), max(lengths, default=0)), TEXT)
    cells[np.arange(cells.shape[1]) < np.c_[lengths]] = np.concatenate(pieces)
    return Grid(cells, np.array(lengths), separator)


def check_size(rows: int = 0, width: int = 0, size: int = 0) -> None:
    if size > MAX_BYTES or rows > MAX_ROWS + 1 or width > MAX_COLUMNS or rows * width > MAX_CELLS:
        limit = f"2 GB, {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        raise ValueError(f"the table is too large: the limit is {limit}")
