"""Many outputs: a matrix of labels or of targets, with one problem for each column.

The problems have the same rows, so they share kernel values, and their model holds each support
vector once. A label that is never or always present poses no problem, and gets a constant function.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from dualsvm._kernels.given import take_rows
from dualsvm._problems.formulations import Examples
from dualsvm._problems.history import history_of
from dualsvm._problems.model import LinearModel, Model
from dualsvm._problems.weight_vectors import weight_vectors
from dualsvm._qp.problems import Problems, joined
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.certificate import CONVEXITY, STATUSES, Certificate, Parts, combined

AnyModel = TypeVar("AnyModel", Model, LinearModel)

# These fields have an entry or a row for each function. A constant function's is 0.
_BY_FUNCTION = (
    "intercept",
    "coef",
    "dual_coef",
    "prob_a",
    "prob_b",
    "n_iter",
    "squared_norm",
    "cost",
)
_CERTAIN_LOG_ODDS = 1000.0  # In float64, such odds give a probability of exactly 0 or 1.


class OutputProblems:
    """The `ProblemSet` of some columns. `examples_of` gives one column's examples, on `rows`."""

    def __init__(
        self,
        rows: Ints,
        n_problems: int,
        examples_of: Callable[[int], Examples],
        formulate: Callable[[Examples], Problems],
    ) -> None:
        self._rows = rows
        self._examples_of = examples_of
        self._formulate = formulate
        self.starts = len(rows) * np.arange(n_problems + 1)
        self.form = formulate(examples_of(0)).form

    @property
    def ends(self) -> Ints:
        return np.tile(self._rows[[0, -1]], (len(self.starts) - 1, 1))

    def take(self, problem_ids: Ints) -> Problems:
        return joined([self._formulate(self._examples_of(each)) for each in problem_ids.tolist()])


def require_one_output(model: Model | LinearModel, what: str) -> None:
    """Refuse a model of many outputs, on behalf of the method or the function called `what`."""
    if model.n_outputs is not None:
        raise ValueError(
            f"{what} takes a model of one output, and this one was fitted on {model.n_outputs} "
            "columns of y. Use `estimators_[j]`, which is the model of column j."
        )


def with_outputs(model: AnyModel, outputs: Ints) -> AnyModel:
    """The model with only these functions. Its other fields are left as they are."""
    changes: dict[str, Any] = {name: each[outputs] for name, each in _by_function(model).items()}
    return replace(model, **changes)


def with_constant_labels(model: AnyModel, constants: Floats) -> AnyModel:
    """Insert the constant functions into a model that has those of the other labels.

    `constants` has +1 for a label that is always present, −1 for one that never is, and 0 for the
    labels that `model` has, in order.
    """
    solved = np.flatnonzero(constants == 0)
    n_outputs = len(constants)
    if len(solved) == n_outputs:
        return model
    changes: dict[str, Any] = {
        name: _spread_out(each, solved, n_outputs) for name, each in _by_function(model).items()
    }
    changes["intercept"] += constants
    if model.prob_b is not None:
        changes["prob_b"] -= _CERTAIN_LOG_ODDS * constants
    if model.history is not None:
        changes["history"] = model.history.copy()
        changes["history"][:, 0] = solved[model.history[:, 0].astype(np.int64)]
    certificates = [constant_certificate()] * n_outputs
    if model.certificate is not None and len(solved):
        for output, part in zip(solved, model.certificate.parts, strict=True):
            certificates[output] = part
    return replace(model, certificate=joined_certificates(certificates), **changes)


def constant_certificate() -> Certificate:
    """A constant label has nothing to optimise, and its function makes no error."""
    return Certificate(
        "optimal", primal=0.0, dual=0.0, gap=0.0, relative_gap=0.0, kkt_violation=0.0, convex=True
    )


def joined_certificates(certificates: list[Certificate]) -> Certificate:
    """The certificate of a model whose outputs have these."""
    parts = Parts(
        status=np.array([STATUSES.index(each.status) for each in certificates], np.int8),
        primal=np.array([each.primal for each in certificates]),
        dual=np.array([each.dual for each in certificates]),
        gap=np.array([each.gap for each in certificates]),
        relative_gap=np.array([each.relative_gap for each in certificates]),
        kkt_violation=np.array([each.kkt_violation for each in certificates]),
        convex=np.array([CONVEXITY.index(each.convex) for each in certificates], np.int8),
    )
    return combined(parts)


def one_output(model: AnyModel, output: int) -> AnyModel:
    """The model that a fit to this column alone would have given."""
    assert model.certificate is not None
    history = model.history if isinstance(model, LinearModel) else history_of(model)
    changes: dict[str, Any] = {
        "n_outputs": None,
        "certificate": model.certificate.parts[output],
    }
    if history is not None:
        changes["history"] = history[history[:, 0] == output]
        changes["history"][:, 0] = 0
    if model.classes is not None:
        changes["classes"] = np.arange(2)
    if model.class_weight is not None:
        changes["class_weight"] = model.class_weight[output]
    single = replace(with_outputs(model, np.array([output])), **changes)
    if isinstance(single, LinearModel):
        return single
    return _with_own_vectors(single, output)


def _with_own_vectors(model: Model, output: int) -> Model:
    """Finish `one_output` for a kernel model, whose support vectors are still those of all."""
    coefficients = model.dual_coef[0]
    groups = [np.flatnonzero(coefficients)]
    if model.classes is not None:
        groups = [np.flatnonzero(coefficients < 0), np.flatnonzero(coefficients > 0)]
    own = np.concatenate(groups)
    is_precomputed = model.kernel.name == "precomputed"
    model = replace(
        model,
        support=model.support[own],
        vectors=model.vectors if is_precomputed else take_rows(model.vectors, own),
        n_support=np.array([len(group) for group in groups], np.int32),
        dual_coef=model.dual_coef[:, own],
        # A pair's sigmoid gives the probability of its first class, and a label's of the second.
        prob_b=None if model.prob_b is None else -model.prob_b,
        epsilon=None if model.epsilons is None else float(model.epsilons[output]),
        epsilons=None,
        targets=None if model.targets is None else model.targets[output, own],
    )
    if model.kernel.is_linear and model.coef is None:
        return replace(model, coef=weight_vectors(model, origin=None))
    return model


def _by_function(model: Model | LinearModel) -> dict[str, Any]:
    present = {field.name for field in fields(model) if getattr(model, field.name) is not None}
    return {name: getattr(model, name) for name in _BY_FUNCTION if name in present}


def _spread_out(array: Any, positions: Ints, size: int) -> Any:
    """An array or CSR with `size` rows, which has these rows at `positions` and zeros elsewhere."""
    if isinstance(array, np.ndarray):
        spread = np.zeros_like(array, shape=(size, *array.shape[1:]))
        spread[positions] = array
        return spread
    lengths = np.zeros(size, np.int64)
    lengths[positions] = np.diff(array.indptr)
    starts = np.concatenate([[0], lengths.cumsum()])
    return type(array)((array.data, array.indices, starts), shape=(size, array.shape[1]))
