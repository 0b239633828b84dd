"""From the QP's solutions to decision functions, and to a model."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._backends.moments import moved_to
from dualsvm._backends.protocol import Backend
from dualsvm._kernels.columns import select_columns
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.answers import decision_values
from dualsvm._problems.formulations import BALL
from dualsvm._problems.model import Model
from dualsvm._problems.one_against_one import ClassPairs
from dualsvm._problems.weight_vectors import with_weight_vectors
from dualsvm._qp.problems import MARGIN, NU_MARGIN, TUBE, Problems, ProblemSet
from dualsvm._runtime.sums import largest_size
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.curvature import searched_convexity
from dualsvm._solvers.solutions import Solutions, certificate_of

_LARGEST_INT32 = np.iinfo(np.int32).max


class Functions(NamedTuple):
    """Each problem's coefficients are its β times `scales`. Both arrays are (n_problems,)."""

    scales: Floats
    intercepts: Floats

    @classmethod
    def of(cls, solutions: Solutions, is_binary: bool = False) -> "Functions":
        """A pair's value is positive for its first class, but with two classes for the second."""
        results = solutions.results
        scales = np.full(len(results), -1.0 if is_binary else 1.0)
        if solutions.form.kind == NU_MARGIN:  # Scale the margin that was found to 1.
            scales /= np.where(results["unit"] > 0, results["unit"], 1.0)
        multipliers = results["equality_multipliers"]
        middles = (multipliers[:, 0] + multipliers[:, 1]) / 2
        return cls(scales, middles * (scales / solutions.form.unit) + results["level"])


def values_at(
    backend: Backend, problems: Problems, solutions: Solutions, is_binary: bool, rows: Ints
) -> Floats:
    """The decision values at some of the backend's rows, of shape (n_rows, n_problems)."""
    weights = problems.by_row(solutions.beta)
    nonzero = np.flatnonzero(weights)
    support, support_indices = np.unique(problems.rows[nonzero], return_inverse=True)
    by_problem = sp.csc_array(
        (weights[nonzero], support_indices, np.searchsorted(nonzero, problems.starts)),
        shape=(len(support), len(problems)),
    )
    sums = backend.matrix.matmat(rows, support, by_problem, backend.pool)
    if solutions.weight_vectors:
        X = moved_to(backend.take(rows), backend.origin)
        for problem_id, w in solutions.weight_vectors.items():
            sums[problem_id] = select_columns(X, w.indices) @ w.data

    functions = Functions.of(solutions, is_binary)
    self_similarities = backend.matrix.diagonal()[rows] if problems.form == BALL else None
    return decision_values(sums.T * functions.scales, functions.intercepts, self_similarities)


class _Coefficients(NamedTuple):
    """The fields of a `Model` that say which rows are support vectors, and with what weight."""

    support: Ints
    n_support: Ints
    dual_coef: Floats

    @classmethod
    def of(cls, rows: Ints, class_starts: Ints, by_row: Floats) -> "_Coefficients":
        """`by_row` is `dual_coef` with a column for each of `rows`, which are grouped by class."""
        is_used: Any = by_row[0] if len(by_row) == 1 else by_row.any(axis=0)
        used = is_used.nonzero()[0]
        used_starts = used.searchsorted(class_starts)
        n_support = used_starts[1:] - used_starts[:-1]
        dual_coef = by_row if len(used) == len(rows) else by_row.take(used, axis=1)
        return cls(rows[used], n_support, dual_coef)


def model_of(
    backend: Backend,
    kernel: Kernel,
    shape: tuple[int, int],
    problems: ProblemSet,
    solutions: Solutions,
    cost: float,
    pairs: ClassPairs | None = None,
) -> Model:
    """The model of a fit to data of this `shape`.

    A fit to classes passes their `pairs`. Otherwise each problem is one output.
    """
    results = solutions.results
    form = solutions.form
    is_binary = pairs is not None and len(results) == 1
    scales, intercept = Functions.of(solutions, is_binary)
    if pairs is None:
        # The problems have the same rows, and in regression two variables for each.
        first = problems.take(np.arange(1))
        by_row = solutions.beta.reshape(len(results), form.copies, -1).sum(axis=1)
        by_row += 0.0  # Adding 0 turns -0.0 into 0.0.
        coefficients = _Coefficients.of(first.rows, first.starts, by_row)
    else:
        by_row = pairs.layout(solutions.beta, scales, backend.pool)
        coefficients = _Coefficients.of(pairs.rows, pairs.class_starts, by_row)

    is_precomputed = kernel.name == "precomputed"
    is_classifier = form.kind in (MARGIN, NU_MARGIN)
    model = Model(
        kernel=kernel,
        shape_fit=shape,
        support=coefficients.support.astype(np.int32),
        vectors=np.empty((0, 0)) if is_precomputed else backend.take(coefficients.support),
        n_support=coefficients.n_support.astype(np.int32),
        dual_coef=coefficients.dual_coef,
        intercept=intercept,
        certificate=certificate_of(results, searched_convexity(backend)),
        history=solutions.whole_history(),
        n_iter=np.minimum(results["steps"], _LARGEST_INT32).astype(np.int32),
        squared_norm=results["quadratic"] * scales**2,
        cost=cost * np.abs(scales) if is_classifier else np.full(len(results), cost),
    )
    if form.kind == TUBE and form.n_groups == 2:
        model = with_epsilons(model, tube_half_widths(results["equality_multipliers"]))
    if form == BALL:
        squared_radius = float(intercept[0] + results["quadratic"][0])
        if kernel.is_convex:  # With other kernels, squared distances can really be negative.
            squared_radius = max(0.0, squared_radius)
        model = model.with_fields(squared_radius=squared_radius)
    if not kernel.is_linear:
        return model
    solved_ws = {
        problem_id: w * scales[problem_id] for problem_id, w in solutions.weight_vectors.items()
    }
    largest_norm = largest_size(backend.round_off.norm_bounds)
    return with_weight_vectors(model, backend.origin, solved_ws, largest_norm)


def model_without_functions(backend: Backend, kernel: Kernel, shape: tuple[int, int]) -> Model:
    """What `model_of` would give for no problems, as when every label is constant."""
    support = np.empty(0, np.int32)
    return Model(
        kernel=kernel,
        shape_fit=shape,
        support=support,
        vectors=np.empty((0, 0)) if kernel.name == "precomputed" else backend.take(support),
        n_support=np.zeros(1, np.int32),
        dual_coef=np.empty((0, 0)),
        intercept=np.empty(0),
        history=np.empty((0, 5)),
        n_iter=np.empty(0, np.int32),
        squared_norm=np.empty(0),
        cost=np.empty(0),
    )


def with_epsilons(model: Model, half_widths: Floats) -> Model:
    """The model of a regression, with the half-width of each output's tube."""
    if len(half_widths) == 1:
        return model.with_fields(epsilon=float(half_widths[0]))
    return model.with_fields(epsilons=half_widths)


def tube_half_widths(equality_multipliers: Floats) -> Floats:
    """NuSVR's ε for each problem. Its two equality multipliers are b + ε and b − ε."""
    return (equality_multipliers[:, 0] - equality_multipliers[:, 1]) / 2 + 0.0
