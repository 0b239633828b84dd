"""The problem of each pair of classes, built when it is asked for."""

from collections.abc import Callable

import numpy as np

from dualsvm._problems.formulations import Examples
from dualsvm._problems.pairs import class_pairs
from dualsvm._qp.problems import Problems
from dualsvm._runtime import ragged
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

_ENTRIES_PER_TASK = 1 << 19


class ClassPairs:
    """A pair has its first class's rows, which are the positive ones, and then its second's."""

    def __init__(self, rows: Ints, codes: Ints, weights: Floats) -> None:
        order = codes.argsort(kind="stable")
        self.rows, self.weights, self.sizes = rows[order], weights[order], np.bincount(codes)
        self.class_starts = ragged.starts_of(self.sizes)
        self._classes = np.column_stack(class_pairs(len(self.sizes)))
        self.starts = ragged.starts_of(self.sizes[self._classes].sum(axis=1))

    @property
    def ends(self) -> Ints:
        return self.rows[self.class_starts[self._classes + np.arange(2)] - np.arange(2)]

    def examples(self, numbers: Ints | slice = slice(None)) -> Examples:
        sides = self._classes[numbers].ravel()
        sizes = self.sizes[sides]
        places = ragged.ranges(self.class_starts[sides], sizes)
        signs = (1.0 - 2 * (np.arange(len(sides)) & 1)).repeat(sizes)
        starts = ragged.starts_of(sizes[::2] + sizes[1::2])
        return Examples(starts, self.rows[places], signs, self.weights[places])

    def layout(self, values: Floats, factors: Floats, team: Team) -> Floats:
        """Values laid out as the pairs' rows are, each times its pair's factor, as in `dual_coef_`.

        There is a column for each of `rows`, and in it an entry for each other class.
        """
        laid_out = np.empty((len(self.sizes) - 1, len(self.rows)))
        step = 1 + _ENTRIES_PER_TASK // len(self.rows)
        team.map(
            lambda at: _lay_out(
                values, factors, self.starts, self.class_starts, at, laid_out[at : at + step]
            ),
            range(0, len(laid_out), step),
        )
        return laid_out


@compiled
def _lay_out(
    values: Floats1D,
    factors: Floats1D,
    starts: Ints1D,
    cuts: Ints1D,
    first: int,
    out: Writable[Floats2D],
) -> None:
    """Fill the rows of `dual_coef_` from `first` on."""
    n_classes = len(cuts) - 1
    for line in range(first, first + len(out)):
        for own in range(n_classes):
            low, high = (own, line + 1) if own <= line else (line, own)
            pair = low * (2 * n_classes - low - 1) // 2 + high - low - 1
            source = values[starts[pair] + (own == high) * (cuts[low + 1] - cuts[low]) :]
            target = out[line - first, cuts[own] : cuts[own + 1]]
            for k in range(len(target)):
                target[k] = source[k] * factors[pair] + 0.0  # no -0.0


class PairProblems:
    def __init__(self, pairs: ClassPairs, formulate: Callable[[Examples], Problems]) -> None:
        self._pairs, self._formulate, self.starts = pairs, formulate, pairs.starts
        self._first = formulate(pairs.examples(slice(1)))
        self.form = self._first.form

    @property
    def ends(self) -> Ints:
        return self._pairs.ends

    def take(self, numbers: Ints) -> Problems:
        is_first = len(numbers) == 1 and not numbers[0]
        return self._first if is_first else self._formulate(self._pairs.examples(numbers))
