"""The fits that the engine is asked for, and what it reports of each."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dualsvm._estimators.inputs import checked_targets
from dualsvm._runtime.types import Ints
from dualsvm.model_selection._candidates import Candidate
from dualsvm.model_selection._folds import Shortfall

# Scores or predictions by name. Each has a first axis with an entry for each replica.
Readings = dict[str, NDArray[Any]]


class Split(NamedTuple):
    """Training rows and held-out rows, and the candidates to fit on them.

    In a permutation test, replica r is permutation number `permutations[r]`, and in it row i has
    the label of row `shuffles[r, i]`. Otherwise there is one replica, with the true labels.
    """

    number: int
    train: Ints
    test: Ints
    candidates: Sequence[int] = (0,)
    shuffles: Ints | None = None
    permutations: Ints = np.zeros(1, np.int64)

    def label_rows(self, rows: Ints) -> Ints:
        """Where in y these rows' labels are, of shape (n_replicas, len(rows))."""
        return rows[None] if self.shuffles is None else self.shuffles.take(rows, axis=1)

    def only(self, replicas: Ints | slice) -> "Split":
        if self.shuffles is None:
            return self
        return self._replace(
            shuffles=self.shuffles[replicas], permutations=self.permutations[replicas]
        )


class Reader(Protocol):
    """Turns a fit into what the caller wants of it: scores, or predictions."""

    def methods_for(self, candidate: Candidate) -> frozenset[str] | None:
        """The methods whose answers are enough, or None if it takes a real model."""

    def of_responses(
        self,
        estimator: Any,
        classes: NDArray[Any] | None,
        responses: dict[str, NDArray[Any]],
        rows: Ints,
        label_rows: Ints,
    ) -> Readings:
        """`responses` are those methods' answers at `rows`, for each replica."""

    def of_model(self, model: Any, X: Any, rows: Ints, label_rows: Ints) -> Readings:
        """`X` is what the model should see of `rows`. There is one replica."""


class Request(NamedTuple):
    reader: Reader
    raises: bool = True  # If it does not, a fit that fails gives a trial with an `error`.
    reads_train: bool = False
    keeps_models: bool = False
    polishes: bool = True  # If it does not, even small problems stop at `tol`, which is quicker.


@dataclass
class Trial:
    """One candidate on one split, for some or all of its replicas."""

    split: int
    candidate: int
    permutations: Ints
    fit_seconds: float
    score_seconds: float = 0.0
    test: Readings = field(default_factory=dict)
    train: Readings = field(default_factory=dict)
    shortfalls: Sequence[Shortfall] = ()
    error: str | None = None
    model: Any = None


def checked_splits(pairs: Iterable[Any], n_rows: int, n_candidates: int = 1) -> list[Split]:
    """A splitter's (train, test) pairs as arrays of row numbers. Masks and lists are converted."""
    everything: Ints = np.arange(n_rows)
    listed = list(pairs)  # A splitter's own errors are clear as they are.
    try:
        splits = [
            Split(
                number,
                everything[np.asarray(train)],
                everything[np.asarray(test)],
                range(n_candidates),
            )
            for number, (train, test) in enumerate(listed)
        ]
        are_filled = all(len(split.train) and len(split.test) for split in splits)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"A split does not list rows of X ({error}). Give pairs of training and held-out row "
            "numbers, neither of them empty. For a fold's number for each row, use PredefinedSplit."
        ) from None
    if not splits or not are_filled:
        raise ValueError(
            "No fits were performed. cv must give at least one split, each with training rows and "
            "held-out rows. A generator is empty once it has been used: pass a list."
        )
    return splits


def is_partition(splits: Sequence[Split], n_rows: int) -> bool:
    """Whether each row is held out exactly once."""
    held_out = np.concatenate([split.test for split in splits])
    return bool((np.bincount(held_out, minlength=n_rows) == 1).all())


def plain_labels(y: Any, n_rows: int) -> NDArray[Any] | None:
    """y as a vector, or None if it is anything else, such as a matrix or labels with gaps."""
    with suppress(TypeError, ValueError):
        if np.ndim(y) == 1:
            labels: NDArray[Any] = checked_targets(None, y, n_rows)
            if labels.dtype == object:
                np.sort(labels)  # Text that is mixed with numbers raises TypeError.
            return labels
    return None
