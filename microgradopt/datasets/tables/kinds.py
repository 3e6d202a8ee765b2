"""Deciding what each column is: numbers, categories, or of no use to a network."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from ...engine.ops import Array
from .columns import Categorical, Numeric, categories_of, checked
from .spelling import Numbers, fold, numeral
from .table import Table, counted, listed

MAX_CATEGORIES = 100  # the most common ones are kept
FEW = 10  # up to this many different numbers may be codes rather than amounts
SAMPLE_ROWS = 20_000  # enough to tell identifiers and free text from categories

_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z]I[dD]|.*(编号|序号|学号)")
_SERIAL = re.compile(r"(?i)(.*[\W_])?(index|idx|no|nr|number|serial|code|key|row|#)\.?")
_AXIS = re.compile(r"(?i)(.*[\W_])?(x|t|time|age|year|month|week|day|hour)s?([\W_].*)?")
_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?([ T].*)?|\d\d?([-/.])\d\d?\3\d{2,4}( .*)?")
_DECIMAL = re.compile(r"(?<![\d.,])\d+[.,]\d+(?![.,]?\d)")


class Useless(Exception):
    """Why a column is set aside."""


def learn_column(
    table: Table, column: int, training: Array, kind: str | None, notes: list[str]
) -> tuple[Numeric | Categorical, Array]:
    """Learn a column's encoding from the training rows, and encode all of its cells.

    `kind` is "numeric" or "categorical" if the user has said which.
    """
    name, cells = table.names[column], table.columns[column]
    if kind != "categorical" and (kind or _has_numerals(cells)):
        numbers = table.numbers(column)
        seen = numbers.values[training]
        known = seen[~np.isnan(seen)]
        is_code = not kind and _IDENTIFIER.fullmatch(name) and (known % 1 == 0).all()
        if is_code and 2 * len(np.unique(known)) > len(training):
            raise Useless("an identifier")
        if is_code:
            notes.append(f"{name!r} is named like a code, so it is no amount: --numeric says it is")
        elif kind or holds_numbers(cells, numbers, training):
            if not len(known) or known.min() == known.max():
                if not len(known) or len(known) == len(seen) or kind:
                    raise Useless("always the same" if len(known) else "no values")
                return _learn_categories(table, column, training, kind, notes)  # a tick or a blank
            if not kind and len(table.names) > 2 and _numbers_rows(name, known):
                raise Useless("an identifier: it numbers the rows")
            cure = (
                "choose: --missing TEXT, --numeric COLUMN (words are blanks), --categorical COLUMN"
            )
            values = checked(table, column, numbers, None if kind else cure)
            if blanks := int(np.isnan(values).sum()):
                notes.append(f"filled {counted(blanks, 'blank')} in {name!r} with the median")
            numeric = Numeric.learn(name, seen, numbers.unit, words_are_blank=bool(kind))
            return numeric, numeric.encode(values)
        elif 5 * len(known) > len(seen):
            word = listed(cells[numbers.is_word][:1].tolist())
            notes.append(
                f"{name!r} mixes numbers with text such as {word}, so it is taken as text: "
                "--numeric would take the text as blank"
            )
    return _learn_categories(table, column, training, kind, notes)


def _has_numerals(cells: Array) -> bool:
    """A quick look, which spares a long column of text from being read as numbers."""
    filled = cells[cells != ""] if (cells[:100] == "").any() else cells
    return any(map(numeral, set(filled[:: len(filled) // SAMPLE_ROWS + 1].tolist())))


def holds_numbers(cells: Array, numbers: Numbers, rows: Array) -> bool:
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


def _numbers_rows(name: str, values: Array) -> bool:
    """Whole numbers with no repeats, and a telling name or few gaps, which no measurement has."""
    if (values % 1 != 0).any() or len(np.unique(values)) < len(values):
        return False
    is_dense = len(values) >= 2 * FEW and np.ptp(values) < 2 * len(values)
    return bool(_SERIAL.fullmatch(name) or (is_dense and not _AXIS.fullmatch(name)))


def _learn_categories(
    table: Table, column: int, training: Array, kind: str | None, notes: list[str]
) -> tuple[Categorical, Array]:
    name, cells, mark = table.names[column], table.columns[column], table.notation.mark
    if not kind:
        sample = categories_of(cells[training[:: len(training) // SAMPLE_ROWS + 1]], mark)
        if amount := _amount_in_text(sample):
            notes.append(
                f"{name!r} has numbers inside text, such as {listed([amount])}, so it is taken as "
                "text: leave only the numbers in its cells if they are amounts"
            )
        _check_repeats(sample)
    counts = categories_of(cells[training], mark)
    if len(counts) == 1:
        raise Useless("no values" if "" in counts else "always the same")
    kept = dict(counts.most_common(MAX_CATEGORIES))
    if len(kept) < len(counts):
        notes.append(f"kept the {len(kept)} most common of {len(counts):,} categories in {name!r}")
    if "" in kept:
        notes.append(f"took blanks in {name!r} as a category of their own")
    categorical = Categorical(name, list(kept), [n / len(training) for n in kept.values()])
    return categorical, categorical.encode(cells, mark)


def _amount_in_text(texts: Collection[str]) -> str | None:
    """A text such as 1.2 ± 0.1, if the column is many like it, which differ only in the numbers."""
    amounts = [text for text in texts if _DECIMAL.search(text) and not numeral(text)]
    frames = {re.sub(r"[-+\d.,]+", "0", text) for text in amounts}
    return amounts[0] if len(amounts) > max(FEW, len(texts) / 2) and len(frames) <= 3 else None


def _check_repeats(counts: Counter[str]) -> None:
    """Text teaches a network something only if it comes up again."""
    del counts[""]
    if len(counts) > FEW and all(map(_DATE.fullmatch, counts)):
        raise Useless("dates")
    if len(counts) > max(counts.total() / 2, FEW) or len(counts) == counts.total() > 3:
        words = np.mean([len(text.split()) for text in counts])
        raise Useless("free text" if words > 2 else "an identifier: its values hardly repeat")
