"""Taking a matrix as y: its checks, and the estimator of each of its columns."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils.validation import check_array

from dualsvm._estimators.base import SVMEstimator
from dualsvm._estimators.inputs import in_this_process, require_one_for_each_row
from dualsvm._estimators.labels import listed_weights
from dualsvm._problems.outputs import one_output
from dualsvm._runtime.types import Bools, Floats, Ints

ESTIMATORS_ATTRIBUTE = {
    "estimators_": """sequence of estimators
        After a fit to a matrix y, the fitted estimator of each column. Use it to explain, diagnose,
        plot, compress or export one output.""",
}


def has_many_columns(y: Any) -> bool:
    """Whether y is a matrix. A single column counts as a vector, as in scikit-learn's SVMs."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if isinstance(y, Sequence) or (not hasattr(y, "shape") and hasattr(y, "__array__")):
        with suppress(ValueError):  # Rows of different lengths are refused later, as a vector.
            shape = np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def checked_target_matrix(estimator: Any, y: Any, n_rows: int) -> Floats:
    """The targets, of shape (n_outputs, n_rows)."""
    y = check_array(
        in_this_process(y), accept_sparse="csc", dtype=float, input_name="y", estimator=estimator
    )
    require_one_for_each_row(y.shape[0], n_rows)
    return y.T.toarray(order="C") if sp.issparse(y) else np.array(y.T, order="C")


class LabelMatrix(NamedTuple):
    """Checked labels. Only the rows that have weight decide whether a label is constant."""

    is_present: Bools  # (n_labels, n_rows)
    constants: Floats  # (n_labels,) +1 if it is always present, −1 if never, and otherwise 0.
    class_weight: Floats  # (n_labels, 2) The weights of the rows without the label and with it.

    @property
    def varying(self) -> Ints:
        """The labels that pose a problem."""
        return np.flatnonzero(self.constants == 0)

    def model_fields(self) -> dict[str, Any]:
        n_labels = len(self.constants)
        return {
            "n_outputs": n_labels,
            "classes": np.arange(n_labels),
            "class_weight": self.class_weight,
        }


def checked_label_matrix(estimator: Any, y: Any, n_rows: int, weights: Floats) -> LabelMatrix:
    is_present = _indicators(estimator, y)
    require_one_for_each_row(is_present.shape[1], n_rows)
    totals = np.array([np.bincount(column, weights, minlength=2) for column in is_present])
    has_weight = totals > 0
    constants = np.select([~has_weight[:, 0], ~has_weight[:, 1]], [1.0, -1.0], 0.0)

    class_weight = np.ones(totals.shape)
    if isinstance(estimator.class_weight, dict):
        class_weight[:] = _weights_of_absent_and_present(estimator.class_weight)
    elif estimator.class_weight == "balanced":
        varying = constants == 0
        class_weight[varying] = weights.sum() / (2 * totals[varying])
    return LabelMatrix(is_present, constants, class_weight)


def _indicators(estimator: Any, y: Any) -> Bools:
    """Whether each label is present in each row, in an array of shape (n_labels, n_rows)."""
    y = in_this_process(y)
    if sp.issparse(y):
        y = sp.csc_array(y, copy=True)
        y.sum_duplicates()
        entries = y.data
    else:
        y = np.asarray(y)
        entries = y
    try:
        is_valid = bool(((entries == 0) | (entries == 1)).all())
    except TypeError:  # pandas' missing value cannot be compared.
        is_valid = False
    if not is_valid:
        raise ValueError(
            f"y has {y.shape[1]} columns, so {type(estimator).__name__} takes it as a matrix of "
            "labels, which must hold only 0 and 1. MultiLabelBinarizer makes one from lists of "
            "labels. For columns of several classes each, use MultiOutputClassifier."
        )
    if sp.issparse(y):
        return y.T.astype(bool).toarray(order="C")
    return np.array(y.T, dtype=bool, order="C")


def _weights_of_absent_and_present(class_weight: dict[Any, Any]) -> Floats:
    if not class_weight.keys() <= {0, 1} or not listed_weights(class_weight, [0, 1]).all():
        raise ValueError(
            "With a matrix of labels, class_weight must be 'balanced', or give positive weights to "
            f"0 (a label is absent) and 1 (it is present), but it is {class_weight}."
        )
    return listed_weights(class_weight, [0, 1])


class ManyOutputs(SVMEstimator):
    """A base of the estimators that take a matrix as y."""

    _takes_many_outputs = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if tags.classifier_tags is None:
            tags.target_tags.multi_output = True
        else:
            tags.classifier_tags.multi_label = True
        return tags

    @property
    def estimators_(self) -> Sequence[Any]:
        """After a fit to a matrix y, the fitted estimator of each column."""
        if self._fitted().n_outputs is None:
            raise AttributeError("estimators_ is only available after a fit to a matrix y")
        return _OutputEstimators(self)


class _OutputEstimators(Sequence[Any]):
    """Each estimator is built when it is asked for, since it holds a copy of its vectors."""

    def __init__(self, estimator: Any) -> None:
        self._blank = clone(estimator)
        self._model = estimator._fitted()
        # A linear model keeps these two outside its model, until it is stored.
        self._multipliers = getattr(estimator, "_multipliers", ())
        self._weights = getattr(estimator, "_weights", None)

    def __len__(self) -> int:
        return int(self._model.n_outputs)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[output] for output in chosen]
        estimator = clone(self._blank)._adopt(one_output(self._model, chosen))
        if self._multipliers:
            estimator._multipliers = [self._multipliers[chosen]]
            estimator._weights = self._weights
        return estimator

    def __repr__(self) -> str:
        return f"<{len(self)} fitted {type(self._blank).__name__}>"
