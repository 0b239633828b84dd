"""Sums over the rows of a Dask collection, for linear models with a squared loss.

Each is a plain task on a chunk, so Dask itself recomputes whatever a lost worker held. Arrays have
a row for each problem.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed
from distributed import Client, Future

from dualsvm._linear import gap, systems
from dualsvm._linear.design import Design
from dualsvm._linear.problem import LinearProblem, OneVsRest, Regression
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints

_FAN_IN = 8


class Chunk(NamedTuple):
    design: Design
    problems: OneVsRest | Regression


class Chunks:
    def __init__(self, client: Client, chunks: Sequence[Future]) -> None:
        self._client, self._chunks = client, chunks
        self._curvatures: list[Future] = []
        self.column_norms = np.sqrt(self._total(_column_squares, chunks)[0])

    def linearise(self, numbers: Ints, w: Floats) -> tuple[Floats, Floats]:
        """The sums of gap.py, and Xᵀβ at β = 2Cξ."""
        sums, combined = self._total(_linearise, self._chunks, numbers, w)
        return sums, combined

    def grams(self, numbers: Ints, w: Floats) -> Floats:
        """The lower halves of Xᵀ H X."""
        return self._total(_grams, self._chunks, numbers, w)[0]

    def hold_curvatures(self, numbers: Ints, w: Floats) -> Floats:
        """Keep H on the workers for `products`. Returns the diagonals of Xᵀ H X."""
        self._curvatures = self._submit(_tasks(_with_curvatures, self._chunks, numbers, w))
        return self._total(_diagonals, list(zip(self._chunks, self._curvatures, strict=True)))[0]

    def products(self, vectors: Floats) -> Floats:
        pairs = list(zip(self._chunks, self._curvatures, strict=True))
        return self._total(_products, pairs, vectors)[0]

    def slopes(self, numbers: Ints, w: Floats, direction: Floats, lengths: Floats) -> Floats:
        """Of the loss along each direction, at each of its lengths."""
        return self._total(_slopes, self._chunks, numbers, w, direction, lengths)[0]

    def close(self) -> None:
        for future in self._curvatures:
            future.release()

    def _total(self, function: Callable[..., Any], items: Sequence[Any], *shared: Any) -> Any:
        parts = _tasks(function, items, *shared)
        while len(parts) > 1:
            parts = [
                delayed(_add)(*parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)
            ]
        (future,) = self._submit(parts)
        try:
            return future.result()
        finally:
            future.release()

    def _submit(self, tasks: list[Any]) -> list[Future]:
        with warnings.catch_warnings():  # scattered weights would be lost with their worker
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(self._client.compute(tasks, optimize_graph=False))


def _tasks(function: Callable[..., Any], items: Sequence[Any], *shared: Any) -> list[Any]:
    once = [delayed(each, traverse=False) for each in shared]
    return [delayed(function)(item, *once) for item in items]


def _add(*parts: Sequence[Floats]) -> list[Any]:
    return [sum(terms) for terms in zip(*parts, strict=True)]


def _multipliers(problem: LinearProblem, residual: Floats) -> Floats:
    form, target, cost = problem
    if form.is_hinge:
        return 2 * cost * target * np.maximum(target * residual, 0)
    return 2 * cost * (residual - residual.clip(-form.epsilon, form.epsilon))


def _residuals(chunk: Chunk, numbers: Ints, w: Floats) -> Any:
    for p, values in zip(numbers, chunk.design.times(w.T).T, strict=True):
        problem = chunk.problems.one(p)
        yield problem, problem.target - values


def _column_squares(chunk: Chunk) -> list[Floats]:
    return [chunk.design.column_norms**2]


def _linearise(chunk: Chunk, numbers: Ints, w: Floats) -> list[Floats]:
    design, sums = chunk.design, np.empty((len(w), gap.N_SUMS))
    beta = np.empty((len(w), design.rows.n_rows))
    for p, (problem, residual) in enumerate(_residuals(chunk, numbers, w)):
        beta[p], reach = _multipliers(problem, residual), gap.reach_of(design, w[p])
        gap.sum_rows(problem, residual, beta[p], design.error_norms, reach, sums[p])
    return [sums, design.transposed_times(beta.T).T]


def _with_curvatures(chunk: Chunk, numbers: Ints, w: Floats) -> Floats:
    each = _residuals(chunk, numbers, w)
    return np.array([2 * one.cost * (_multipliers(one, residual) != 0) for one, residual in each])


def _grams(chunk: Chunk, numbers: Ints, w: Floats) -> list[Floats]:
    curvatures = _with_curvatures(chunk, numbers, w)
    return [np.array([systems.gram_of(chunk.design, each, Team(), False) for each in curvatures])]


def _diagonals(held: tuple[Chunk, Floats]) -> list[Floats]:
    return [np.array([systems.diagonal_of(held[0].design, each) for each in held[1]])]


def _products(held: tuple[Chunk, Floats], vectors: Floats) -> list[Floats]:
    (design, _), curvatures = held
    return [design.transposed_times(design.times(vectors.T) * curvatures.T).T]


def _slopes(
    chunk: Chunk, numbers: Ints, w: Floats, direction: Floats, lengths: Floats
) -> list[Floats]:
    slopes, changes = np.empty(lengths.shape), chunk.design.times(direction.T).T.copy()
    for p, (problem, residual) in enumerate(_residuals(chunk, numbers, w)):
        for k, length in enumerate(lengths[p]):
            slopes[p, k] = -changes[p] @ _multipliers(problem, residual - length * changes[p])
    return [slopes]
