"""What the solver returns for a set of problems, as arrays."""

from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._qp.gap import ResidualsRecords
from dualsvm._qp.problems import ConstantsRecords, Form, ProblemSet, count_problems
from dualsvm._qp.requests import ProgressRecords
from dualsvm._runtime import ragged
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import ArrayOf, Floats, Ints, Matrix, Writable
from dualsvm._solvers.certificate import (
    CONVEX,
    CONVEXITY,
    NOT_CONVEX,
    STATUSES,
    UNKNOWN_CONVEXITY,
    Certificate,
    Parts,
    combined,
)
from dualsvm._solvers.history import PROBLEM, in_order
from dualsvm._solvers.stopping import MonitorRecords

RESULT = np.dtype(
    [
        # These are copied from the RESIDUALS of the answer, which explain them.
        ("equality_multipliers", np.float64, 2),
        ("unit", np.float64),
        ("quadratic", np.float64),
        ("round_off", np.float64),
        ("violation_limit", np.float64),
        ("primal", np.float64),
        ("dual", np.float64),
        ("gap", np.float64),
        ("relative_gap", np.float64),
        ("kkt_violation", np.float64),
        # These describe the problem and its run.
        ("level", np.float64),
        ("steps", np.int64),
        ("status", np.int8),  # An index in STATUSES.
        ("convex", np.int8),  # An index in CONVEXITY.
    ]
)
ResultRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(RESULT, 1)]


@dataclass(frozen=True, eq=False)
class Solutions:
    """The answers to a set of problems, laid end to end as the problems are."""

    form: Form
    starts: Ints  # (n_problems + 1,)
    beta: Floats  # (n_variables,)
    output: Floats  # (n_rows,) Kβ. It may be empty unless the settings keep it.
    results: NDArray[Any]  # (n_problems,) records of RESULT.
    history: list[Floats] = field(default_factory=list)  # In pieces; see `_solvers/history.py`.
    # By problem id, the linear kernel's w as a CSR row, where β is too coarse to give it.
    weight_vectors: dict[int, Matrix] = field(default_factory=dict)

    @classmethod
    def blank(cls, problems: ProblemSet, keeps_output: bool) -> "Solutions":
        n_rows = int(problems.starts[-1])
        return cls(
            form=problems.form,
            starts=problems.starts,
            beta=np.empty(problems.form.copies * n_rows),
            output=np.empty(n_rows if keeps_output else 0),
            results=np.zeros(count_problems(problems), RESULT),
        )

    def take(self, problem_ids: Ints, /) -> "Solutions":
        """These problems' answers, without their history."""
        output = self.output
        if len(output):
            output = output[ragged.entries_of(self.starts, problem_ids)]
        taken = Solutions(
            form=self.form,
            starts=ragged.starts_of(self.starts[problem_ids + 1] - self.starts[problem_ids]),
            beta=self.beta[self._variables_of(problem_ids)],
            output=output,
            results=self.results[problem_ids],
        )
        if self.weight_vectors:
            for index, problem_id in enumerate(problem_ids.tolist()):
                if problem_id in self.weight_vectors:
                    taken.weight_vectors[index] = self.weight_vectors[problem_id]
        return taken

    def put(self, problem_ids: Ints, others: "Solutions") -> None:
        """Let `others` be these problems' answers, and add their history."""
        self.beta[self._variables_of(problem_ids)] = others.beta
        self.results[problem_ids] = others.results
        if len(self.output):
            self.output[ragged.entries_of(self.starts, problem_ids)] = others.output
        if self.weight_vectors:
            for problem_id in problem_ids.tolist():
                self.weight_vectors.pop(problem_id, None)
        for index, w in others.weight_vectors.items():
            self.weight_vectors[int(problem_ids[index])] = w
        for piece in others.history:
            piece[:, PROBLEM] = problem_ids[piece[:, PROBLEM].astype(np.int64)]
            self.history.append(piece)

    def whole_history(self) -> Floats:
        return in_order(self.history)

    def _variables_of(self, problem_ids: Ints) -> Ints | slice:
        if self.form.copies == 1:  # This spares a pass over what may be half a million starts.
            return ragged.entries_of(self.starts, problem_ids)
        return ragged.entries_of(self.form.copies * self.starts, problem_ids)


def results_from(residuals: NDArray[Any]) -> NDArray[Any]:
    """Records of RESULT with the fields that the residuals give. The others are 0."""
    results = np.zeros(len(residuals), RESULT)
    _copy_all_residuals(residuals, results)
    return results


@compiled
def _copy_all_residuals(residuals: ResidualsRecords, results: Writable[ResultRecords]) -> None:
    for p in range(len(results)):
        _copy_residuals(residuals[p], results[p])


@compiled
def collect_results(
    monitors: MonitorRecords,
    constants: ConstantsRecords,
    progress: ProgressRecords,
    is_convex: bool,
    results: Writable[ResultRecords],
) -> None:
    """Write the `results` of a run that has ended. All the arrays are (n_problems,)."""
    for p in range(len(results)):
        result = results[p]
        _copy_residuals(monitors[p].best, result)
        result.level = constants[p].level
        result.steps = monitors[p].steps
        result.status = monitors[p].status
        if is_convex:
            result.convex = CONVEX
        else:
            result.convex = NOT_CONVEX if progress[p].curved_down else UNKNOWN_CONVEXITY


@helper
def _copy_residuals(found: Any, result: Any) -> None:
    result.equality_multipliers[0] = found.equality_multipliers[0]
    result.equality_multipliers[1] = found.equality_multipliers[1]
    result.unit = found.unit
    result.quadratic = found.quadratic
    result.round_off = found.round_off
    result.violation_limit = found.violation_limit
    result.primal = found.primal
    result.dual = found.dual
    result.gap = found.gap
    result.relative_gap = found.relative_gap
    result.kkt_violation = found.kkt_violation


def certificate_of(results: NDArray[Any], convex: bool | None = None) -> Certificate:
    """`convex` is what is known of the kernel, beyond what the solver's own steps showed."""
    parts = Parts(
        status=results["status"].copy(),
        primal=results["primal"].copy(),
        dual=results["dual"].copy(),
        gap=results["gap"].copy(),
        relative_gap=results["relative_gap"].copy(),
        kkt_violation=results["kkt_violation"].copy(),
        convex=results["convex"].copy(),
    )
    if convex is not None:
        parts.convex[:] = CONVEXITY.index(convex)
    if not convex:
        # Without convexity the dual objective is only what was reached, and nothing bounds it.
        is_indefinite = parts.convex == NOT_CONVEX
        for measure in parts.primal, parts.gap, parts.relative_gap:
            measure[is_indefinite] = np.inf
        is_stationary = is_indefinite & (parts.kkt_violation <= results["violation_limit"])
        parts.status[is_stationary] = STATUSES.index("stationary")
    return combined(parts)
