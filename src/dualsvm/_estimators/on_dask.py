"""Dask arrays and DataFrames as input: held on the cluster for a fit, mapped for a prediction."""

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import validate_data

from dualsvm._estimators.inputs import checked_rows, computed
from dualsvm._estimators.parameters import check_parameters
from dualsvm._problems.model import LinearModel, Model
from dualsvm._runtime.types import Floats, Matrix


@contextmanager
def on_cluster(
    estimator: BaseEstimator, X: Any, y: Any = None, sample_weight: Any = None
) -> Iterator[tuple[Any, Any, Any]]:
    """Hold X on the workers for as long as the context lasts, however it ends.

    It gives those rows, and y and the weights, which are brought into this process.
    """
    check_parameters(estimator)
    _refuse_what_a_cluster_cannot_fit(estimator)
    client = current_client()
    # These need `distributed`, and `current_client` has just made sure that it is installed.
    from dualsvm._backends.cluster.backend import ClusterRows
    from dualsvm._backends.cluster.workers import Workers

    # Whatever the kernel, chunks must be numbers, since their rows are stacked and hashed.
    kernel = "rbf" if callable(estimator.kernel) else estimator.kernel
    checker = delayed(clone(estimator).set_params(kernel=kernel), traverse=False)
    chunks = [delayed(_checked_chunk)(checker, chunk) for chunk in chunks_of(X)]
    y, sample_weight = computed(y, sample_weight)
    with closing(Workers(client, chunks)) as workers:
        yield ClusterRows(workers, X._meta), y, sample_weight


def lazy_answers(
    estimator: Any, model: Model | LinearModel, X: Any, read: Callable[[Floats], Any]
) -> da.Array:
    """A chunk of answers for each chunk of rows, from the model as it is now."""
    chunks = chunks_of(X)
    _check_columns(estimator, model, X)
    no_answers = read(np.zeros((1, model.n_functions)))[:0]
    # Pickling now keeps a later fit from changing the answers.
    snapshot = copy.copy(estimator)
    snapshot.n_jobs = estimator.n_jobs or 1  # Dask already runs the chunks side by side.
    shipped = delayed(pickle.loads)(cloudpickle.dumps((snapshot, read)))

    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(chunks)
    pieces = []
    for chunk, length in zip(chunks, lengths, strict=True):
        answers = delayed(_answer)(shipped, chunk, no_answers)
        pieces.append(da.from_delayed(answers, (length, *no_answers.shape[1:]), meta=no_answers))
    return da.concatenate(pieces)


def _check_columns(estimator: Any, model: Model | LinearModel, X: Any) -> None:
    """Refuse the wrong columns now, and not when the answers are computed."""
    if isinstance(model, Model) and model.open_width:
        return
    if not isinstance(X, da.Array):
        validate_data(estimator, X._meta, reset=False, skip_check_array=True)
    elif not np.isnan(X.shape[1]):
        validate_data(estimator, np.empty((0, X.shape[1])), reset=False, skip_check_array=True)


def current_client() -> Any:
    if find_spec("distributed") is None:
        raise ImportError(
            "Fitting a Dask collection needs dask.distributed. Install dualsvm with its dask "
            "extra, or fit X.compute() on this machine."
        )
    from distributed import get_client

    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, but there is no Dask client to fit it on. Start one with "
            "dask.distributed.Client(), or fit X.compute() on this machine."
        ) from None


def _refuse_what_a_cluster_cannot_fit(estimator: BaseEstimator) -> None:
    if estimator.kernel == "precomputed":
        raise ValueError(
            "A precomputed kernel cannot be fitted on a Dask cluster. Pass the rows with the "
            "kernel as a function, or fit X.compute() on this machine."
        )
    if estimator.device != "cpu":
        raise ValueError(
            f"A fit on a Dask cluster runs on the workers' CPUs, but device={estimator.device!r}. "
            "Use device='cpu', or fit X.compute() on this machine's GPU."
        )


def chunks_of(X: Any) -> list[Delayed]:
    """The chunks of X in order. Each has whole rows."""
    if isinstance(X, Delayed):
        raise ValueError(
            "X is a Delayed object, whose shape is unknown. Wrap it with dask.array.from_delayed, "
            "or pass X.compute()."
        )
    if getattr(X, "ndim", None) != 2:
        raise ValueError(
            f"Expected a Dask array or DataFrame of rows and features, but this {type(X).__name__} "
            "is not two-dimensional. For a single feature use X[:, None] or X.to_frame()."
        )
    if not isinstance(X, da.Array):
        return list(X.to_delayed())
    if X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    return list(X.to_delayed().ravel())


def _checked_chunk(estimator: BaseEstimator, chunk: Any) -> Matrix | None:
    if chunk.shape[0] == 0:
        return None
    return checked_rows(copy.copy(estimator), scipy_or_dense(chunk), reset=True)


def _answer(shipped: tuple[Any, Callable[[Floats], Any]], chunk: Any, no_answers: Any) -> Any:
    estimator, read = shipped
    return estimator._decide(scipy_or_dense(chunk), read) if chunk.shape[0] > 0 else no_answers


def scipy_or_dense(chunk: Any) -> Any:
    """Turn a chunk of the `sparse` package, which Dask usually has, into SciPy's CSR."""
    return chunk.tocsr() if hasattr(chunk, "tocsr") else chunk
