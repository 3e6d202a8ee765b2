"""A table made ready for learning: its target, its split into rows, and its encoded inputs."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..splitting import copies, hold_out
from .columns import Categorical, Numeric, categories_of, checked
from .dates import latest_rows
from .kinds import holds_numbers, read_inputs
from .preprocessing import Column, Preprocessing, learn_inputs
from .spelling import BLANKS, Numbers, distinct, fold, meaning_of
from .table import Table, counted, listed

TASKS = ("classification", "regression")
MIN_ROWS, MAX_CLASSES = 4, 1000
MAX_NUMBERED_CLASSES = 20  # a target with more different whole numbers is an amount

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|合计|总计|合計):?")


@dataclass
class Examples:
    preprocessing: Preprocessing
    X: np.ndarray  # one number for each input column: see `Preprocessing.expand`
    y: np.ndarray  # positions among the classes, or scaled numbers
    training: np.ndarray  # row positions
    held_out: np.ndarray
    notes: list[str]  # what was done to the table
    weights: np.ndarray | None = None  # how much each row counts

    @property
    def classes(self) -> Sequence[str]:
        """The labels, or nothing for a regression."""
        target = self.preprocessing.target
        return target.categories if isinstance(target, Categorical) else ()

    @property
    def loss(self) -> str:
        return "cross_entropy" if self.classes else "mse"


def prepare(
    table: Table,
    target: str | int,
    *,
    task: str | None = None,
    holdout: float = 0.2,
    seed: int = 0,
    shuffle: bool = False,
    numeric: Sequence[str | int] = (),
    categorical: Sequence[str | int] = (),
    ignore: Sequence[str | int] = (),
) -> Examples:
    """Hold out a share of the rows, and learn from the rest how to encode each column.

    `task` is "classification" or "regression". It and each column's kind are worked out unless
    given. Columns are given by name, or by number from 1. A table in date order has its latest
    rows held out, unless `shuffle` asks for random ones.
    """
    if task not in (None, *TASKS):
        raise ValueError(f"the task is classification or regression, not {task!r}")
    if not 0 <= holdout < 1:
        raise ValueError(f"the share held out must be at least 0 and below 1, not {holdout}")
    if len(table.names) < 2:
        raise ValueError("the table has only one column: try --separator ';', tab or space")
    column, notes = table.find(target), list(table.notes)
    table, name = _without_total(table, notes), table.names[column]
    kinds: dict[int, str | None] = dict.fromkeys(range(len(table.names)))
    for kind, chosen in {"numeric": numeric, "categorical": categorical, "ignore": ignore}.items():
        kinds |= dict.fromkeys(map(table.find, chosen), kind)
    if (target_kind := kinds.pop(column)) == "ignore":
        raise ValueError(f"the target, {name!r}, cannot be ignored")

    task = task or {"numeric": "regression", "categorical": "classification"}.get(target_kind or "")
    table, amounts = _with_target(table, column, task, target_kind == "numeric", notes)
    classes = None
    if amounts is None or (task is None and _are_labels(amounts.values)):
        labels, classes = _classes(table, column, notes)
        notes += ["--task regression would take these classes as amounts"] if amounts else []
    inputs = read_inputs(table, kinds, classes, notes)

    if holdout and not shuffle and (latest := latest_rows(table, column, holdout)) is not None:
        training, held_out = np.flatnonzero(~latest), np.flatnonzero(latest)
        notes.append("the table is in date order, so its latest rows are held out: see --shuffle")
    else:  # copies are rows that the network cannot tell apart, whatever was set aside
        groups = copies(learn_inputs(table, inputs, np.arange(len(table)), [*notes])[1])
        training, held_out = hold_out(len(table), holdout, seed, classes, groups)
        if groups is not None and holdout:
            repeats = counted(len(table) - groups.max() - 1, "repeated row")
            notes.append(f"kept {repeats} on the same side of the split as the originals")

    encoding: Column
    if classes is not None:
        y, counts = classes, np.bincount(classes[training], minlength=len(labels))
        if unseen := [label for label, count in zip(labels, counts) if not count]:
            notes.append(f"the class {listed(unseen)} cannot be learned: all its rows are held out")
        encoding = Categorical(name, labels, (counts / len(training)).tolist())
    elif amounts:
        if np.ptp(amounts.values[training]) == 0:
            raise ValueError(f"the target, {name!r}, has one value only in the training rows")
        encoding = Numeric.learn(name, amounts.values[training], amounts.unit)
        y = encoding.encode(amounts.values)
        notes.append(f"regression of {name!r}, which is scaled for training")
    columns, X = learn_inputs(table, inputs, training, notes)
    for form, done in [(Numeric, "scaled as numbers"), (Categorical, "encoded as categories")]:
        if names := [c.name for c in columns if isinstance(c, form)]:
            notes.append(f"{done}: {listed(sorted(names, key=table.names.index), 20)}")
    preprocessing = Preprocessing(columns, encoding, table.names, table.has_header, table.missing)
    return Examples(preprocessing, X, y, training, held_out, notes)


def _without_total(table: Table, notes: list[str]) -> Table:
    """A spreadsheet's last row may sum the others."""
    for cells in table.columns[:2]:
        if _TOTAL.fullmatch(fold(cells[-1])) and (cells == cells[-1]).sum() == 1:
            notes.append(f"left out row {table.rows[-1]}, a total")
            return table.on_rows(table.rows != table.rows[-1])
    return table


def _with_target(
    table: Table, column: int, task: str | None, words_are_blank: bool, notes: list[str]
) -> tuple[Table, Numbers | None]:
    """The rows that have a target, and that target as numbers unless it is labels."""
    cells, numbers, amounts = table.columns[column], table.numbers(column), None
    if task == "regression" or (not task and holds_numbers(cells, numbers, np.arange(len(cells)))):
        cure = None if words_are_blank else "choose --missing TEXT or --task classification"
        usable = ~np.isnan(checked(table, column, numbers, cure).values)
        amounts = numbers._replace(values=numbers.values[usable])
    else:
        texts, codes = distinct(cells)
        usable = np.array([fold(text) not in BLANKS for text in texts])[codes]
    if not usable.all():
        blanks = listed(filter(None, distinct(cells[~usable])[0]), 3)
        some = counted(int((~usable).sum()), "row")
        notes.append(f"left out {some} with no target" + (blanks and f", taking {blanks} as blank"))
    if usable.sum() < MIN_ROWS:
        some = counted(int(usable.sum()), "usable row")
        raise ValueError(f"only {some}: at least {MIN_ROWS} need a value in the target")
    return table.on_rows(usable), amounts


def _are_labels(values: np.ndarray) -> bool:
    """Two different numbers, or a few whole ones that each come up several times."""
    different = np.unique(values)
    are_few = len(different) <= min(MAX_NUMBERED_CLASSES, len(values) / 4)
    return len(different) <= 2 or bool(are_few and (different % 1 == 0).all())


def _classes(table: Table, column: int, notes: list[str]) -> tuple[list[str], np.ndarray]:
    """The labels in order, and each row's position among them."""
    name, cells, mark = table.names[column], table.columns[column], table.notation.mark
    counts = categories_of(Counter(cells.tolist()), mark)
    if len(counts) == 1:
        aside = "".join(f" ({note})" for note in notes if "no target" in note)
        raise ValueError(f"the target, {name!r}, has one class only, {listed(counts)}{aside}")
    if len(counts) > min(MAX_CLASSES, max(len(cells) / 2, 10)) or len(counts) == len(cells):
        raise ValueError(
            f"the target, {name!r}, has {len(counts):,} classes in {len(cells):,} rows: classes "
            f"must repeat, and the limit is {MAX_CLASSES:,}. For amounts, use --task regression"
        )
    labels = sorted(counts, key=lambda text: (isinstance(m := meaning_of(text, "."), str), m))
    notes.append(f"classification of {name!r} into {len(labels)} classes: {listed(labels, 10)}")
    spelled = set(map(fold, labels))
    if others := [text for text in distinct(cells)[0] if fold(text) not in spelled]:
        notes.append(f"counted {listed(others)} with the class that is an equal number")
    if lone := [label for label in labels if counts[label] == 1]:
        notes.append(f"only one row has the class {listed(lone)}: is it a slip?")
    return labels, Categorical(name, labels, ()).encode(cells, mark)
