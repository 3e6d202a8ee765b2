"""A table made ready for learning: its target, its split into rows, and its encoded inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...engine.ops import Array
from .columns import Categorical, Numeric, categories_of, checked, meaning_of
from .kinds import holds_numbers
from .preprocessing import Column, Preprocessing, learn_inputs
from .spelling import BLANKS, Numbers, distinct, fold
from .table import Table, counted, listed

TASKS = ("classification", "regression")
MIN_ROWS, MAX_CLASSES = 4, 1000
MAX_NUMBERED_CLASSES = 20  # a target with more different whole numbers is an amount

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|合计|总计|合計):?")


@dataclass
class Examples:
    preprocessing: Preprocessing
    X: Array  # one number for each input column: see `Preprocessing.expand`
    y: Array  # positions among the classes, or scaled numbers
    training: Array  # row positions
    held_out: Array
    notes: list[str]  # what was done to the table

    @property
    def classes(self) -> Sequence[str]:
        """The labels, or nothing for a regression."""
        target = self.preprocessing.target
        return target.categories if isinstance(target, Categorical) else ()


def prepare(
    table: Table,
    target: str | int,
    *,
    task: str | None = None,
    holdout: float = 0.2,
    seed: int = 0,
    numeric: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    ignore: Sequence[str | int] = (),
) -> Examples:
    """Hold out a share of the rows, and learn from the rest how to encode each column.

    `task` is "classification" or "regression". It and each column's kind are worked out unless
    given. Columns are given by name, or by number from 1.
    """
    if task not in (None, *TASKS):
        raise ValueError(f"the task is classification or regression, not {task!r}")
    if not 0 <= holdout < 1:
        raise ValueError(f"the share held out must be at least 0 and below 1, not {holdout}")
    if len(table.names) < 2:
        raise ValueError(
            "the table has only one column: if it should have more, name what parts them with "
            "--separator (such as ';', tab or space)"
        )
    column, notes = table.find(target), list(table.notes)
    kinds: dict[int, str | None] = dict.fromkeys(range(len(table.names)))
    for kind, chosen in {"numeric": numeric, "categorical": categorical, "ignore": ignore}.items():
        kinds |= dict.fromkeys(map(table.find, chosen), kind)
    target_kind = kinds.pop(column)
    if target_kind == "ignore":
        raise ValueError(f"the target, {table.names[column]!r}, cannot be ignored")

    table = _without_total(table, notes)
    task = task or {"numeric": "regression", "categorical": "classification"}.get(target_kind or "")
    values = _target_values(table, column, task, words_are_blank=target_kind == "numeric")
    usable = _has_label(table.columns[column]) if values is None else ~np.isnan(values.values)
    left_out = ""
    if not usable.all():
        left_out = f"left out {counted(int((~usable).sum()), 'row')} with no target"
        if blanks := [text for text in distinct(table.columns[column][~usable])[0] if text]:
            left_out += f", taking {listed(blanks, 3)} as blank"
        notes.append(left_out)
    if usable.sum() < MIN_ROWS:
        raise ValueError(
            f"only {counted(int(usable.sum()), 'usable row')}: at least {MIN_ROWS} need a value "
            f"in the target, {table.names[column]!r}"
        )
    table, name = table.on_rows(usable), table.names[column]

    encoding: Column
    if values is None or (task is None and _are_labels(values.values[usable])):
        encoding, y = _classes(table, column, left_out)
        training, held_out = split(y, holdout, seed)
        shares = np.bincount(y[training]) / len(training)
        encoding = Categorical(name, encoding.categories, shares.tolist())
        hint = "" if values is None else " (--task regression would take them as amounts)"
        count, labels = len(shares), listed(encoding.categories, 10)
        notes.append(f"classification of {name!r} into {count} classes: {labels}{hint}")
        spelled = set(map(fold, encoding.categories))
        if others := [t for t in distinct(table.columns[column])[0] if fold(t) not in spelled]:
            notes.append(f"counted {listed(others)} with the class that is an equal number")
        if lone := [label for label, n in zip(encoding.categories, np.bincount(y)) if n == 1]:
            notes.append(f"only one row has the class {listed(lone)}: is it a slip?")
    else:
        amounts = values.values[usable]
        training, held_out = split(np.zeros(len(table), int), holdout, seed)
        if amounts[training].min() == amounts[training].max():
            raise ValueError(f"the target, {name!r}, has one value only in the training rows")
        encoding = Numeric.learn(name, amounts[training], values.unit, False)
        y = encoding.encode(amounts)
        notes.append(f"regression of {name!r}, which is scaled for training")
    inputs, X = learn_inputs(table, kinds, training, notes)
    preprocessing = Preprocessing(inputs, encoding, table.names, table.has_header, table.missing)
    return Examples(preprocessing, X, y, training, held_out, notes)


def split(groups: Array, share: float, seed: int) -> tuple[Array, Array]:
    """The positions of the rows to keep, and of a random `share` of each group to hold out.

    >>> [len(rows) for rows in split(np.array([0] * 10 + [1] * 5 + [2]), 0.2, seed=0)]
    [13, 3]
    """
    order = np.random.default_rng(seed).permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    # Group after group, every so-manyth row is taken, but never the first row of a group.
    taken = np.diff(np.floor(np.arange(len(order) + 1) * share + 0.5)) > 0
    taken &= np.diff(groups[order], prepend=-1) == 0
    return np.sort(order[~taken]), np.sort(order[taken])


def _without_total(table: Table, notes: list[str]) -> Table:
    """A spreadsheet's last row may sum the others."""
    for cells in table.columns[:2]:
        if _TOTAL.fullmatch(fold(cells[-1])) and (cells == cells[-1]).sum() == 1:
            notes.append(f"left out row {table.rows[-1]}, a total")
            return table.on_rows(table.rows != table.rows[-1])
    return table


def _target_values(
    table: Table, column: int, task: str | None, words_are_blank: bool
) -> Numbers | None:
    """The target as numbers, or None if it is labels."""
    if task == "classification":
        return None
    numbers = table.numbers(column)
    if task is None and not holds_numbers(table.columns[column], numbers, np.arange(len(table))):
        return None
    cure = "choose: --missing TEXT, or --task classification"
    checked(table, column, numbers, None if words_are_blank else cure)
    return numbers


def _has_label(cells: Array) -> Array:
    texts, codes = distinct(cells)
    return np.array([fold(text) not in BLANKS for text in texts], bool)[codes]


def _are_labels(values: Array) -> bool:
    """Two different numbers, or a few whole ones that each come up several times."""
    different = np.unique(values)
    are_few = len(different) <= min(MAX_NUMBERED_CLASSES, len(values) / 4)
    return len(different) <= 2 or bool(are_few and (different % 1 == 0).all())


def _classes(table: Table, column: int, left_out: str) -> tuple[Categorical, Array]:
    name, cells, mark = table.names[column], table.columns[column], table.notation.mark
    counts = categories_of(cells, mark)
    if len(counts) == 1:
        aside = left_out and f" ({left_out})"
        raise ValueError(f"the target, {name!r}, has one class only, {listed(counts)}{aside}")
    if len(counts) > min(MAX_CLASSES, max(len(cells) / 2, 10)) or len(counts) == len(cells):
        raise ValueError(
            f"the target, {name!r}, has {len(counts):,} classes in {len(cells):,} rows: classes "
            f"must repeat, and the limit is {MAX_CLASSES:,}. For amounts, use --task regression"
        )

    def numbers_first(label: str) -> tuple[bool, str | float]:
        meaning = meaning_of(label, ".")
        return isinstance(meaning, str), meaning

    classes = Categorical(name, sorted(counts, key=numbers_first), ())
    return classes, classes.encode(cells, mark)
