"""Choosing the rows to hold out from training, so that a score on them is a fair test."""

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
    groups: a number for each row. Rows with the same number stay on one side.

    >>> [len(part) for part in hold_out(16, 0.2, 0, classes=np.array([0] * 10 + [1] * 5 + [2]))]
    [13, 3]
    """
    classes = np.zeros(rows, int) if classes is None else classes
    first = np.arange(rows)
    if groups is not None:  # each group goes where its first row does
        first = np.sort(np.unique(groups, return_index=True)[1])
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
        is_held = np.isin(groups, groups[is_held]) & (
            np.bincount(groups)[groups] <= share * rows + 1
        )
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)
