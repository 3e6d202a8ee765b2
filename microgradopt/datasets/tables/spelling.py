"""What a cell's text stands for: a blank, a number written in any common way, or a word."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

# Blank anywhere, in any letter case. The last row is a spreadsheet's errors.
BLANKS = frozenset({
    "", "?", "na", "n/a", "n.a", "nan", "-nan", "null", "<na>", "\\n",
    "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!",
})  # fmt: skip
# Blank among numbers only, for each is a fair name for a category.
NO_NUMBER = BLANKS | {".", "-", "--", "–", "—", "none", "missing", "unknown"}

_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\ufeff]")
_CURRENCY = r"(?:[$€£¥₹₩₽]|[A-Z]{1,2}\$|(?:USD|EUR|GBP|CHF|CNY|RMB|JPY|INR)(?= |$))"
_NUMERAL = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<currency>{_CURRENCY}?) ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '’](?=\d{3}))*)(?P<exponent>[eE][-+]?\d+)?(?P<last_sign>-?)"
    rf" ?(?P<unit>(?:[%‰°]|{_CURRENCY}|[^\W\d_])(?:[^\W\d_]|/){{0,9}}[23]?)?"
)
_DIGITS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:(?:,\d\d)*,\d{3}|[ '’]\d{3})+)(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[. '’]\d{3})+)(?:,\d+)?"),
}


def tidy(text: str) -> str:
    """The text with single spaces, composed accents and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", _CONTROLS.sub("", text)).split())


def fold(text: str) -> str:
    """What spellings of one word have in common.

    >>> fold(" Ｂiscoe.") == fold("biscoe")
    True
    """
    folded = unicodedata.normalize("NFKC", tidy(text)).casefold()
    return folded.removesuffix(".") or folded


class Numeral(NamedTuple):
    readings: dict[str, float]  # its value by decimal mark, for each mark that makes sense of it
    unit: str


def numeral(text: str) -> Numeral | None:
    """The ways to read the text as a number, or None if there is none.

    >>> numeral("1,234 kg")
    Numeral(readings={'.': 1234.0, ',': 1.234}, unit='kg')
    """
    if len(text) > 100:
        return None
    text = unicodedata.normalize("NFKC", tidy(text)).replace("−", "-").replace("–", "-")
    text = text.strip("\"'")
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    parts = _NUMERAL.fullmatch(text)
    if not parts or len(sign := parts["sign"] + parts["late_sign"] + parts["last_sign"]) > 1:
        return None
    readings = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(parts["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", parts["digits"]).replace(",", ".")
            value = float(sign + digits + (parts["exponent"] or ""))
            if math.isfinite(value):
                readings[mark] = value
    return Numeral(readings, parts["currency"] + (parts["unit"] or "")) if readings else None


def meaning_of(text: str, mark: str) -> str | float:
    """What spellings of one cell have in common: 1 is 1.0, Yes is yes, and NA is ''."""
    found = numeral(text)
    if found and not found.unit:
        value = found.readings.get(mark, min(found.readings.values()))
        if abs(value) < 2**53 or "e" in text.lower():  # longer codes would lose their last digits
            return value
    folded = fold(text)
    return "" if folded in BLANKS else folded


def distinct(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The different texts in order of appearance, and each cell's position among them."""
    positions: defaultdict[str, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, cells.tolist()), np.intp, len(cells))
    return list(positions), codes


class Numbers(NamedTuple):
    """A column, read as numbers as far as that goes."""

    values: np.ndarray  # NaN for a blank or a word
    is_word: np.ndarray
    unit: str
    in_doubt: int | None  # a cell such as 1,234, if nothing tells which mark is the decimal one
    words_are_blank: bool = False


@dataclass(frozen=True)
class Notation:
    """How one file writes its numbers."""

    mark: str = "."  # the decimal mark that is expected
    is_proven: bool = False  # by the user's word or by cells such as 0,5; otherwise it is a custom
    is_forced: bool = False  # by the user's word
    separator: str = ","

    @classmethod
    def of(cls, columns: list[np.ndarray], separator: str, decimal: str | None) -> "Notation":
        """The mark that the cells prove (0,5 does, 1,500 does not), or else the separator's own."""
        if decimal:
            return cls(decimal, is_proven=True, is_forced=True, separator=separator)
        step = len(columns[0]) * len(columns) // 2000 + 1
        numerals = map(numeral, {text for cells in columns for text in cells[::step].tolist()})
        shown = {min(found.readings) for found in numerals if found and len(found.readings) == 1}
        if len(shown) == 1:
            return cls(shown.pop(), is_proven=True, separator=separator)
        return cls("," if separator == ";" else ".", separator=separator)

    def read(self, cells: np.ndarray) -> Numbers:
        """The cells as numbers. A number in another unit than the rest counts as a word."""
        if (plain := self._read_plain(cells)) is not None:
            return Numbers(plain, np.zeros(len(cells), bool), "", None)
        texts, codes = distinct(cells)
        numerals = [numeral(text) for text in texts]
        units = Counter[str]()
        for found, times in zip(numerals, np.bincount(codes).tolist()):
            units.update({found.unit: times} if found else {})
        unit = max(units, key=units.__getitem__, default="")
        readings = [found.readings if found and found.unit == unit else {} for found in numerals]
        mark, in_doubt = self._mark(texts, readings)
        other = "" if self.is_forced else ".,".replace(mark, "")
        values = np.array([each.get(mark, each.get(other, np.nan)) for each in readings])
        is_word = [math.isnan(x) and fold(t) not in NO_NUMBER for t, x in zip(texts, values)]
        first = None if in_doubt is None else int(np.argmax(codes == in_doubt))
        return Numbers(values[codes], np.array(is_word, bool)[codes], unit, first)

    def _read_plain(self, cells: np.ndarray) -> np.ndarray | None:
        """The quick way, for a column of bare numbers and the usual blanks."""
        if cells.dtype == np.float64:
            return cells
        if not (self.is_proven or self.separator == ","):
            return None
        if self.mark == ",":  # swap the marks: a point is then no number, and takes the slow way
            cells = np.strings.replace(np.strings.replace(cells, ".", "!"), ",", ".")
        values, filled = np.full(len(cells), np.nan), ~np.isin(cells, ["", "NA", "?"])
        try:
            with np.errstate(over="ignore"):
                values[filled] = cells[filled].astype(np.float64)
        except ValueError:
            return None
        has_underscore = (np.strings.find(cells, "_") >= 0).any()  # Python takes 1_0 for ten
        return None if has_underscore or np.isinf(values).any() else values

    def _mark(self, texts: list[str], readings: list[dict[str, float]]) -> tuple[str, int | None]:
        """The column's decimal mark, and a text that is still ambiguous, if there is one."""
        two_ways = [i for i, each in enumerate(readings) if len(set(each.values())) > 1]
        shown = {mark for each in readings if len(each) == 1 for mark in each}
        if self.is_forced or not two_ways:
            return self.mark, None
        if shown:
            return min(shown), two_ways[0] if len(shown) > 1 else None
        if self.is_proven:
            return self.mark, None
        # Custom settles 1.234 in a file of commas. Elsewhere, beside a bare 950 it may be 1234.
        has_bare = sum(map(bool, readings)) > len(two_ways) and self.separator != ","
        doubtful = (i for i in two_ways if has_bare or self.mark not in texts[i])
        return self.mark, next(doubtful, None)
