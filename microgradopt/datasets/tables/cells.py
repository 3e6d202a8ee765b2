"""From a file to a grid of text cells. DuckDB finds the separator and splits the rows."""

import codecs
import os
import re
import tempfile
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...engine.ops import Array

TEXT = np.dtypes.StringDType()
MAX_BYTES, MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2 * 10**9, 10**7, 10**4, 2 * 10**8
MAX_LINE = 10**7  # characters
SAMPLE_LINES = 200
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
NOT_TEXT = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".npz", ".zip", ".gz")
LAST_LINE = "end\x1fof\x1ffile"

# The copy's path, the separator and the columns are parameters, so no user's text is ever SQL.
_DIALECT = """header = false, quote = '"', escape = '"', comment = '', parallel = false"""
_SNIFF = f"""SELECT Delimiter, len(Columns), SkipRows
    FROM sniff_csv($path, {_DIALECT}, all_varchar = true, null_padding = $padding)"""
_READ = f"""CREATE TABLE cells AS FROM read_csv($path, {_DIALECT}, auto_detect = false, skip = 0,
    delim = $separator, columns = $columns, null_padding = true, nullstr = '\x1e',
    max_line_size = {4 * MAX_LINE}, buffer_size = {4 * MAX_LINE + 1})"""


class Grid(NamedTuple):
    """Every row of the file, the empty ones too, so that row numbers are a spreadsheet's."""

    columns: list[Array]  # text, without the spaces around it
    lengths: Array  # how many cells each row had, before it was padded with blanks
    separator: str


def read_grid(
    path: str | os.PathLike[str], encoding: str, separator: str | None, skip: int
) -> Grid:
    """The cells of a local file. With no `separator`, DuckDB finds it."""
    if find_spec("duckdb") is None:
        raise ImportError("reading tables needs DuckDB: pip install 'microgradopt[tables]'")
    import duckdb

    if separator is not None:
        separator = SEPARATORS.get(separator.lower(), separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError(f"the separator is one character, tab or space, not {separator!r}")
    with tempfile.TemporaryDirectory() as folder:
        # DuckDB sees only a copy, since it would take the user's file name for a glob or a URL.
        copy = Path(folder, "table.csv")
        lines = _copy_as_utf8(Path(path), copy, encoding, skip, join_spaces=separator == " ")
        with copy.open(encoding="utf-8") as file:
            filled = (line for line in islice(file, lines) if not line.isspace())
            sample = "".join(islice(filled, SAMPLE_LINES))
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            separator = separator or _sniff(database, sample, Path(folder, "sample.csv"))
            unquoted = re.sub(r'"[^"]*"', "", sample).split("\n")
            widest = max(line.count(separator) for line in unquoted) + 1
            if widest > MAX_COLUMNS or widest * lines > MAX_CELLS:
                raise _too_large(f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells")
            try:  # with room for a few more separators at the end of a later row
                return _split(database, copy, separator, widest + 2)
            except duckdb.Error as error:
                raise ValueError(_explain(str(error), separator)) from None


def _too_large(limit: str) -> ValueError:
    return ValueError(f"the table is too large: the limit is {limit}")


def _copy_as_utf8(source: Path, copy: Path, encoding: str, skip: int, join_spaces: bool) -> int:
    """Copy the text with one kind of line end and the skipped lines emptied. Count the lines."""
    size = source.stat().st_size
    if size > MAX_BYTES:
        raise _too_large(f"{MAX_BYTES:,} bytes")
    if source.suffix.lower() in NOT_TEXT:
        raise ValueError(f"a {source.suffix} file is not a text table: save or unpack it as CSV")
    lines = characters = 0
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with (
            source.open(encoding=codec) as file,
            copy.open("w", encoding="utf-8", newline="") as to,
        ):
            while text := file.read(2**20):
                rest = file.readline(MAX_LINE)
                text = (text + rest).removesuffix("\n") + "\n"
                if "\0" in text[:4]:  # UTF-16 passes for UTF-8 with every other character a NUL
                    raise UnicodeError
                if lines < skip:
                    text = re.sub(r".*\n", "\n", text, count=min(skip - lines, len(text)))
                lines, characters = lines + text.count("\n"), characters + len(text)
                if lines > MAX_ROWS or characters > MAX_BYTES or len(rest) == MAX_LINE:
                    raise _too_large(f"{MAX_ROWS:,} rows of {MAX_LINE:,} characters")
                if join_spaces:
                    text = re.sub(r"(?m)^ | $", "", re.sub(r"[^\S\n]+", " ", text))
                # A space keeps DuckDB from skipping an empty line.
                to.write(re.sub("\n(?=\n)", "\n ", "\n" + text.replace("\0", ""))[1:])
            to.write(LAST_LINE + "\n")
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}: try cp1252, gbk or utf-16") from None
    except UnicodeError:
        raise ValueError(
            f"the file is not {encoding.upper()} text: save it as CSV UTF-8, or name its encoding "
            "with --encoding (such as cp1252, gbk, shift_jis or utf-16)"
        ) from None
    return lines


def _sniff(database: Any, sample: str, path: Path) -> str:
    """DuckDB's choice of separator: for rows of one length if it can, and else for uneven ones."""
    import duckdb

    # Commas in numbers and in prose would win a tie: 5,1;3,5;a has three cells either way.
    with_points = re.sub(r"(?<=\d),(?=\d)|,(?= )", ".", sample)
    lines = re.sub(r'"[^"]*"', "", sample).splitlines()[-SAMPLE_LINES // 10 :]
    for text, padding in [(with_points, False), (sample, False), (with_points, True)]:
        path.write_bytes(text.encode())
        try:
            found = database.execute(_SNIFF, {"path": str(path), "padding": padding}).fetchone()
        except duckdb.Error:
            continue
        separator, columns, skipped = found
        is_common = 4 * sum(separator in line for line in lines) >= len(lines)
        if columns > 1 and (is_common if padding else not skipped):
            return str(separator)
    return ","


def _split(database: Any, copy: Path, separator: str, width: int) -> Grid:
    types = {f"c{i}": "VARCHAR" for i in range(width)}
    database.execute(_READ, {"path": str(copy), "separator": separator, "columns": types})
    (rows,) = database.execute("SELECT count(*) FROM cells").fetchone()
    columns, lengths = [], np.zeros(rows, np.int32)
    # A few columns at a time, so that the cells are never all Python strings at once.
    at_once, names = max(10**5 // max(rows, 1), 1), list(types)
    for start in range(0, width, at_once):
        query = f"SELECT {', '.join(names[start : start + at_once])} FROM cells"
        for cells in database.execute(query).fetchnumpy().values():
            lengths += ~np.ma.getmaskarray(cells)
            columns.append(np.strings.strip(np.ma.filled(cells, "").astype(TEXT)))
    if not rows or columns[0][-1] != LAST_LINE:  # DuckDB drops all that follows an open quote
        raise ValueError(f'a quote (") in row {max(rows, 1)} is never closed: close or remove it')
    return Grid([cells[:-1] for cells in columns[: lengths.max()]], lengths[:-1], separator)


def _explain(message: str, separator: str) -> str:
    """DuckDB's error in a line, with its advice replaced by ours."""
    line = re.search(r"Line: (\d+)", message)
    if line and "Expected Number of Columns" in message:
        return too_many_cells(int(line[1]), separator)
    if line and "unterminated quote" in message:
        return f'row {line[1]} has a stray quote ("): inside a quoted cell, write it twice ("")'
    return f"cannot read the table: {message.splitlines()[0]}"


def too_many_cells(row: int, separator: str) -> str:
    return (
        f"row {row} has more cells than the table has columns: put quotes around a cell that "
        f"holds {separator!r}, or name the right separator with --separator"
    )
