"""From the QP's solutions to decision functions, and to a model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.moments import moved_to
from dualsvm._backends.protocol import Backend
from dualsvm._kernels.columns import select_columns
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.formulations import BALL
from dualsvm._problems.model import Model
from dualsvm._problems.one_against_one import ClassPairs
from dualsvm._problems.weight_vectors import with_weight_vectors
from dualsvm._qp.problems import MARGIN, NU_MARGIN, TUBE, Problems, ProblemSet, whole
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.curvature import searched_convexity
from dualsvm._solvers.solutions import Solutions, certificate_of


class Functions(NamedTuple):
    """f(x) = scale × Σ β k(row, x) + intercept, for each problem. A ball's is less k(x, x)."""

    scales: Floats
    intercepts: Floats

    @classmethod
    def of(cls, solutions: Solutions, is_binary: bool = False) -> "Functions":
        """A pair's value is positive for its first class, but with two classes for the second."""
        results, form = solutions.results, solutions.form
        scales = np.full(len(results), (-1.0 if is_binary else 1.0) / form.unit)
        if form.kind == NU_MARGIN:
            scales /= np.where(results["unit"] > 0, results["unit"], 1.0)
        first, second = results["equality_multipliers"].T
        return cls(scales, (first + second) / 2 * scales + results["level"])


def values_at(
    backend: Backend, problems: Problems, solutions: Solutions, is_binary: bool, rows: Ints
) -> Floats:
    """The decision values at some of the backend's rows, with a column for each problem."""
    weights = problems.by_row(solutions.beta)
    used, functions = np.flatnonzero(weights), Functions.of(solutions, is_binary)
    columns, places = np.unique(problems.rows[used], return_inverse=True)
    entries = weights[used], places, np.searchsorted(used, problems.starts)
    by_problem = sp.csc_array(entries, shape=(len(columns), len(problems)))
    sums = backend.matrix.matmat(rows, columns, by_problem, backend.team)
    if solutions.weight_vectors:
        X = moved_to(backend.take(rows), backend.origin)
        for number, w in solutions.weight_vectors.items():
            sums[number] = select_columns(X, w.indices) @ w.data
    values = sums.T * functions.scales + functions.intercepts
    return values - backend.matrix.diagonal()[rows, None] if problems.form == BALL else values


def model_of(
    backend: Backend,
    kernel: Kernel,
    shape: tuple[int, int],
    problems: ProblemSet,
    solutions: Solutions,
    cost: float,
    pairs: ClassPairs | None = None,
) -> Model:
    results, form = solutions.results, solutions.form
    scales, intercept = Functions.of(solutions, pairs is not None and len(results) == 1)
    scales = scales * form.unit  # a ball's coefficients are its centre's
    if pairs is None:
        alone = whole(problems)
        rows, dual_coef, cuts = alone.rows, alone.by_row(solutions.beta)[None] + 0.0, alone.starts
    else:
        rows, dual_coef, cuts = (
            pairs.rows,
            pairs.layout(solutions.beta, scales, backend.team),
            pairs.class_starts,
        )
    used = np.flatnonzero(dual_coef.any(axis=0))
    dual_coef = dual_coef if len(used) == len(rows) else dual_coef.take(used, axis=1)
    support, n_support = rows[used], np.diff(np.searchsorted(used, cuts))
    vectors = np.empty((0, 0)) if kernel.name == "precomputed" else backend.take(support)
    model = Model(
        kernel=kernel,
        shape_fit=shape,
        support=support.astype(np.int32),
        vectors=vectors,
        n_support=n_support.astype(np.int32),
        dual_coef=dual_coef,
        intercept=intercept,
        certificate=certificate_of(results, searched_convexity(backend)),
        history=solutions.whole_history(),
        n_iter=np.minimum(results["steps"], 2**31 - 1).astype(np.int32),
        squared_norm=results["quadratic"] * scales**2,
        cost=cost * np.abs(scales) if form.kind in (MARGIN, NU_MARGIN) else np.array([cost]),
    )
    if form.kind == TUBE and form.n_groups == 2:
        model = replace(
            model, epsilon=float(-np.diff(results["equality_multipliers"][0])[0] / 2) + 0.0
        )
    if form == BALL:
        squared_radius = float(intercept[0] + results["quadratic"][0])
        # With other kernels, squared distances can really be negative.
        model = replace(
            model, squared_radius=max(0.0 if kernel.is_convex else -np.inf, squared_radius)
        )
    if not kernel.is_linear:
        return model
    known = {number: w * scales[number] for number, w in solutions.weight_vectors.items()}
    return with_weight_vectors(model, backend.origin, known)
