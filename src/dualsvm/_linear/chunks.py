"""Sums over the rows of a Dask collection, for linear models with a squared loss.

Each sum is a plain task on a chunk, so Dask itself recomputes whatever a lost worker held. The
arrays here have a row for each of the problems that `problem_ids` names.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed
from distributed import Client, Future

from dualsvm._kernels.rows import Rows
from dualsvm._linear import gap, systems
from dualsvm._linear.design import Design
from dualsvm._linear.fine_check import Combination, fine_combination
from dualsvm._linear.large_columns import penalised_norm
from dualsvm._linear.outliers import LossSummary, loss_summary
from dualsvm._linear.problem import LinearProblem, OneVsRest, Regression
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints

_FAN_IN = 8  # So many results are merged by one task.


class Chunk(NamedTuple):
    """One worker's rows, and their part of the problems."""

    design: Design
    problems: OneVsRest | Regression


class Linearisation(NamedTuple):
    """The problems at β = 2Cξ, which are the multipliers that go with w."""

    sums: Floats  # As in gap.py.
    combined: Floats  # Xᵀβ.
    summaries: list[LossSummary]


class Chunks:
    """The client's handle on all the chunks."""

    def __init__(self, client: Client, chunks: Sequence[Future]) -> None:
        self._client = client
        self._chunks = chunks
        self._with_curvatures: list[tuple[Future, Future]] = []
        column_squares, norm_total, n_rows = self._total(_measure, chunks)
        self.column_norms = np.sqrt(column_squares)
        self.penalised_norm = norm_total / n_rows

    def linearise(self, problem_ids: Ints, w: Floats) -> Linearisation:
        sums, combined, *summary_fields = self._total(_linearise, self._chunks, problem_ids, w)
        summaries = [LossSummary._make(fields) for fields in zip(*summary_fields, strict=True)]
        return Linearisation(sums, combined, summaries)

    def grams(self, problem_ids: Ints, w: Floats) -> Floats:
        """The lower halves of Xᵀ H X."""
        return self._total(_grams, self._chunks, problem_ids, w)[0]

    def hessian_root(self, problem_id: int, w: Floats) -> Floats:
        """A matrix R with RᵀR = Xᵀ H X, which keeps the digits that the product would lose."""
        return self._merged(_tasks(_hessian_root, self._chunks, problem_id, w), _stack_roots)

    def fine_combination(self, problem_id: int, w: Floats) -> Combination:
        """Xᵀβ in extended precision."""
        values, errors = self._total(_fine_combination, self._chunks, problem_id, w)
        return Combination(values, errors)

    def effects(self, problem_id: int, w: Floats, columns: Ints) -> Floats:
        """A stand-in, with the same Gram matrix, for these columns with each row times its |β|."""
        return self._merged(_tasks(_effects, self._chunks, problem_id, w, columns), _stack_roots)

    def hold_curvatures(self, problem_ids: Ints, w: Floats) -> Floats:
        """Keep H on the workers for `products`. Returns the diagonals of Xᵀ H X."""
        curvatures = self._submit(_tasks(_curvatures, self._chunks, problem_ids, w))
        self._with_curvatures = list(zip(self._chunks, curvatures, strict=True))
        return self._total(_diagonals, self._with_curvatures)[0]

    def products(self, vectors: Floats) -> Floats:
        """Xᵀ H X times each problem's vector."""
        return self._total(_products, self._with_curvatures, vectors)[0]

    def slopes(self, problem_ids: Ints, w: Floats, direction: Floats, lengths: Floats) -> Floats:
        """The slope of each problem's loss along its direction, at each of its step lengths."""
        return self._total(_slopes, self._chunks, problem_ids, w, direction, lengths)[0]

    def close(self) -> None:
        for _, curvatures in self._with_curvatures:
            curvatures.release()

    def _total(self, function: Callable[..., Any], items: Sequence[Any], *shared: Any) -> Any:
        """The function returns a list of terms for each item. Each term is summed over them."""
        return self._merged(_tasks(function, items, *shared), _add)

    def _merged(self, tasks: list[Any], merge: Callable[[list[Any]], Any]) -> Any:
        while len(tasks) > 1:
            starts = range(0, len(tasks), _FAN_IN)
            tasks = [delayed(merge)(tasks[start : start + _FAN_IN]) for start in starts]
        (future,) = self._submit(tasks)
        try:
            return _received(future.result())
        finally:
            future.release()

    def _submit(self, tasks: list[Any]) -> list[Future]:
        # Dask advises scattering large arguments, but those would be lost with their worker.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(self._client.compute(tasks, optimize_graph=False))


def _tasks(function: Callable[..., Any], items: Sequence[Any], *shared: Any) -> list[Any]:
    """A call for each item. The shared arguments stand in the graph only once."""
    arguments = [delayed(each, traverse=False) for each in shared]
    return [delayed(_call)(function, item, *arguments) for item in items]


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*_received(arguments))


def _received(value: Any, is_only_read: bool = False) -> Any:
    """`value` with each array in it contiguous, aligned and writable, as compiled code needs.

    An array that comes off the network may be unaligned or read-only, and Dask may move the
    arguments of any task.
    """
    if isinstance(value, np.ndarray):
        flags = value.flags
        is_usable = flags.aligned and flags.c_contiguous and (is_only_read or flags.writeable)
        return value if is_usable else value.copy()
    if isinstance(value, list | tuple):
        # The data are large and never written, so they are not copied just to be writable.
        is_data = isinstance(value, Rows)
        make = getattr(value, "_make", type(value))  # A NamedTuple keeps its class.
        return make(_received(each, is_only_read=is_data) for each in value)
    return value


def _add(results: list[Sequence[Floats]]) -> list[Any]:
    return [sum(terms) for terms in zip(*results, strict=True)]


def _stack_roots(roots: list[Floats]) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(roots), mode="r"))


def _multipliers(problem: LinearProblem, residual: Floats) -> Floats:
    form, target, cost = problem
    if form.is_hinge:
        return 2 * cost * target * np.maximum(target * residual, 0)
    return 2 * cost * (residual - residual.clip(-form.epsilon, form.epsilon))


def _problems_at(
    chunk: Chunk, problem_ids: Ints, w: Floats
) -> Iterator[tuple[LinearProblem, Floats]]:
    """Each problem with its decision values."""
    for problem_id, values in zip(problem_ids, chunk.design.times(w.T).T, strict=True):
        yield chunk.problems.one(problem_id), values


def _multipliers_at(chunk: Chunk, problem_id: int, w: Floats) -> Floats:
    problem = chunk.problems.one(problem_id)
    return _multipliers(problem, problem.target - chunk.design.values(w))


def _measure(chunk: Chunk) -> list[Any]:
    n_rows = np.count_nonzero(chunk.problems.weights)
    norm_total = n_rows * penalised_norm(chunk.problems) if n_rows > 0 else 0.0
    return [chunk.design.column_norms**2, norm_total, n_rows]


def _linearise(chunk: Chunk, problem_ids: Ints, w: Floats) -> list[Floats]:
    design = chunk.design
    sums = np.empty((len(w), gap.N_SUMS))
    beta = np.empty((len(w), design.rows.n_rows))
    summaries = []
    for index, (problem, values) in enumerate(_problems_at(chunk, problem_ids, w)):
        residual = problem.target - values
        beta[index] = _multipliers(problem, residual)
        reach = gap.reach_of(design, w[index])
        gap.sum_rows(problem, residual, beta[index], design.error_norms, reach, sums[index])
        summaries.append(loss_summary(problem, values))
    summary_fields = [np.array(field) for field in zip(*summaries, strict=True)]
    return [sums, design.transposed_times(beta.T).T, *summary_fields]


def _curvatures(chunk: Chunk, problem_ids: Ints, w: Floats) -> Floats:
    """H: the second derivative of each row's loss."""
    curvatures = np.empty((len(w), chunk.design.rows.n_rows))
    for index, (problem, values) in enumerate(_problems_at(chunk, problem_ids, w)):
        has_slack = _multipliers(problem, problem.target - values) != 0
        curvatures[index] = np.where(has_slack, 2 * problem.cost, 0.0)
    return curvatures


def _grams(chunk: Chunk, problem_ids: Ints, w: Floats) -> list[Floats]:
    grams = [
        systems.gram_of(chunk.design, curvature, ThreadPool(), may_round=False)
        for curvature in _curvatures(chunk, problem_ids, w)
    ]
    return [np.array(grams)]


def _hessian_root(chunk: Chunk, problem_id: int, w: Floats) -> Floats:
    (curvature,) = _curvatures(chunk, np.array([problem_id]), w[None])
    return systems.root_of(chunk.design, curvature, np.arange(len(w)), ThreadPool())


def _fine_combination(chunk: Chunk, problem_id: int, w: Floats) -> list[Floats]:
    combination = fine_combination(chunk.design, _multipliers_at(chunk, problem_id, w))
    return [combination.values, 2 * combination.errors]  # Adding up the chunks rounds again.


def _effects(chunk: Chunk, problem_id: int, w: Floats, columns: Ints) -> Floats:
    beta = _multipliers_at(chunk, problem_id, w)
    return systems.root_of(chunk.design, beta**2, columns, ThreadPool())


def _diagonals(held: tuple[Chunk, Floats]) -> list[Floats]:
    chunk, curvatures = held
    return [np.array([systems.diagonal_of(chunk.design, curvature) for curvature in curvatures])]


def _products(held: tuple[Chunk, Floats], vectors: Floats) -> list[Floats]:
    chunk, curvatures = held
    return [chunk.design.transposed_times(chunk.design.times(vectors.T) * curvatures.T).T]


def _slopes(
    chunk: Chunk, problem_ids: Ints, w: Floats, direction: Floats, lengths: Floats
) -> list[Floats]:
    slopes = np.empty(lengths.shape)
    changes = chunk.design.times(direction.T).T.copy()
    for index, (problem, values) in enumerate(_problems_at(chunk, problem_ids, w)):
        residual = problem.target - values
        for trial, length in enumerate(lengths[index]):
            beta = _multipliers(problem, residual - length * changes[index])
            slopes[index, trial] = -changes[index] @ beta
    return [slopes]
