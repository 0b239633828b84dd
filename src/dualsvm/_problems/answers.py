"""From kernel sums to decision values, and from those to labels. This file needs NumPy alone.

Fitted models, folds and `load_predictor` all read their answers here.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualsvm._problems.model import LinearModel, Model
from dualsvm._problems.pairs import class_scores, winners
from dualsvm._runtime.types import Floats, Ints

# The free support vectors of a stored one-class model may miss its boundary by this share of its
# offset, through round-off alone.
ON_THE_BOUNDARY = 1e-12


def decision_values(
    sums: Floats, intercept: Floats | float, self_similarities: Floats | None = None
) -> Floats:
    """Turn the sums Σ β k(vector, x) into decision values. It overwrites `sums`.

    `sums` has the shape (n_rows, n_functions). SVDD also passes k(x, x) for each row, because its
    decision value is R² − |φ(x) − centre|², which is 2 Σ β k(vector, x) − k(x, x) + intercept.
    """
    if self_similarities is not None:
        sums *= 2
        sums -= self_similarities[:, None]
    sums += intercept
    return sums


def require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            "The kernel's values overflow on these rows. Scale them as the training data were."
        )


class Answers(NamedTuple):
    """The rules by which decision values, of shape (n_rows, n_functions), become answers.

    Pickles hold these fields by position, so a new one goes at the end.
    """

    classes: NDArray[Any] | None = None
    break_ties: bool = False
    by_pair: bool = False  # `decisions` gives a column for each pair, and not for each class.
    label_order: Ints | None = None
    offset: float | None = None  # Only a one-class model has one.
    one_vs_rest: bool = False  # The functions belong to classes, as in LinearSVC, and not to pairs.
    by_output: bool = False  # The functions belong to the columns of a matrix y.

    def predictions(self, values: Floats) -> NDArray[Any]:
        """What `predict` returns."""
        if self.by_output:
            return values if self.classes is None else (values > 0).astype(np.int64)
        if self.classes is not None:
            return self.classes[self._class_indices(values, len(self.classes))]
        decisions = self.decisions(values)
        if self.offset is None:
            return decisions
        return np.where(decisions >= 0, 1, -1)

    def decisions(self, values: Floats) -> Floats:
        """What `decision_function` returns."""
        n_functions = values.shape[1]
        if n_functions == 0:  # A fold with a single class has no function.
            return np.zeros(len(values))
        if n_functions > 1:
            if self.classes is None or self.by_pair or self.one_vs_rest or self.by_output:
                return values
            return class_scores(values, len(self.classes))
        if self.offset is None:
            return values[:, 0]
        is_on_boundary = np.abs(values[:, 0]) <= ON_THE_BOUNDARY * abs(self.offset)
        return np.where(is_on_boundary, 0.0, values[:, 0])

    def check_tie_rule(self) -> None:
        if self.break_ties and self.by_pair:
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

    def _class_indices(self, values: Floats, n_classes: int) -> Ints:
        if n_classes == 1:  # A fold may hold a single class.
            return np.zeros(len(values), np.intp)
        if not self.one_vs_rest:
            return winners(values, n_classes, self.break_ties, self.label_order)
        if values.shape[1] > 1:
            return values.argmax(axis=1)
        # As in scikit-learn, a value of 0 is the first class of LinearSVC but the second of SVC.
        return (values[:, 0] > 0).astype(np.intp)


def answers_of(
    model: Model | LinearModel, parameters: Mapping[str, Any], is_one_class: bool
) -> Answers:
    """The rules of a model, given the parameters of its estimator."""
    if model.n_outputs is not None:
        return Answers(model.classes, by_output=True)
    if isinstance(model, LinearModel):
        return Answers(model.classes, one_vs_rest=True)
    offset = None
    if is_one_class:
        offset = -(model.intercept[0] if model.squared_radius is None else model.squared_radius)
    return kernel_answers(parameters, model.classes, model.label_order, offset)


def kernel_answers(
    parameters: Mapping[str, Any],
    classes: NDArray[Any] | None,
    label_order: Ints | None = None,
    offset: float | None = None,
) -> Answers:
    """The rules of a kernel estimator with these parameters."""
    return Answers(
        classes=classes,
        break_ties=bool(parameters.get("break_ties")),
        by_pair=parameters.get("decision_function_shape") == "ovo",
        label_order=label_order,
        offset=offset,
    )
