"""The one quadratic program (QP), in sets that are held as arrays.

A *problem id* is a problem's position in the set that the caller gave. The loop takes a *batch* of
problems from that set, and calls a position in the batch an *index*, or `p`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._runtime import ragged
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import ArrayOf, Floats, Floats1D, Int8s1D, Ints, Ints1D, Writable

# The kinds of problem, by what the primal problem asks of f.
MARGIN = 0  # A margin of 1, as in SVC.
NU_MARGIN = 1  # The widest margin that nu allows, as in NuSVC.
TUBE = 2  # A tube around the targets, as in SVR and NuSVR.
BOUNDARY = 3  # A boundary around the rows, as in OneClassSVM and SVDD.

CONSTANTS = np.dtype(
    [
        ("totals", np.float64, 2),  # Each group's sum of β.
        ("level", np.float64),  # It was subtracted from the targets, and goes back into b.
        ("aim", np.float64),  # The loop goes on to this share of the tolerance.
        ("violation_scale", np.float64),  # The violation may be this many times the tolerance.
        ("equality_multipliers", np.float64, 2),  # They are NaN unless the caller prescribes them.
    ]
)
ConstantsRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(CONSTANTS, 1)]


class Form(NamedTuple):
    """What the problems of a set have in common."""

    kind: int
    n_groups: int = 1  # Each group of variables has one equality constraint.
    # Violations are reported in multiples of `unit`, and objectives are divided by it. With
    # NU_MARGIN the solution sets the unit, and objectives are divided by its square.
    unit: float = 1.0

    @property
    def copies(self) -> int:
        """The number of variables for each row."""
        return 2 if self.kind == TUBE else 1


class ProblemSet(Protocol):
    """Problems that are built only when asked for, since a thousand classes have half a million."""

    @property
    def form(self) -> Form: ...

    @property
    def starts(self) -> Ints:
        """Where each problem's rows would begin, if all were laid end to end."""

    @property
    def ends(self) -> Ints:
        """Each problem's first and last row of the data, which tell its two classes."""

    def take(self, problem_ids: Ints, /) -> "Problems": ...


@dataclass(frozen=True, eq=False)
class Problems:
    """Minimise ½ βᵀKβ − tᵀβ with lower ≤ β ≤ upper, and a fixed sum of β in each group.

    The problems lie end to end. One with n rows has n variables. In regression it has 2n, and the
    variables v and v + n are *twins* that share row v. A variable with lower = upper = 0 is held
    out.
    """

    form: Form
    starts: Ints  # (n_problems + 1,) Where each problem begins in `rows`.
    rows: Ints  # (n_rows,) Row numbers in the data.
    target: Floats  # (n_variables,) like the next four.
    lower: Floats
    upper: Floats
    group: Ints  # Its dtype is int8.
    start: Floats  # Any guess at β. The solver makes it feasible.
    constants: NDArray[Any]  # (n_problems,) records of CONSTANTS.

    def __len__(self) -> int:
        return len(self.constants)

    @property
    def ends(self) -> Ints:
        first_rows = self.rows[self.starts[:-1]]
        last_rows = self.rows[self.starts[1:] - 1]
        return np.column_stack([first_rows, last_rows])

    @property
    def variable_starts(self) -> Ints:
        return self.starts if self.form.copies == 1 else 2 * self.starts

    def take(self, problem_ids: Ints, /) -> "Problems":
        if len(problem_ids) == 1 == len(self):
            return self
        variables = ragged.entries_of(self.variable_starts, problem_ids)
        sizes = self.starts[problem_ids + 1] - self.starts[problem_ids]
        return Problems(
            form=self.form,
            starts=ragged.starts_of(sizes),
            rows=self.rows[ragged.entries_of(self.starts, problem_ids)],
            target=self.target[variables],
            lower=self.lower[variables],
            upper=self.upper[variables],
            group=self.group[variables],
            start=self.start[variables],
            constants=self.constants[problem_ids],
        )

    def starting_at(self, beta: Floats) -> "Problems":
        return replace(self, start=beta)

    def by_row(self, beta: Floats) -> Floats:
        """The sum of each row's variables."""
        if self.form.copies == 1:
            return beta
        if len(self) == 1:
            return beta[: len(self.rows)] + beta[len(self.rows) :]
        first, second = self.twins()
        return beta[first] + beta[second]

    def with_twins_merged(self) -> "Problems":
        """Where a regression row's two variables have one target, let the first stand for both.

        With epsilon = 0 their difference is a flat direction, along which steps would follow mere
        round-off as far as the bounds. `split_twins` turns a solution back.
        """
        if self.form.kind != TUBE or self.form.n_groups > 1:
            return self
        lower = self.lower.copy()
        start = self.start.copy()
        has_merged = _merge_twins(self.starts, self.target, lower, start)
        return replace(self, lower=lower, start=start) if has_merged else self

    def split_twins(self, beta: Floats) -> Floats:
        """β with each negative value of a row's first variable moved to its second."""
        if self.form.kind != TUBE:
            return beta
        split = beta.copy()
        _split_twins(self.starts, split)
        return split

    def twins(self) -> tuple[Ints, Ints]:
        """In regression, the indices of each row's first and second variable."""
        first = np.arange(len(self.rows))
        first += ragged.repeated(self.starts[:-1], self.starts)
        return first, first + ragged.repeated(np.diff(self.starts), self.starts)


# In the next two functions `starts` is (n_problems + 1,), and the other arrays are (2 × n_rows,).


@compiled
def _merge_twins(
    starts: Ints1D, target: Floats1D, lower: Writable[Floats1D], beta: Writable[Floats1D]
) -> bool:
    """Write the merged twins' `lower` and `beta`, and return whether there are any."""
    has_merged = False
    for p in range(len(starts) - 1):
        for row in range(starts[p], starts[p + 1]):
            first = starts[p] + row
            second = starts[p + 1] + row
            if target[first] == target[second]:
                lower[first] += lower[second]
                lower[second] = 0
                beta[first] += beta[second]
                beta[second] = 0
                has_merged = True
    return has_merged


@compiled
def _split_twins(starts: Ints1D, beta: Writable[Floats1D]) -> None:
    for p in range(len(starts) - 1):
        for row in range(starts[p], starts[p + 1]):
            first = starts[p] + row
            if beta[first] < 0:
                beta[starts[p + 1] + row] += beta[first]
                beta[first] = 0


class Started:
    """A problem set whose starts come from `guess(problem_ids, problems)`."""

    def __init__(self, problems: ProblemSet, guess: Callable[[Ints, Problems], Floats]) -> None:
        self._problems = problems
        self._guess = guess
        self.form = problems.form
        self.starts = problems.starts

    @property
    def ends(self) -> Ints:
        return self._problems.ends

    def take(self, problem_ids: Ints, /) -> Problems:
        taken = self._problems.take(problem_ids)
        return taken.starting_at(self._guess(problem_ids, taken))


_DEFAULT_CONSTANTS = np.zeros(1, CONSTANTS)
_DEFAULT_CONSTANTS["aim"] = 1.0
_DEFAULT_CONSTANTS["violation_scale"] = 1.0
_DEFAULT_CONSTANTS["equality_multipliers"] = np.nan


def constants_for(n_problems: int) -> NDArray[Any]:
    """Records of CONSTANTS with their default values."""
    return _DEFAULT_CONSTANTS.repeat(n_problems)


def count_problems(problems: ProblemSet) -> int:
    return len(problems.starts) - 1


def whole(problems: ProblemSet) -> Problems:
    """Build all the problems of a set."""
    return problems.take(np.arange(count_problems(problems)))


def joined(sets: Sequence[Problems]) -> Problems:
    """Lay several sets of one form end to end."""
    if len(sets) == 1:
        return sets[0]
    sizes = np.concatenate([np.diff(each.starts) for each in sets])
    return Problems(
        form=sets[0].form,
        starts=ragged.starts_of(sizes),
        rows=np.concatenate([each.rows for each in sets]),
        target=np.concatenate([each.target for each in sets]),
        lower=np.concatenate([each.lower for each in sets]),
        upper=np.concatenate([each.upper for each in sets]),
        group=np.concatenate([each.group for each in sets]),
        start=np.concatenate([each.start for each in sets]),
        constants=np.concatenate([each.constants for each in sets]),
    )


class Variables(NamedTuple):
    """Problems with their current β and Kβ, in the form that compiled code takes.

    The *gradient* is always t − Kβ, that of the dual objective, so it points to where β should go.
    """

    starts: Ints1D  # (n_problems + 1,)
    copies: int  # The number of variables for each row.
    n_groups: int
    rows: Ints1D  # (n_rows,)
    target: Floats1D  # (n_variables,) like the next four.
    lower: Floats1D
    upper: Floats1D
    group: Int8s1D
    beta: Writable[Floats1D]
    output: Writable[Floats1D]  # (n_rows,) Kβ.

    @classmethod
    def at_start(cls, problems: Problems) -> "Variables":
        """β is a copy of the problems' start, and Kβ is left at 0."""
        return cls(
            starts=problems.starts,
            copies=problems.form.copies,
            n_groups=problems.form.n_groups,
            rows=problems.rows,
            target=problems.target,
            lower=problems.lower,
            upper=problems.upper,
            group=problems.group,
            beta=problems.start.copy(),
            output=np.zeros(len(problems.rows)),
        )

    def only(self, p: int) -> "Variables":
        """`variables_of`, for callers in Python."""
        variables: Variables = variables_of.function(self, p)
        return variables

    def rows_of_variables(self) -> Ints:
        """Each variable's index in `rows`."""
        if self.copies == 1:
            return np.arange(len(self.rows))
        return ragged.ranges(self.starts[:-1].repeat(2), np.diff(self.starts).repeat(2))


@helper
def variables_of(all_variables: Variables, p: int) -> Variables:
    """Views of the arrays of problem p. Its `starts` still say where it lies in the batch."""
    first = all_variables.starts[p]
    end = all_variables.starts[p + 1]
    own = slice(all_variables.copies * first, all_variables.copies * end)
    return Variables(
        all_variables.starts[p : p + 2],
        all_variables.copies,
        all_variables.n_groups,
        all_variables.rows[first:end],
        all_variables.target[own],
        all_variables.lower[own],
        all_variables.upper[own],
        all_variables.group[own],
        all_variables.beta[own],
        all_variables.output[first:end],
    )


# The helpers below take the variables of one problem.


@helper
def row_of(variables: Variables, v: int) -> int:
    """The index of variable v's row within its problem."""
    n_rows = len(variables.output)
    return v - n_rows if v >= n_rows else v


@helper
def gradient_of(variables: Variables, v: int) -> float:
    # An unsigned index spares compiled code the test for a negative one.
    return variables.target[np.uint64(v)] - variables.output[np.uint64(row_of(variables, v))]


@helper
def weight_of(variables: Variables, row: int) -> float:
    """The sum of a row's variables."""
    twin = variables.beta[row + len(variables.output)] if variables.copies == 2 else 0.0
    return variables.beta[row] + twin


@helper
def is_free(variables: Variables, v: int) -> bool:
    return variables.lower[v] < variables.beta[v] < variables.upper[v]


@helper
def norm_bound_of(variables: Variables, norm_bounds: Floats, v: int) -> float:
    """The norm bound of variable v's row. `norm_bounds` has one for each row of the data."""
    return norm_bounds[variables.rows[row_of(variables, v)]]
