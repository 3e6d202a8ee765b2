"""Deciding what each column is: numbers, categories, or of no use to a network."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from ..splitting import first_rows, same_rows
from .columns import categories_of, checked
from .dates import DATE
from .spelling import NO_NUMBER, Numbers, distinct, fold, numeral
from .table import Table, listed

FEW = 10  # up to this many different numbers may be codes rather than amounts
SAMPLE_ROWS = 20_000  # enough to tell identifiers and free text from categories

_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z]I[dD]|.*(编号|序号|学号)")
_SERIAL = re.compile(r"(?i)(.*[\W_])?(index|idx|no|nr|number|serial|code|key|row|#)\.?|unnamed.*")
_MEASURED = re.compile(
    r"(?i)(.*[\W_])?(x|t|time|age|year|month|week|day|hour|mass|weight|height|length|area|price"
    r"|income|score)s?([\W_].*)?"
)
_DECIMAL = re.compile(r"(?<![\d.,])\d+[.,]\d+(?![.,]?\d)")


class Useless(Exception):
    """Why a column is set aside."""


def read_inputs(
    table: Table, kinds: Mapping[int, str | None], classes: np.ndarray | None, notes: list[str]
) -> dict[int, Numbers | None]:
    """The columns that are of use: each as numbers, or as None if it holds categories.

    `kinds` has "numeric", "categorical" or "ignore" where the user has said so, and else None.
    """
    # A row that was entered twice must not make its identifier look like a category.
    rows = first_rows(same_rows(distinct(cells)[1] for cells in table.columns))
    if len(table.names) < 3 or 5 * len(rows) <= len(table):  # such rows repeat by nature
        rows = np.arange(len(table))
    inputs: dict[int, Numbers | None] = {}
    for column, kind in kinds.items():
        try:
            if kind == "ignore":
                raise Useless("as asked")
            if kind == "numeric":
                inputs[column] = checked(table, column, table.numbers(column), None)
            else:
                inputs[column] = None if kind else _guess(table, column, rows, classes, notes)
        except Useless as reason:
            notes.append(f"set aside {table.names[column]!r} ({reason})")
    return inputs


def _guess(
    table: Table, column: int, rows: np.ndarray, classes: np.ndarray | None, notes: list[str]
) -> Numbers | None:
    name, cells = table.names[column], table.columns[column]
    counts = Counter(cells[rows[:: len(rows) // SAMPLE_ROWS + 1]].tolist())
    if len(counts) > FEW and all(DATE.fullmatch(t) or fold(t) in NO_NUMBER for t in counts):
        raise Useless("dates")
    if len(counts) < FEW or any(map(numeral, counts)):  # a long text is not read as numbers
        numbers = table.numbers(column)
        filled = rows[~np.isnan(numbers.values[rows])]
        known = numbers.values[filled]
        different, are_whole = len(np.unique(known)), (known % 1 == 0).all()
        if are_whole and _IDENTIFIER.fullmatch(name):
            if 2 * different > len(rows):
                raise Useless("an identifier")
            notes.append(f"{name!r} is named like a code, so it is no amount: --numeric says it is")
        elif not holds_numbers(cells, numbers, rows):
            if 5 * len(known) > len(rows):
                notes.append(
                    f"{name!r} mixes numbers with text such as {listed(cells[numbers.is_word][:1])}"
                    ", so it is taken as text: --numeric would take the text as blank"
                )
        else:
            if are_whole and not numbers.unit and different > 1 and len(table.names) > 2:
                _check_serial(name, known, None if classes is None else classes[filled])
            cure = "choose --missing TEXT, --numeric COLUMN (for blanks) or --categorical COLUMN"
            return checked(table, column, numbers, cure)
    _check_text(name, categories_of(counts, table.notation.mark), notes)
    return None


def holds_numbers(cells: np.ndarray, numbers: Numbers, rows: np.ndarray) -> bool:
    """Are any words in these rows strays among amounts, and not fellow categories such as 3+?"""
    values = numbers.values[rows]
    known, words = values[~np.isnan(values)], cells[rows[numbers.is_word[rows]]].tolist()
    if not words:
        return bool(len(known))
    are_amounts = len(np.unique(known)) > FEW
    if len(words) <= max(len(known) / 20, len(known) > 3):
        return are_amounts or len(words) < 3 * len(set(words))
    # Numbers in other units are no new words: 3 kg and 500 g are amounts both.
    vocabulary = {found.unit if (found := numeral(word)) else fold(word) for word in set(words)}
    return are_amounts and len(vocabulary) <= 5


def _check_serial(name: str, values: np.ndarray, classes: np.ndarray | None) -> None:
    """Do these whole numbers only number the rows, or the specimens?"""
    counts = np.unique(values, return_counts=True)[1]
    could_count = len(counts) >= 2 * FEW and not _MEASURED.fullmatch(name)
    if counts.max() == 1 and (
        _SERIAL.fullmatch(name) or (could_count and np.ptp(values) < 2 * len(values))
    ):
        raise Useless("an identifier: it numbers the rows")
    # Each specimen has as many rows as the next, but for slips. A measurement's ties are uneven.
    if could_count and classes is not None and np.mean(counts == np.median(counts)) > 0.95:
        # In a file grouped by class, numbers that only rise give the class away.
        changes = np.diff(classes) != 0
        in_order = not {-1, 1} <= set(np.sign(np.diff(values))[~changes].tolist())
        changes_if_sorted = np.count_nonzero(np.diff(classes[np.argsort(values)]))
        if in_order and changes_if_sorted <= changes.sum() < 2 * len(np.unique(classes)):
            raise Useless("serial numbers, in a file grouped by class: --numeric keeps them")


def _check_text(name: str, counts: Counter[str], notes: list[str]) -> None:
    """Text teaches a network something only if it comes up again."""
    del counts[""]
    amounts = [text for text in counts if _DECIMAL.search(text) and not numeral(text)]
    frames = {re.sub(r"[-+\d.,]+", "0", text) for text in amounts}  # 1.2 ± 0.1 is 0 ± 0
    if len(amounts) > max(FEW, len(counts) / 2) and len(frames) <= 3:
        notes.append(
            f"{name!r} has numbers inside text, such as {listed(amounts[:1])}, so it is taken as "
            "text: leave only the numbers in its cells if they are amounts"
        )
    if len(counts) > max(counts.total() / 2, FEW) or len(counts) == counts.total() > 3:
        words = np.mean([len(text.split()) for text in counts])
        raise Useless("free text" if words > 2 else "an identifier: its values hardly repeat")
