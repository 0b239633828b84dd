"""Reading predictions off fits."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from dualsvm._estimators.labels import listed_weights
from dualsvm._kernels.given import count_rows
from dualsvm._runtime.types import Ints
from dualsvm.model_selection._candidates import Candidate, candidates_of, final_of
from dualsvm.model_selection._engine import Engine
from dualsvm.model_selection._folds import Advance
from dualsvm.model_selection._splits import (
    Readings,
    Request,
    Split,
    Trial,
    checked_splits,
    is_partition,
)


class PredictionReader:
    """Reads what some methods say of the rows. A classifier's readings also have "classes"."""

    def __init__(self, *methods: str) -> None:
        self._methods = frozenset(methods)

    def methods_for(self, candidate: Candidate) -> frozenset[str] | None:
        is_shared = self._methods <= {"predict", "decision_function"}
        has_all = all(hasattr(candidate.final, method) for method in self._methods)
        return self._methods if is_shared and has_all else None

    def of_responses(
        self,
        estimator: Any,
        classes: NDArray[Any] | None,
        responses: dict[str, NDArray[Any]],
        rows: Ints,
        label_rows: Ints,
    ) -> Readings:
        return responses if classes is None else responses | {"classes": classes[None]}

    def of_model(self, model: Any, X: Any, rows: Ints, label_rows: Ints) -> Readings:
        readings = {method: np.asarray(getattr(model, method)(X))[None] for method in self._methods}
        classes = getattr(model, "classes_", None)
        return readings if classes is None else readings | {"classes": np.asarray(classes)[None]}


def in_row_order(splits: Sequence[Split], trials: Sequence[Trial], method: str) -> NDArray[Any]:
    """The answers of one candidate, on splits that hold out no row twice."""
    answers = np.concatenate([trial.test[method][0] for trial in trials])
    return answers[np.concatenate([split.test for split in splits]).argsort()]


def with_every_class_weighted(model: Any, y: Any) -> Any:
    """A clone whose `class_weight`, if it is a dict, is valid whichever classes a fold has."""
    model = clone(model)
    final = final_of(model)
    if isinstance(getattr(final, "class_weight", None), dict):
        classes = np.unique(y).tolist()
        weights = listed_weights(final.class_weight, classes).tolist()
        final.class_weight = dict(zip(classes, weights, strict=True))
    return model


def held_out_answers(
    estimator: Any,
    points: Sequence[dict[str, Any]],
    X: Any,
    y: Any,
    pairs: Iterable[Any],
    reader: PredictionReader,
    sample_weight: Any = None,
    advance: Advance = lambda n_fits: None,
) -> list[Trial]:
    """What the estimator, at each point's parameters, says of each split's held-out rows.

    The trials are in the order of the splits, and then of the points. A fold that is left with
    one class predicts that class.
    """
    splits = checked_splits(pairs, count_rows(X), len(points))
    candidates = candidates_of(with_every_class_weighted(estimator, y), points)
    engine = Engine(candidates, X, y, {"sample_weight": sample_weight}, predicts_lone_class=True)
    trials = engine.run(splits, Request(reader), advance)
    engine.warn_if_short(stacklevel=3)
    return trials


def cross_val_predictions(
    estimator: Any, X: Any, y: Any, pairs: Iterable[Any], sample_weight: Any = None
) -> NDArray[Any]:
    """Each row's prediction by the fold that holds it out, as LIBSVM's `-v` makes them."""
    pairs = list(pairs)
    splits = checked_splits(pairs, count_rows(X))
    if not is_partition(splits, count_rows(X)):
        raise ValueError("The splits must hold out each row exactly once. Use KFold or its kin.")
    trials = held_out_answers(
        estimator, [{}], X, y, pairs, PredictionReader("predict"), sample_weight
    )
    return in_row_order(splits, trials, "predict")
