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
def on_cluster(estimator: BaseEstimator, X: Any, *by_row: Any) -> Iterator[tuple[Any, ...]]:
    """X as shards on the workers for as long as the context lasts, and `by_row` computed."""
    check_parameters(estimator)
    _refuse_what_a_cluster_cannot_fit(estimator)
    client = current_client()
    from dualsvm._backends.cluster.backend import ClusterRows
    from dualsvm._backends.cluster.workers import Workers

    # Whatever the kernel, chunks must be numbers, since their rows are stacked and hashed.
    kernel = "rbf" if callable(estimator.kernel) else estimator.kernel
    checker = delayed(clone(estimator).set_params(kernel=kernel), traverse=False)
    chunks = [delayed(_checked_chunk)(checker, chunk) for chunk in chunks_of(X)]
    by_row = computed(*by_row)
    with closing(Workers(client, chunks)) as workers:
        yield ClusterRows(workers, X._meta), *by_row


def lazy_answers(
    estimator: Any, model: Model | LinearModel, X: Any, read: Callable[[Floats], Any]
) -> da.Array:
    """A chunk of answers for each chunk of rows, from the model as it is now."""
    example, chunks = read(np.zeros((1, len(model.intercept)))), chunks_of(X)
    is_array = isinstance(X, da.Array)
    width = X.shape[1] if is_array else len(X.columns)
    if not (
        getattr(model, "open_width", False) or np.isnan(width)
    ):  # the wrong columns are refused at once
        columns = np.empty((0, width)) if is_array else X._meta
        validate_data(estimator, columns, reset=False, skip_check_array=True)
    frozen = copy.copy(estimator)
    frozen.n_jobs = estimator.n_jobs or 1  # Dask runs the chunks side by side
    shipped = delayed(pickle.loads)(cloudpickle.dumps((frozen, read)))
    lengths = X.chunks[0] if is_array else [np.nan] * len(chunks)
    return da.concatenate(
        [
            da.from_delayed(
                delayed(_answer)(shipped, chunk, example[:0]),
                (length, *example.shape[1:]),
                meta=example[:0],
            )
            for chunk, length in zip(chunks, lengths, strict=True)
        ]
    )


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
    """Runs of whole rows, in order."""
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
    return list((X if X.numblocks[1] == 1 else X.rechunk({1: -1})).to_delayed().ravel())


def _checked_chunk(estimator: BaseEstimator, chunk: Any) -> Matrix | None:
    if not chunk.shape[0]:
        return None
    return checked_rows(copy.copy(estimator), plain(chunk), reset=True)


def _answer(shipped: tuple[Any, Callable[[Floats], Any]], chunk: Any, nothing: Any) -> Any:
    estimator, read = shipped
    return estimator._decide(plain(chunk), read) if chunk.shape[0] else nothing


def plain(chunk: Any) -> Any:
    """Dask's sparse arrays are usually those of the `sparse` package."""
    return chunk.tocsr() if hasattr(chunk, "tocsr") else chunk
