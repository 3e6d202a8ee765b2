"""Finding the latest rows of a table in date order. A fair test of a forecast is on those."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .spelling import distinct, fold
from .table import Table

DATE = re.compile(
    r"(?P<day>\d{4}([-/]|[- ]?[QMW]|年)\d\d?月?|(Q\d[- ]|\d\d?/)\d{4}"  # 2020-01, Q1 2020
    r"|(19|20)\d\d[01]\d[0-3]\d|\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}日?"  # 20200131, 31.1.20
    r"|(?i:(\w+,?[- ]){0,2}(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., \d]{2,11}))"
    r"(,?[ T](?P<clock>\d\d?:\d.*))?"
)
# Plain numbers are times too, under a name that ends so, if none is below this.
_EARLIEST = {"year": 1000, "yr": 1000, "年份": 1000, "date": 1000, "time": 1e8, "timestamp": 0}


def latest_rows(table: Table, target: int, share: float) -> np.ndarray | None:
    """Whether each row is among the latest `share`, or None if the table is not in date order."""
    order, times = max(
        ((_order(times), times) for times in _timelines(table, target)),
        key=lambda pair: (pair[0], len(np.unique(pair[1]))),  # the best ordered, then the finest
        default=(0, np.array([])),
    )
    if order < 0.55:  # five dates for each shop give 0.6
        return None
    dates, counts = np.unique(times[~np.isnan(times)], return_counts=True)
    from_each = np.cumsum(counts[::-1])[-2::-1]  # the rows from the second date on, and so on
    return np.asarray(times >= dates[1 + np.argmin(abs(from_each - share * len(times)))])


def _order(times: np.ndarray) -> float:
    """1 if they only rise or only fall, and about 0 if they are shuffled.

    Their trend shows it if some rows are a little out of place, and their steps if they start again
    for each shop or country.
    """
    different, ranks = np.unique(times[~np.isnan(times)], return_inverse=True)
    if len(different) < 5 or 2 * len(ranks) < len(times):
        return 0
    trend, steps = abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]), np.sign(np.diff(ranks))
    return float(max(trend * (trend > 0.95), abs(steps.sum()) / np.count_nonzero(steps)))


def _timelines(table: Table, target: int) -> Iterator[np.ndarray]:
    """Each way in which the table may give each row's time. A blank is NaN."""
    named = {fold(name): table.columns[i] for i, name in enumerate(table.names) if i != target}
    if "year" in named and "month" in named:
        named["in parts"] = named["year"] + "-" + named["month"] + "-" + named.get("day", "1")
    if "date" in named and "time" in named:
        named["date with clock"] = named["date"] + " " + named["time"]
    for name, cells in named.items():
        sample = cells[:: len(cells) // 100 + 1].tolist()
        if 2 * sum(bool(DATE.fullmatch(text)) for text in sample) >= len(sample):
            found = map(DATE.fullmatch, cells.tolist())
            parts = [(date["day"], date["clock"] or "") if date else ("", "") for date in found]
            days, clocks = np.array(parts, object).T
            seconds = _each(_seconds, clocks)
            for day_first in (False, True):  # 01/02 may be either
                yield 86_400 * _each(partial(_day, day_first=day_first), days) + seconds
        elif (earliest := _EARLIEST.get(re.split(r"[\W_]", name)[-1])) is not None:
            values = table.notation.read(cells).values
            if not (values < earliest).any():
                yield values


def _each(read: Callable[[str], float], cells: np.ndarray) -> np.ndarray:
    """Parsing is slow, so each different text is read once."""
    texts, codes = distinct(cells)
    return np.take(list(map(read, texts)), codes)


def _seconds(clock: str) -> int:
    hour, minute, second, *_ = map(int, [*re.findall(r"\d+", clock), 0, 0, 0])
    if half := re.search(r"(?i)([ap])\.?m", clock):
        hour = hour % 12 + 12 * (half[1] in "pP")
    return (hour * 60 + minute) * 60 + second


def _day(text: str, day_first: bool) -> float:
    """A number that sorts as the date does. A quarter counts as a month, which keeps the order."""
    from dateutil.parser import isoparse, parse

    try:
        if re.search(r"W\d", text):  # a week, as in 2020-W05
            return float(isoparse(text).toordinal())
        text = re.sub(r"[ -]?[QM](?=\d)|[年月日]", " ", text)
        return float(parse(text, dayfirst=day_first).toordinal())
    except (ValueError, OverflowError):
        return np.nan
