"""A saved model's answers for the rows of a table, as comma-separated text."""

import csv
import io
import re
from dataclasses import dataclass

import numpy as np

from .. import nn
from ..datasets.tables import Table
from ..datasets.tables.columns import Numeric
from ..datasets.tables.preprocessing import Preprocessing
from ..engine.ops import Array
from .saving import preprocessing_of
from .task import predict

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Expanding(nn.Module):
    """A network behind its one-hot step, so that only a batch of wide rows exists at a time."""

    def __init__(self, preprocessing: Preprocessing, network: nn.Module) -> None:
        self.preprocessing, self.network = preprocessing, network

    def forward(self, encoded: Array) -> Array:
        return self.network(self.preprocessing.expand(encoded))


@dataclass
class Predictions:
    values: np.ndarray  # for each row, a label or a number in the target's units
    classes: list[str]  # empty for a regression
    probabilities: np.ndarray  # for each row and class
    notes: list[str]  # what was skipped or filled in

    def to_csv(self) -> str:
        """The column `prediction`, and a column `probability_<label>` for each class."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["prediction", *(f"probability_{label}" for label in self.classes)])
        spelled = {label: as_cell(label) for label in self.classes}
        for value, chances in zip(self.values.tolist(), self.probabilities):
            writer.writerow([spelled.get(value, value), *chances.tolist()])
        return text.getvalue()


def as_cell(label: str) -> str:
    """A spreadsheet would run a label that starts like a formula, unless an apostrophe leads.

    >>> [as_cell(label) for label in ["=1+1", "-1", "-x"]]
    ["'=1+1", '-1', "'-x"]
    """
    is_formula = label.startswith(tuple("=+-@\t\r＝＋－＠")) and not _NUMBER.fullmatch(label)
    return "'" + label if is_formula else label


def outputs_for(
    model: nn.Module, preprocessing: Preprocessing, table: Table, notes: list[str]
) -> np.ndarray:
    """The logits, or the scaled numbers, for each row."""
    with np.errstate(over="ignore"):
        X = preprocessing.encode(table, notes)
    if len(huge := table.rows[(np.abs(X) > 1e100).any(1)]):
        raise ValueError(f"row {huge[0]} has a number too large for the model")
    return predict(Expanding(preprocessing, model), X)


def predict_table(model: nn.Module, table: Table) -> Predictions:
    """One prediction for each row, by a model that was trained on a table."""
    preprocessing = preprocessing_of(model)
    if preprocessing is None:
        raise ValueError("the model was not trained on a table, so it knows no columns")
    notes, target = list(table.notes), preprocessing.target
    outputs = outputs_for(model, preprocessing, table, notes)
    if isinstance(target, Numeric):
        return Predictions(target.decode(outputs[:, 0]), [], outputs[:, :0], notes)
    classes = list(target.categories)
    labels = np.array(classes, object)[outputs.argmax(1)]
    return Predictions(labels, classes, np.asarray(nn.softmax(outputs)), notes)
