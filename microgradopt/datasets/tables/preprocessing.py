"""From a table's columns to a network's inputs. It is learned once and saved with the model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ...engine.ops import Array
from .cells import TEXT
from .columns import UNSEEN, Categorical, Numeric, categories_of, checked
from .spelling import Numbers, distinct, numeral
from .table import Table, counted, listed

Column = Numeric | Categorical
KINDS: dict[str, type[Column]] = {"numeric": Numeric, "categorical": Categorical}
MAX_CATEGORIES = 100  # the most common ones are kept
PLACEHOLDERS = ("0", "-1")  # what people write for a class that is not yet known


@dataclass(frozen=True)
class Preprocessing:
    """`encode` gives one number for each column of a table, and `expand` makes those one-hot."""

    inputs: Sequence[Column]
    target: Column
    names: Sequence[str]  # all the training table's columns, for files that have no header
    has_header: bool
    missing: Sequence[str] = ()  # the user's own words for a blank

    @cached_property
    def _features(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each of the network's inputs: its column, its category (or none), and its mean."""
        features: list[tuple[int, int, float]] = []
        for i, column in enumerate(self.inputs):
            pairs = enumerate(column.shares) if isinstance(column, Categorical) else [(UNSEEN, 0.0)]
            features += [(i, *pair) for pair in pairs]
        source, category, share = map(np.array, zip(*features))
        return source, category, share

    @property
    def width(self) -> int:
        """How many inputs the network has."""
        return len(self._features[0])

    @property
    def expected(self) -> dict[str, Any]:
        """For `read_table`: what the training table says about how to read a new one."""
        columns = [c for c in (*self.inputs, self.target) if isinstance(c, Categorical)]
        return {
            "known_names": self.names if self.has_header else (),
            "known_cells": [category for column in columns for category in column.categories],
            "missing": self.missing,
        }

    def expand(self, encoded: Array) -> Array:
        """One-hot, less each category's share. So an unseen one, all zeros, is the average one."""
        source, category, share = self._features
        x = encoded[:, source]
        return np.where(category == UNSEEN, x, (x == category) - share * (x != UNSEEN))

    def encode(self, table: Table, notes: list[str]) -> np.ndarray:
        """A new table's rows. What was filled in, or looks wrong, is added to `notes`."""
        wanted = [column.name for column in self.inputs]
        table = replace(table, names=wanted, columns=self._match(table, wanted, notes))
        encoded = [_encode(column, table, i, notes) for i, column in enumerate(self.inputs)]
        return np.column_stack(encoded).astype(float)

    def _match(self, table: Table, wanted: list[str], notes: list[str]) -> list[np.ndarray]:
        """The cells of each input: by name if both tables have names, or else by position."""
        if not (table.has_header and (self.has_header or set(wanted) <= set(table.names))):
            notes.append("matched the columns by position, for want of a header")
            is_pair = len(self.names) == len(table.columns) == 2 and table.notation.separator == ","
            if is_pair and np.strings.isdecimal(np.strings.lstrip(table.columns, "-")).all():
                notes.append("took 1,5 and the like as two cells: --separator ';' makes it 1.5")
            return self._match_by_place(table, wanted)
        # A column that has another's exact name does not stand in: 'X' is not found for 'x'.
        found = {name: table.named(name) for name in wanted}
        columns = {
            name: table.columns[i]
            for name, i in found.items()
            if i is not None and (table.names[i] == name or table.names[i] not in self.names)
        }
        if lacking := [name for name in wanted if name not in columns]:
            raise ValueError(
                f"the table lacks {listed(lacking)}, which the model needs: "
                f"its columns are {listed(table.names, 12)}"
            )
        for twin in set(table.names) - set(self.names):  # a repeated name is read as 'x (2)'
            name = twin.removesuffix(" (2)")
            if name in columns and (table.columns[table.find(twin)] != columns[name]).any():
                raise ValueError(f"two columns are named {name!r}: rename one")
        return list(columns.values())

    def _match_by_place(self, table: Table, wanted: list[str]) -> list[np.ndarray]:
        """The table is laid out as in training, with or without the target."""
        layouts = [list(self.names), [name for name in self.names if name != self.target.name]]
        readings, cause = {}, f"it has {len(table.names)}"
        # An empty column may be an input left blank, or no column at all.
        for names, columns in product(layouts, [table.columns, table.in_file]):
            if len(names) != len(columns):
                continue
            named = dict(zip(names, columns))
            if sign := self.target.name in named and self._sign_of_shift(named, wanted):
                cause = f"it has {len(table.names)}, with {sign}"
            else:
                readings[tuple(id(named[name]) for name in wanted)] = [named[n] for n in wanted]
        if len(readings) != 1:
            cause = "some are empty" if readings else cause
            raise ValueError(
                f"cannot match the columns by position: the model knows {len(self.names) - 1} "
                f"besides the target, and {cause}. Give the table a header that names "
                f"{listed((name for name in self.names if name in wanted), 12)}"
            )
        return readings.popitem()[1]

    def _sign_of_shift(self, named: dict[str, np.ndarray], wanted: list[str]) -> str | None:
        """Any sign that the one column too many is not the target, but numbers the rows."""
        first, cells = named[self.names[0]], named[self.target.name]
        if isinstance(self.target, Numeric):
            counts_up = first[:3].tolist() in (["0", "1", "2"], ["1", "2", "3"])
            is_shifted = counts_up and len(named) > 2 and self.names[0] in wanted
            return "what look like row numbers in the first" if is_shifted else None
        strays = [text for text in distinct(cells)[0] if numeral(text) and text not in PLACEHOLDERS]
        is_shifted = bool(strays) and (self.target.encode(cells, ".") == UNSEEN).all()
        return f"{strays[0]!r} where a class would be" if is_shifted else None

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Preprocessing":
        """From what `dataclasses.asdict` made of one."""
        columns = [*description["inputs"], description["target"]]
        *inputs, target = (KINDS[column["kind"]](**column) for column in columns)
        return cls(**{**description, "inputs": inputs, "target": target})


def _encode(column: Column, table: Table, i: int, notes: list[str]) -> np.ndarray:
    name, cells = column.name, table.columns[i]
    if isinstance(column, Categorical):
        codes = column.encode(cells, table.notation.mark)
        if unseen := dict.fromkeys(cells[codes == UNSEEN].tolist()):
            notes.append(f"took {listed(unseen, 3)} in {name!r} as average: not seen in training")
        return codes
    cure = None if column.words_are_blank else "count it as blank with --missing TEXT"
    values, _, unit, *_ = checked(table, i, table.numbers(i), cure)
    blanks = np.isnan(values)
    if unit != column.unit and not blanks.all():
        learned = f"in {column.unit}" if column.unit else "as bare numbers"
        mismatch = f"{table.cite(i, int(blanks.argmin()))}, but the model learned it {learned}"
        if unit:
            raise ValueError(f"{mismatch}: convert it")
        notes.append(f"{mismatch}: took its numbers to be {learned}")
    if blanks.any():
        notes.append(f"filled {counted(int(blanks.sum()), 'blank')} in {name!r} with the median")
    if (far := column.are_far(values)).any():
        notes.append(
            f"{table.cite(i, int(far.argmax()))}, far outside its training range, around "
            f"{column.fill:g}: is it in other units? ({counted(int(far.sum()), 'such row')} in all)"
        )
    return column.encode(values)


def learn_inputs(
    table: Table, inputs: Mapping[int, Numbers | None], training: np.ndarray, notes: list[str]
) -> tuple[list[Column], np.ndarray]:
    """Learn each input's encoding from the training rows. Returns those, and all rows encoded."""
    learned: list[tuple[Column, np.ndarray]] = []
    for i, numbers in inputs.items():
        name, cells, mark = table.names[i], table.columns[i], table.notation.mark
        if numbers and np.fmin.reduce(seen := numbers.values[training]) < np.fmax.reduce(seen):
            if blanks := int(np.isnan(numbers.values).sum()):
                notes.append(f"filled {counted(blanks, 'blank')} in {name!r} with the median")
            numeric = Numeric.learn(name, seen, numbers.unit, numbers.words_are_blank)
            learned.append((numeric, numeric.encode(numbers.values)))
            continue
        # One number among blanks is a category too: a tick.
        texts, codes = distinct(cells.astype(TEXT, copy=False))
        seen_texts = {texts[code]: n for code, n in Counter(codes[training].tolist()).items()}
        counts = categories_of(Counter(seen_texts), mark)
        if len(kept := dict(counts.most_common(MAX_CATEGORIES))) == 1:
            notes.append(f"set aside {name!r} ({'no values' if '' in kept else 'always the same'})")
            continue
        if len(kept) < len(counts):
            notes.append(f"kept the {len(kept)} most common categories in {name!r}")
        if "" in kept:
            notes.append(f"took blanks in {name!r} as a category of their own")
        categorical = Categorical(name, list(kept), [n / len(training) for n in kept.values()])
        learned.append((categorical, categorical.encode(np.array(texts, TEXT), mark)[codes]))
    if not learned:
        aside = [note for note in notes if note.startswith("set aside")]
        raise ValueError(f"no column is left to learn from: {', '.join(aside[:5])}")
    # Ordered by content, so that neither the columns' order nor their names change the model.
    learned.sort(key=lambda pair: pair[1][training[:100]].tolist())
    return [column for column, _ in learned], np.column_stack([x for _, x in learned]).astype(float)
