"""scikit-learn's interface to the recipe of `microgradopt train`. It needs scikit-learn."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import nn
from .datasets.splitting import same_rows
from .datasets.tables import Examples, Table
from .datasets.tables.cells import TEXT
from .datasets.tables.columns import Categorical, Numeric
from .datasets.tables.kinds import read_inputs
from .datasets.tables.preprocessing import Column, Preprocessing, learn_inputs
from .datasets.tables.spelling import Notation
from .training.data import checked_weights
from .training.from_table import network_for, train, usual_hidden
from .training.predictions import outputs_for


@contextmanager
def _without_options() -> Iterator[None]:
    """An error about a table ends by offering the command line's options, of no use here."""
    try:
        yield
    except ValueError as error:
        error.args = (re.sub(r", or [^:]*--[a-z].*", "", str(error)),)
        raise


@dataclass(repr=False, eq=False)
class _MLP(BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: int | Sequence[int] | None = None
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    l2: float | None = None
    dropout: float = 0.0
    learning_rate_init: float | None = None
    max_iter: int | None = None
    batch_size: int | str | None = "auto"
    random_state: int | np.random.RandomState | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the columns' encoding, choose L2 unless it is given, and train on all the rows."""
        examples = self._examples(X, y, sample_weight)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        hidden, lr, epochs = self.hidden_layer_sizes, self.learning_rate_init, self.max_iter
        hidden = usual_hidden(self.solver) if hidden is None else np.ravel(hidden).tolist()
        network = network_for(examples, hidden, self.activation, self.dropout, seed)
        trained = train(
            examples, network, optimizer=self.solver, lr=lr, epochs=epochs,
            batch_size=self.batch_size, l2=self.l2, seed=seed, progress=False,
        )  # fmt: skip
        self.network_, self.l2_, self.notes_ = network, trained.l2, examples.notes
        self.loss_curve_, self.n_iter_ = trained.history.loss, trained.history.epochs
        return self

    @_without_options()
    def _examples(self, X: Any, y: Any, weights: Any) -> Examples:
        y = validate_data(self, y=y, multi_output=get_tags(self).target_tags.multi_output)
        dtypes = X.dtypes if hasattr(X, "columns") else ()
        categories = [i for i, dtype in enumerate(dtypes) if str(dtype) == "category"]
        table = self._table(X, categories, reset=True, ensure_min_samples=2)
        check_consistent_length(table.rows, y)
        weights = np.ones(len(y)) if weights is None else checked_weights(weights, len(y))
        table, y, weights = table.on_rows(weights > 0), y[weights > 0], weights[weights > 0]

        # Equal rows become one of their total weight, and all are sorted. So a weight of 2 means
        # exactly what a second copy does, and the order of the rows does not matter.
        groups = same_rows([*table.columns, *y.reshape(len(y), -1).T])
        rows, notes = np.unique(groups, return_index=True)[1], list[str]()
        target, y = self._learn_target(y[rows])

        # Numbers are all kept as amounts. Text is judged as it would be in a file.
        text = [i for i, cells in enumerate(table.columns) if cells.dtype == TEXT]
        kinds = {i: "categorical" if i in categories else None for i in text}
        amounts = {i: table.numbers(i) for i in range(len(table.names)) if i not in kinds}
        inputs = read_inputs(table, kinds, None, notes) | amounts
        columns, X = learn_inputs(table, inputs, rows, notes)
        learned = Preprocessing(columns, target, table.names, True)
        totals = np.bincount(groups, weights)
        return Examples(learned, X[rows], y, np.arange(len(y)), rows[:0], notes, totals)

    def _table(self, X: Any, categories: Sequence[int], **checks: Any) -> Table:
        """X's columns: as floats where they can be, but as text for `categories`."""
        if hasattr(X, "select_dtypes") and not all(dtype.kind in "fiu" for dtype in X.dtypes):
            X = X.apply(lambda x: x.dt.total_seconds() if x.dtype.kind == "m" else x)  # durations
            X = X.astype(object).where(X.notna(), None)  # one blank for pandas' NA, NaT and NaN
        X = validate_data(
            self, X, accept_sparse=True, dtype=None, ensure_all_finite=False, **checks
        )
        X = X.toarray() if hasattr(X, "toarray") else X
        names = getattr(self, "feature_names_in_", [f"column {i}" for i in range(X.shape[1])])
        columns = [_column(name, X[:, i], i in categories) for i, name in enumerate(names)]
        return Table(list(names), columns, np.arange(len(X)), True, Notation(is_proven=True))

    @_without_options()
    def _outputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "network_")
        learned: Preprocessing = vars(self.network_)["preprocessing"]
        text = [learned.names.index(c.name) for c in learned.inputs if isinstance(c, Categorical)]
        return outputs_for(self.network_, learned, self._table(X, text, reset=False), [])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class MLPClassifier(ClassifierMixin, _MLP):  # type: ignore[misc]
    """A multilayer perceptron for labels, which scales and encodes raw columns by itself.

    A setting that is left as None is chosen from the data. `solver` is any method that `mg.fit`
    takes, `max_iter` counts epochs, and `l2` adds ½·l2·Σ weight² to the mean loss.

    >>> X, y = [[1, "red"], [2, "blue"], [8, "red"], [9, "blue"]], ["low", "low", "high", "high"]
    >>> MLPClassifier(random_state=0).fit(X, y).predict([[0, "red"], [10, "red"]]).tolist()
    ['low', 'high']
    """

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's most probable label."""
        best = self._outputs(X).argmax(1)  # first, for it checks that the model is fitted
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each row's probability for each of `classes_`."""
        return np.asarray(nn.softmax(self._outputs(X)))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithms of `predict_proba`, which stay finite where it would round to 0."""
        return np.asarray(nn.log_softmax(self._outputs(X)))

    def _learn_target(self, y: np.ndarray) -> tuple[Column, np.ndarray]:
        check_classification_targets(y)
        self.classes_, positions = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise ValueError(f"y has one class only, {self.classes_[0]}: it needs two or more")
        return Categorical("y", list(map(str, self.classes_)), ()), positions


class MLPRegressor(RegressorMixin, _MLP):  # type: ignore[misc]
    """Like `MLPClassifier`, for one or several columns of numbers, which it scales too."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predictions in the units of y, with a column for each target if there are several."""
        outputs = self._outputs(X).T
        y = np.column_stack([target.decode(row) for target, row in zip(self._targets, outputs)])
        return y[:, 0] if len(self._targets) == 1 else y

    def _learn_target(self, y: np.ndarray) -> tuple[Column, np.ndarray]:
        amounts = check_array(y.reshape(len(y), -1), dtype=np.float64, input_name="y").T
        self._targets = [Numeric.learn("y", values) for values in amounts]
        scaled = [target.encode(values) for target, values in zip(self._targets, amounts)]
        return self._targets[0], np.column_stack(scaled)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _column(name: str, cells: np.ndarray, is_category: bool) -> np.ndarray:
    with suppress(TypeError, ValueError):
        cells = cells if is_category else cells.astype(np.float64)
    if is_category or cells.dtype != np.float64:
        plain = [int(cell) if isinstance(cell, bool) else cell for cell in cells.tolist()]
        return np.array(["" if cell is None else str(cell) for cell in plain], TEXT)
    if np.isinf(cells).any():
        raise ValueError(f"X has an infinity in {name!r}: make it a number, or NaN for a blank")
    return cells
