"""From a table's columns to a network's inputs. It is learned once and saved with the model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ...engine.ops import Array
from .columns import UNSEEN, Categorical, Numeric, checked
from .kinds import Useless, learn_column
from .spelling import distinct, numeral
from .table import Table, counted, listed

Column = Numeric | Categorical
KINDS: dict[str, type[Column]] = {"numeric": Numeric, "categorical": Categorical}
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
    def _features(self) -> tuple[Array, Array, Array]:
        """For each of the network's inputs: its column, its category (or none), and its mean."""
        features: list[tuple[int, int, float]] = []
        for i, column in enumerate(self.inputs):
            if isinstance(column, Numeric):
                features.append((i, UNSEEN, 0.0))
            else:
                features += [(i, *pair) for pair in enumerate(column.shares)]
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

    def encode(self, table: Table, notes: list[str]) -> Array:
        """A new table's rows. What had to be filled in is added to `notes`."""
        encoded = np.empty((len(table), len(self.inputs)))
        table = replace(table, names=self._wanted, columns=self._match(table, notes))
        for i, (column, cells) in enumerate(zip(self.inputs, table.columns)):
            if isinstance(column, Categorical):
                encoded[:, i] = column.encode(cells, table.notation.mark)
                if len(unseen := cells[encoded[:, i] == UNSEEN]):
                    which = listed(dict.fromkeys(unseen.tolist()), 3)
                    notes.append(
                        f"took {which} in {column.name!r} as average: not seen in training"
                    )
                continue
            numbers = table.numbers(i)
            cure = None if column.words_are_blank else "count it as blank with --missing TEXT"
            values = checked(table, i, numbers, cure)
            if numbers.unit not in ("", column.unit):
                cell = table.cite(i, int(np.argmin(np.isnan(values))))
                unit = f"in {column.unit}" if column.unit else "as bare numbers"
                raise ValueError(f"{cell}, but the model learned it {unit}: convert it")
            if blanks := int(np.isnan(values).sum()):
                notes.append(
                    f"filled {counted(blanks, 'blank')} in {column.name!r} with the median"
                )
            encoded[:, i] = column.encode(values)
        return encoded

    @property
    def _wanted(self) -> list[str]:
        return [column.name for column in self.inputs]

    def _match(self, table: Table, notes: list[str]) -> list[Array]:
        """The cells of each input: by name if both tables have names, or else by position."""
        wanted = self._wanted
        if not (table.has_header and (self.has_header or set(wanted) <= set(table.names))):
            notes.append("matched the columns by position, for want of a header")
            if len(self.names) == 2 and _may_be_halves(table):
                notes.append("took 1,5 and the like as two cells: --separator ';' makes it 1.5")
            return self._match_by_place(table, wanted)
        found, own_names = [table.named(name) for name in wanted], set(self.names)
        # A column stands for one input only: 'X' is not found in the place of 'x' as well.
        lacking = [
            name
            for name, i in zip(wanted, found)
            if i is None or (table.names[i] != name and table.names[i] in own_names)
        ]
        if lacking:
            raise ValueError(
                f"the table lacks {listed(lacking)}, which the model needs: "
                f"its columns are {listed(table.names, 12)}"
            )
        columns = [i for i in found if i is not None]
        new_names = set(table.names) - own_names
        for i in columns:
            twin = f"{table.names[i]} (2)"  # how a repeated name is read
            if twin in new_names and (table.columns[table.find(twin)] != table.columns[i]).any():
                raise ValueError(f"two columns are named {table.names[i]!r}: rename one")
        return [table.columns[i] for i in columns]

    def _match_by_place(self, table: Table, wanted: list[str]) -> list[Array]:
        """The table is laid out as in training, with or without the target."""
        layouts = [list(self.names), [name for name in self.names if name != self.target.name]]
        readings, cause = set(), f"it has {len(table.names)}"
        # An empty column may be an input left blank, or no column at all.
        for names, places in product(layouts, [table.places, range(table.width)]):
            if len(names) != len(places):
                continue
            place_of = dict(zip(names, places))
            if self.target.name in place_of and (
                stray := self._stray_number(table, place_of[self.target.name])
            ):
                cause = f"it has {len(table.names)}, with {stray!r} where a class would be"
            else:
                readings.add(tuple(place_of[name] for name in wanted))
        if len(readings) != 1:
            cause = "some are empty" if readings else cause
            raise ValueError(
                f"cannot match the columns by position: the model knows {len(self.names) - 1} "
                f"besides the target, and {cause}. Give the table a header that names "
                f"{listed((name for name in self.names if name in wanted), 12)}"
            )
        return [table.at_place(place) for place in readings.pop()]

    def _stray_number(self, table: Table, place: int) -> str | None:
        """A number in a column with none of the target's classes: the columns have shifted."""
        cells = table.at_place(place)
        if isinstance(self.target, Numeric):
            return None
        if (self.target.encode(cells, table.notation.mark) != UNSEEN).any():
            return None
        numbers = (text for text in distinct(cells)[0] if numeral(text))
        return next((text for text in numbers if text not in PLACEHOLDERS), None)

    def describe(self) -> dict[str, Any]:
        """As plain data, which `from_description` takes back."""

        def tagged(column: Column) -> dict[str, Any]:
            return {"kind": type(column).__name__.lower(), **asdict(column)}

        columns = {"inputs": list(map(tagged, self.inputs)), "target": tagged(self.target)}
        return asdict(self) | columns

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Preprocessing":
        def column(tagged: Mapping[str, Any]) -> Column:
            return KINDS[tagged["kind"]](**{k: v for k, v in tagged.items() if k != "kind"})

        inputs, target = list(map(column, description["inputs"])), column(description["target"])
        return cls(**{**description, "inputs": inputs, "target": target})


def _may_be_halves(table: Table) -> bool:
    """Two columns of whole numbers between commas could as well be one with decimal commas."""
    if table.notation.separator != "," or len(table.columns) != 2:
        return False
    return all(np.strings.isdecimal(np.strings.lstrip(c, "-")).all() for c in table.columns)


def learn_inputs(
    table: Table, kinds: Mapping[int, str | None], training: Array, notes: list[str]
) -> tuple[list[Column], Array]:
    """Learn these columns from the training rows. Returns those of use, and all rows encoded."""
    learned, reasons, details = [], [], list[str]()
    for position, kind in kinds.items():
        try:
            if kind == "ignore":
                raise Useless("as asked")
            learned.append(learn_column(table, position, training, kind, details))
        except Useless as reason:
            reasons.append(f"{table.names[position]!r} ({reason})")
    if not learned:
        raise ValueError(
            f"no column is left to learn from: set aside {', '.join(reasons[:5])}. "
            "--numeric or --categorical keeps a column"
        )
    if numeric := [c.name for c, _ in learned if isinstance(c, Numeric)]:
        notes.append(f"scaled as numbers: {listed(numeric, 20)}")
    if categorical := [c.name for c, _ in learned if isinstance(c, Categorical)]:
        notes.append(f"encoded as categories: {listed(categorical, 20)}")
    notes += details + [f"set aside {reason}" for reason in reasons]
    # Ordered by content, so that neither the columns' order nor their names change the model.
    learned.sort(key=lambda pair: pair[1][training[:100]].tolist())
    return [column for column, _ in learned], np.column_stack([x for _, x in learned]).astype(float)
