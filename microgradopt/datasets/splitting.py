"""Choosing the rows to hold out from training, so that a score on them is a fair test."""

import math
from collections.abc import Iterable

import numpy as np


def hold_out(
    rows: int,
    share: float,
    seed: int | None,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows to train on, and of a random `share` of them to hold out.

    classes: each row's label, from 0. Each class gives the same share, but never its last row.
    groups: a number for each row. Rows with the same number go where the first of them does.

    >>> [len(part) for part in hold_out(16, 0.2, 0, classes=np.array([0] * 10 + [1] * 5 + [2]))]
    [13, 3]
    """
    classes = np.zeros(rows, int) if classes is None else classes
    first = np.arange(rows) if groups is None else first_rows(groups)
    shuffled = np.random.default_rng(seed).permutation(first)

    # Rounding the running total, and not each class's own share, keeps the sum right.
    sizes = np.bincount(classes[first])
    quotas = np.diff(np.round(share * np.cumsum(sizes)), prepend=0).astype(int)
    if share and not quotas.any():
        quotas[sizes.argmax()] = 1
    is_held = np.zeros(rows, bool)
    for label, quota in enumerate(np.minimum(quotas, sizes - 1)):
        is_held[shuffled[classes[shuffled] == label][:quota]] = True

    if groups is not None:  # one that is larger than the whole share is needed for training
        is_small = np.bincount(groups)[groups] <= share * rows + 1
        is_held = np.isin(groups, groups[is_held]) & is_small
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def same_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each row, which only equal rows share."""
    groups = np.zeros(1, int)
    for column in columns:
        codes = np.unique(column, return_inverse=True)[1]
        different, groups = np.unique(groups * len(codes) + codes, return_inverse=True)
        if len(different) == len(groups):
            break
    return groups


def first_rows(groups: np.ndarray) -> np.ndarray:
    """The position of each group's first row, in order."""
    return np.sort(np.unique(groups, return_index=True)[1])


def copies(X: np.ndarray) -> np.ndarray | None:
    """`same_rows` of these inputs, if any are copies, which a network could answer from memory.

    Where the columns allow only a few cases, such as sex by class of ticket, rows repeat by nature.
    New rows will repeat them too, so they are no copies, and every case is needed for training.
    """
    groups = same_rows(X.T)
    if groups.max() + 1 == len(X) or 5 * math.prod(len(np.unique(x)) for x in X.T) <= len(X):
        return None
    return groups
