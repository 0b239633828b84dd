"""The problem of each pair of classes, built when it is asked for."""

from collections.abc import Callable

import numpy as np

from dualsvm._problems.formulations import Examples
from dualsvm._problems.pairs import class_pairs
from dualsvm._qp.problems import Problems
from dualsvm._runtime import ragged
from dualsvm._runtime.native import compiled
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable

_ENTRIES_PER_TASK = 1 << 19


class ClassPairs:
    """The training rows, grouped by class, and the pairs of classes.

    A pair's problem has the rows of its first class, which are the positive ones, and then those of
    its second class. `starts` says where each problem would begin if all lay end to end.
    """

    def __init__(self, rows: Ints, codes: Ints, weights: Floats) -> None:
        order = codes.argsort(kind="stable")
        self.rows = rows[order]
        self.weights = weights[order]
        self.sizes = np.bincount(codes)
        self.class_starts = ragged.starts_of(self.sizes)
        self._first, self._second = class_pairs(len(self.sizes))
        self._pair_sizes = self.sizes[self._first] + self.sizes[self._second]
        self.starts = ragged.starts_of(self._pair_sizes)

    @property
    def ends(self) -> Ints:
        """The first and the last row of each pair's problem, in an array of shape (n_pairs, 2)."""
        first_rows = self.rows[self.class_starts[self._first]]
        last_rows = self.rows[self.class_starts[self._second + 1] - 1]
        return np.column_stack([first_rows, last_rows])

    def examples(self, pair_ids: Ints | slice = slice(None)) -> Examples:
        starts = ragged.starts_of(self._pair_sizes[pair_ids])
        indices = np.empty(starts[-1], np.int64)
        signs = np.empty(len(indices))
        _list_pairs(
            self._first[pair_ids], self._second[pair_ids], self.class_starts, indices, signs
        )
        return Examples(starts, self.rows[indices], signs, self.weights[indices])

    def layout(self, beta: Floats, scales: Floats, pool: ThreadPool) -> Floats:
        """Each pair's β times its scale, in the layout of `dual_coef_`.

        The result has a column for each of `rows`, and in it an entry for each other class.
        """
        dual_coef = np.empty((len(self.sizes) - 1, len(self.rows)))
        step = 1 + _ENTRIES_PER_TASK // len(self.rows)

        def fill_lines(first_line: int) -> None:
            lines = dual_coef[first_line : first_line + step]
            _lay_out(beta, scales, self.starts, self.class_starts, first_line, lines)

        pool.map(fill_lines, range(0, len(dual_coef), step))
        return dual_coef


@compiled
def _list_pairs(
    first: Ints1D,
    second: Ints1D,
    class_starts: Ints1D,
    indices: Writable[Ints1D],
    signs: Writable[Floats1D],
) -> None:
    """Write the pairs' rows end to end: each one's index in `ClassPairs.rows`, and its sign.

    `first` and `second` are (n_pairs,), and hold each pair's classes.
    """
    count = 0
    for pair in range(len(first)):
        for own_class, sign in ((first[pair], 1.0), (second[pair], -1.0)):
            for index in range(class_starts[own_class], class_starts[own_class + 1]):
                indices[count] = index
                signs[count] = sign
                count += 1


@compiled
def _lay_out(
    beta: Floats1D,
    scales: Floats1D,
    pair_starts: Ints1D,
    class_starts: Ints1D,
    first_line: int,
    out: Writable[Floats2D],
) -> None:
    """Write the lines of `dual_coef_` from `first_line` on to `out`, which is (n_lines, n_rows).

    `beta` has the pairs' variables end to end, from `pair_starts` (n_pairs + 1,). `scales` is
    (n_pairs,), and `class_starts` is (n_classes + 1,).
    """
    n_classes = len(class_starts) - 1
    for line in range(first_line, first_line + len(out)):
        for own in range(n_classes):
            # A class has no line against itself, so the later rivals move up by one.
            rival = line + 1 if own <= line else line
            first = min(own, rival)
            second = max(own, rival)
            pair = first * (2 * n_classes - first - 1) // 2 + second - first - 1
            start = pair_starts[pair]
            if own == second:
                start += class_starts[first + 1] - class_starts[first]
            source = beta[start:]
            target = out[line - first_line, class_starts[own] : class_starts[own + 1]]
            for k in range(len(target)):
                target[k] = source[k] * scales[pair] + 0.0  # Adding 0 turns -0.0 into 0.0.


class PairProblems:
    """The `ProblemSet` of all the pairs."""

    def __init__(self, pairs: ClassPairs, formulate: Callable[[Examples], Problems]) -> None:
        self._pairs = pairs
        self._formulate = formulate
        self._first_problem = formulate(pairs.examples(slice(1)))
        self.starts = pairs.starts
        self.form = self._first_problem.form

    @property
    def ends(self) -> Ints:
        return self._pairs.ends

    def take(self, problem_ids: Ints) -> Problems:
        if len(problem_ids) == 1 and problem_ids[0] == 0:
            return self._first_problem
        return self._formulate(self._pairs.examples(problem_ids))
