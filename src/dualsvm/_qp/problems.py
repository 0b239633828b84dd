"""The one quadratic program (QP), in sets that are held as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dualsvm._runtime import ragged
from dualsvm._runtime.native import helper
from dualsvm._runtime.types import ArrayOf, Floats, Floats1D, Int8s1D, Ints, Ints1D, Writable

# What the primal problem asks of f: a margin of 1, the widest margin that nu allows, a tube around
# the targets, or a boundary around the rows.
MARGIN, NU_MARGIN, TUBE, BOUNDARY = range(4)

CONSTANTS = np.dtype(
    [
        ("totals", np.float64, 2),  # each group's sum of β
        ("level", np.float64),  # was subtracted from the targets, and goes back into b
        ("aim", np.float64),  # iterate to this share of the tolerance
        ("violation_scale", np.float64),  # the violation may be this many times the tolerance
        ("equality_multipliers", np.float64, 2),  # NaN, unless they are prescribed
    ]
)
ConstantsRecords: TypeAlias = Annotated[NDArray[Any], ArrayOf(CONSTANTS, 1)]

_BY_VARIABLE = "target", "lower", "upper", "group", "start"


class Form(NamedTuple):
    """What the problems of a set have in common."""

    kind: int
    n_groups: int = 1
    # Violations are reported in multiples of `unit`, and objectives are divided by it. With
    # NU_MARGIN the solution sets the unit, and objectives are divided by its square.
    unit: float = 1.0

    @property
    def copies(self) -> int:
        """Variables for each row."""
        return 2 if self.kind == TUBE else 1


class ProblemSet(Protocol):
    """Problems that are built when they are asked for: a thousand classes have half a million."""

    @property
    def form(self) -> Form: ...

    @property
    def starts(self) -> Ints:
        """Where each problem's rows would begin, if all were laid end to end."""

    @property
    def ends(self) -> Ints:
        """Each problem's first and last row of the data, whose classes are the problem's."""

    def take(self, numbers: Ints) -> "Problems": ...


@dataclass(frozen=True, eq=False)
class Problems:
    """Minimise ½ βᵀKβ − tᵀβ with lower ≤ β ≤ upper, and a fixed sum of β in each group.

    The problems lie end to end. One with n rows has n variables, or in regression 2n, of which
    variable v belongs to row v mod n. A variable with lower = upper = 0 is held out.
    """

    form: Form
    starts: Ints
    rows: Ints  # of the data
    target: Floats
    lower: Floats
    upper: Floats
    group: Ints  # int8
    start: Floats  # any guess at β: the solver makes it feasible
    constants: NDArray[Any]

    def __len__(self) -> int:
        return len(self.constants)

    @property
    def ends(self) -> Ints:
        return np.column_stack([self.rows[self.starts[:-1]], self.rows[self.starts[1:] - 1]])

    @property
    def variable_starts(self) -> Ints:
        return self.starts * self.form.copies

    def take(self, numbers: Ints) -> "Problems":
        places = ragged.entries_of(self.variable_starts, numbers)
        starts = ragged.starts_of(self.starts[numbers + 1] - self.starts[numbers])
        rows = self.rows[ragged.entries_of(self.starts, numbers)]
        arrays = [getattr(self, name)[places] for name in _BY_VARIABLE] + [self.constants[numbers]]
        return Problems(self.form, starts, rows, *arrays)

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
        """Where a regression row's two variables have one target, the first does the work of both.

        With epsilon = 0 their difference is a flat direction, along which steps would follow mere
        round-off as far as the bounds. `split_twins` turns a solution back.
        """
        if self.form.kind != TUBE or self.form.n_groups > 1:
            return self
        first, second = self.twins()
        are_alike = self.target[first] == self.target[second]
        if not are_alike.any():
            return self
        first = first[are_alike]
        second = second[are_alike]
        lower = self.lower.copy()
        start = self.start.copy()
        for array in lower, start:
            array[first] += array[second]
            array[second] = 0
        return replace(self, lower=lower, start=start)

    def split_twins(self, beta: Floats) -> Floats:
        """β with each negative value of a row's first variable moved to its second."""
        if self.form.kind != TUBE:
            return beta
        first, second = self.twins()
        split = beta.copy()
        split[first] = np.maximum(beta[first], 0)
        split[second] += np.minimum(beta[first], 0)
        return split

    def twins(self) -> tuple[Ints, Ints]:
        """In regression, the places of each row's two variables."""
        first = np.arange(len(self.rows)) + ragged.repeated(self.starts[:-1], self.starts)
        return first, first + ragged.repeated(np.diff(self.starts), self.starts)


class Started:
    """Problems with the starts that `guess` gives them, from their numbers and their arrays."""

    def __init__(self, problems: ProblemSet, guess: Callable[[Ints, Problems], Floats]) -> None:
        self._problems, self._guess = problems, guess
        self.form, self.starts = problems.form, problems.starts

    @property
    def ends(self) -> Ints:
        return self._problems.ends

    def take(self, numbers: Ints) -> Problems:
        taken = self._problems.take(numbers)
        return taken.starting_at(self._guess(numbers, taken))


def constants_for(count: int) -> NDArray[Any]:
    constants = np.zeros(count, CONSTANTS)
    constants["aim"] = 1.0
    constants["violation_scale"] = 1.0
    constants["equality_multipliers"] = np.nan
    return constants


def whole(problems: ProblemSet) -> Problems:
    return problems.take(np.arange(len(problems.starts) - 1))


def joined(sets: Sequence[Problems]) -> Problems:
    """They must have one form."""
    if len(sets) == 1:
        return sets[0]
    starts = ragged.starts_of(np.concatenate([np.diff(each.starts) for each in sets]))
    names = "rows", *_BY_VARIABLE, "constants"
    arrays = (np.concatenate([getattr(each, name) for each in sets]) for name in names)
    return Problems(sets[0].form, starts, *arrays)


class Variables(NamedTuple):
    """Problems and where they stand, as compiled code takes them. `output` is Kβ, by row.

    The gradient, here always t − Kβ, points to where β should go.
    """

    starts: Ints1D
    copies: int
    n_groups: int
    rows: Ints1D
    target: Floats1D
    lower: Floats1D
    upper: Floats1D
    group: Int8s1D
    beta: Writable[Floats1D]
    output: Writable[Floats1D]

    @classmethod
    def at_start(cls, problems: Problems) -> "Variables":
        shape = problems.starts, problems.form.copies, problems.form.n_groups, problems.rows
        fixed = problems.target, problems.lower, problems.upper, problems.group
        return cls(*shape, *fixed, problems.start.copy(), np.zeros(len(problems.rows)))

    def only(self, p: int) -> "Variables":
        """`one`, for Python."""
        return one.function(self, p)

    def rows_of_variables(self) -> Ints:
        """Each variable's place in `rows`."""
        if self.copies == 1:
            return np.arange(len(self.rows))
        return ragged.ranges(self.starts[:-1].repeat(2), np.diff(self.starts).repeat(2))


@helper
def one(every: Variables, p: int) -> Variables:
    """Problem p alone."""
    first, last = every.starts[p], every.starts[p + 1]
    own = slice(every.copies * first, every.copies * last)
    return Variables(
        every.starts[p : p + 2],
        every.copies,
        every.n_groups,
        every.rows[first:last],
        every.target[own],
        every.lower[own],
        every.upper[own],
        every.group[own],
        every.beta[own],
        every.output[first:last],
    )


@helper
def row_of(variables: Variables, v: int) -> int:
    return v - len(variables.output) if v >= len(variables.output) else v


@helper
def gradient_of(variables: Variables, v: int) -> float:
    return variables.target[np.uint64(v)] - variables.output[np.uint64(row_of(variables, v))]


@helper
def weight_of(variables: Variables, row: int) -> float:
    """The sum of a row's variables."""
    twin = variables.beta[row + len(variables.output)] if variables.copies == 2 else 0.0
    return variables.beta[row] + twin
