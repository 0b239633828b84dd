"""Linear models on a Dask collection. Rows, labels and weights stay on the workers."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from itertools import accumulate, pairwise
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed
from sklearn.base import clone, is_classifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from dualsvm._estimators.inputs import checked_targets, checked_weights, float_rows, is_dask
from dualsvm._estimators.labels import refuse_row_numbers
from dualsvm._estimators.many_outputs import has_many_columns
from dualsvm._estimators.on_dask import chunks_of, current_client, scipy_or_dense
from dualsvm._estimators.progress import fit_bar
from dualsvm._linear.design import design_of
from dualsvm._linear.problem import OneVsRest
from dualsvm._linear.solve import runs_from
from dualsvm._problems.model import LinearModel
from dualsvm._runtime.threads import ThreadPool


class _Summary(NamedTuple):
    """What the client needs to know about one chunk."""

    n_features: int
    labels: Any  # Each label once. In regression it is a single 0.
    totals: Any  # The total weight of each label.


def fit_on_cluster(
    estimator: Any, X: Any, y: Any, sample_weight: Any, started: float
) -> LinearModel:
    _refuse_other_forms(estimator)
    if has_many_columns(y):
        raise ValueError(
            f"On a Dask collection {type(estimator).__name__} takes one column as y, and not many "
            "outputs. Fit each column in turn, or fit X.compute() on this machine."
        )
    client = current_client()
    lazy_chunks = chunks_of(X)
    blank = clone(estimator)
    # These need `distributed`, and `current_client` has just made sure that it is installed.
    from dualsvm._linear.chunks import Chunks
    from dualsvm._linear.on_cluster import solve_on_cluster

    with ExitStack() as stack, ExitStack() as inputs:

        def hold(tasks: Sequence[Any], until: ExitStack = inputs) -> list[Any]:
            """Compute the tasks, and keep their results on the workers until this stack closes."""
            futures = client.compute(list(tasks))
            for future in futures:
                until.callback(future.release)
            return list(futures)

        def gathered(tasks: Sequence[Any]) -> list[Any]:
            return list(client.gather(hold(tasks)))

        rows = hold(lazy_chunks)
        shared = delayed(blank, traverse=False)
        counts = gathered([delayed(_count)(each) for each in rows])
        if sum(counts) == 0:
            raise ValueError("X has no rows: all its chunks are empty. A fit needs at least one.")
        # Checking a single row raises the same errors as a fit in one process would.
        if y is None:
            checked_targets(blank, y, 1)
        if isinstance(sample_weight, str | dict):
            checked_weights(sample_weight, 1)
        targets = _aligned(y, counts, hold, gathered)
        weights = _aligned(sample_weight, counts, hold, gathered)
        checked = hold(
            [
                delayed(_checked)(shared, rows[index], targets[index], weights[index])
                for index, count in enumerate(counts)
                if count > 0
            ]
        )
        summaries = gathered([delayed(_summary)(shared, each) for each in checked])
        problems, fields = _posed(blank, X, summaries, sum(counts))
        posed = delayed((problems, fields.get("classes")), traverse=False)
        held = hold([delayed(_chunk)(each, posed) for each in checked], stack)
        chunks = stack.enter_context(closing(Chunks(client, held)))
        inputs.close()
        with fit_bar(estimator, problems.size) as bar:
            settings = estimator._settings(started, bar, polish=False)
            starts = estimator._starts(problems, fields["shape_fit"], columns=None)
            runs = runs_from(problems.size, settings, starts)
            with np.errstate(all="ignore"):
                solve_on_cluster(chunks, runs)
            model = estimator._model_of(problems, runs, fields, columns=None)
            bar.finish(model.certificate)
    return model


def _refuse_other_forms(estimator: Any) -> None:
    estimator._check_parameters()
    if not estimator._form.is_squared or estimator._form.is_l1:
        wanted = "loss='squared_epsilon_insensitive'"
        if is_classifier(estimator):
            wanted = "loss='squared_hinge', penalty='l2' and multi_class='ovr'"
        raise ValueError(
            f"On a Dask collection {type(estimator).__name__} needs {wanted}. Use that, or fit "
            "X.compute() on this machine."
        )
    if getattr(estimator, "probability", False):
        raise ValueError(
            "probability=True cannot be fitted on a Dask collection. Fit without it and calibrate "
            "on held-out rows with CalibratedClassifierCV(FrozenEstimator(model)), or fit "
            "X.compute() on this machine."
        )


def _aligned(
    values: Any, counts: list[int], hold: Callable[..., Any], gathered: Callable[..., Any]
) -> list[Any]:
    """The values of each chunk of X, however they are chunked themselves."""
    spans = list(pairwise(accumulate([0, *counts])))
    if values is None or isinstance(values, Number):
        return [values] * len(counts)
    if is_dask(values):
        pieces = hold(np.ravel(values.to_delayed()) if hasattr(values, "ndim") else [values])
        sizes = gathered([delayed(_count)(each) for each in pieces])
    else:
        values = np.asarray(values)
        sizes = [len(values)]
    if sum(sizes) != sum(counts):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {sum(counts)} rows "
            f"and y or sample_weight has {sum(sizes)}. Give one value for each row."
        )
    if not is_dask(values):
        return [values[first:last] for first, last in spans]
    starts = np.cumsum([0, *sizes])
    aligned = []
    for first, last in spans:
        own = slice(starts.searchsorted(first, "right") - 1, starts.searchsorted(last))
        skip = int(first - starts[own.start])
        aligned.append(delayed(_joined)(pieces[own], skip, skip + last - first))
    return aligned


def _posed(
    blank: Any, X: Any, summaries: list[_Summary], n_rows: int
) -> tuple[Any, dict[str, Any]]:
    """Each chunk's labels stand in for its rows, with their total weights."""
    widths = sorted({summary.n_features for summary in summaries})
    if len(widths) > 1:
        raise ValueError(f"X's chunks have {widths} columns. They must all have the same.")
    # Each label is listed twice, or scikit-learn would warn that most labels are unique.
    labels = np.concatenate([summary.labels for summary in summaries]).repeat(2)
    refuse_row_numbers(len(np.unique(labels)), n_rows)
    totals = np.concatenate([summary.totals for summary in summaries]).repeat(2) / 2
    problems, fields = blank._pose(labels, len(labels), checked_weights(totals, len(totals)))
    named = clone(blank)
    validate_data(named, X._meta, skip_check_array=True)
    names = getattr(named, "feature_names_in_", None)
    return problems, fields | {"shape_fit": (n_rows, widths[0]), "feature_names": names}


def _count(chunk: Any) -> int:
    return int(np.shape(chunk)[0])


def _joined(pieces: list[Any], first: int, last: int) -> Any:
    return np.concatenate([np.asarray(piece) for piece in pieces])[first:last]


def _checked(blank: Any, X: Any, y: Any, weights: Any) -> tuple[Any, ...]:
    """On a worker, one chunk's design matrix, targets and weights."""
    X = float_rows(clone(blank), scipy_or_dense(X), reset=True, as_given=True)
    y = checked_targets(blank, y, X.shape[0], None if is_classifier(blank) else np.float64)
    weights = np.broadcast_to(1.0 if weights is None else weights, len(y))
    if weights.any():  # A whole chunk may be left out.
        weights = checked_weights(weights, len(y))
    return design_of(X, blank._constant, ThreadPool()), np.array(y), np.array(weights, np.float64)


def _summary(blank: Any, checked: tuple[Any, ...]) -> _Summary:
    design, y, weights = checked
    if not is_classifier(blank):
        return _Summary(design.rows.n_features, np.zeros(1), weights.sum(keepdims=True))
    if y.dtype.kind == "f" and (y != np.floor(y)).any():
        check_classification_targets(y)
    labels, codes = np.unique(y, return_inverse=True)
    return _Summary(design.rows.n_features, labels, np.bincount(codes, weights))


def _chunk(checked: tuple[Any, ...], posed: tuple[Any, Any]) -> Any:
    """On a worker, one chunk's part of the problems."""
    from dualsvm._linear.chunks import Chunk  # It needs `distributed`, which is optional.

    design, y, weights = checked
    problems, classes = posed
    if not isinstance(problems, OneVsRest):
        return Chunk(design, problems._replace(targets=y, weights=weights))
    codes = np.searchsorted(classes, y).clip(max=len(classes) - 1)
    weights = np.where(classes[codes] == y, weights, 0.0)  # A class of weight 0 is not listed.
    return Chunk(design, problems._replace(codes=codes, weights=weights))
