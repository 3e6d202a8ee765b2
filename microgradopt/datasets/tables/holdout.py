"""Which of a table's rows to hold out: ones that the others do not give away."""

import math
import re
from collections.abc import Iterable

import numpy as np

from .spelling import DATE, fold
from .table import Table


def same_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each row, which only equal rows share."""
    groups = np.zeros(1, int)
    for column in columns:
        codes = np.unique(column, return_inverse=True)[1]
        different, groups = np.unique(groups * len(codes) + codes, return_inverse=True)
        if len(different) == len(groups):
            break
    return groups


def copies(X: np.ndarray) -> np.ndarray | None:
    """`same_rows` of these inputs, if any are copies, which a network could answer from memory.

    Where the columns allow only a few cases, such as sex by class of ticket, rows repeat by nature.
    New rows will repeat them too, so they are no copies, and every case is needed for training.
    """
    groups = same_rows(X.T)
    if groups.max() + 1 == len(X) or 5 * math.prod(len(np.unique(x)) for x in X.T) <= len(X):
        return None
    return groups


def latest_rows(table: Table, share: float) -> np.ndarray | None:
    """Whether each row is among the latest, if the table is in date order or in the reverse."""
    named = dict(zip(map(fold, table.names), table.columns))
    sample = slice(None, None, len(table) // 100 + 1)
    for name, cells in named.items():
        for part in ("month", "day") if name == "year" else ():
            cells = cells + "-" + named.get(part, "1")
        if name == "timestamp" and np.strings.isdecimal(cells).all():
            readings = [cells[sample].astype(float)]
        else:  # 01/02 may be day first or month first
            texts = [text for text in cells[sample].tolist() if DATE.fullmatch(text)]
            are_dates = len(texts) > len(cells[sample]) / 2
            readings = [_dates(texts, day_first) for day_first in (False, True) if are_dates]
        for times in readings:
            dates, ranks = np.unique(times, return_inverse=True)
            if len(dates) > 4 and abs(trend := np.corrcoef(ranks, range(len(ranks)))[0, 1]) > 0.95:
                step = 1 if trend > 0 else -1
                starts = 1 + np.flatnonzero(cells[::step][1:] != cells[::step][:-1])  # of each date
                cut = starts[np.argmin(abs(starts - (1 - share) * len(cells)))]
                return np.arange(len(cells))[::step] >= int(cut)
    return None


def _dates(texts: list[str], day_first: bool) -> np.ndarray:
    from dateutil.parser import parse

    texts = [
        re.sub(r"[ -]?Q(?=\d)|[年月日]", " ", text) for text in texts
    ]  # a quarter sorts as a month
    try:
        return np.array([parse(text, dayfirst=day_first, ignoretz=True) for text in texts])
    except (ValueError, OverflowError):
        return np.zeros(0)
