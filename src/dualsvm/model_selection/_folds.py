"""What the shared solvers are asked, and what they answer."""

import copy
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dualsvm._estimators.advice import warn_if_short
from dualsvm._kernels.given import count_rows
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.certificate import CONVERGED, Certificate
from dualsvm.model_selection._candidates import Candidate

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Advance = Callable[[float], None]  # It moves the progress bar on by so many fits.


class RememberedKernel:
    """A user's kernel function, which is called only once for all the rows against themselves."""

    def __init__(self, function: Callable[..., Any], n_rows: int) -> None:
        self.function = function
        self._n_rows = n_rows
        self._values = None

    def __call__(self, left: Any, right: Any) -> Any:
        if left is not right or count_rows(left) != self._n_rows:
            return self.function(left, right)
        if self._values is None:
            self._values = self.function(left, right)
        return self._values


@dataclass(eq=False)
class Dataset:
    """Rows that many fits share.

    `classes` numbers each row's class, with -1 for a row that is never trained on. It is None
    for a regression, and where the fits label the rows in different ways.
    """

    X: Any
    classes: Ints | None = None
    _checked: dict[object, Matrix] = field(default_factory=dict)
    _kernels: dict[int, RememberedKernel] = field(default_factory=dict)

    def checked(self, key: object, check: Callable[[Any], Matrix]) -> Matrix:
        """X as `check` returns it. Only the latest form is kept, since each may be a copy."""
        X = self._checked.get(key)
        if X is None:
            X = check(self.X)
            self._checked = {key: X}
        return X

    def remembered(self, function: Callable[..., Any], memory: int) -> RememberedKernel:
        """Other functions' values are kept too, while they all fit in half of `memory` bytes."""
        if id(function) not in self._kernels:
            n_rows = count_rows(self.X)
            if (len(self._kernels) + 1) * 8 * n_rows**2 > memory / 2:
                self._kernels.clear()
            self._kernels[id(function)] = RememberedKernel(function, n_rows)
        return self._kernels[id(function)]


@dataclass(eq=False)
class Fold:
    """Training rows and their labels, the candidates to fit on them, and the rows to predict.

    A permutation test gives the same labels to the rows in many orders. Each order is one
    *replica* of the fold, and is a fit of its own. Outside such a test there is one replica.

    Attributes
    ----------
    train : (n_replicas, n_train) distinct rows of the dataset. Row `train[r, i]` has label `y[i]`.
    y, weights : (n_train,) the labels or targets, and the sample weights if there are any.
    test : the held-out rows.
    asked : the rows to predict. They begin with `test`.
    methods : those of "predict" and "decision_function" that are wanted.
    has_repeats : whether a row was listed several times, which its weight now stands for.
    polishes : whether small problems go on past `tol` to round-off, as in an ordinary fit.
    """

    dataset: Dataset
    train: Ints
    y: NDArray[Any]
    weights: Floats | None
    test: Ints
    asked: Ints
    candidates: Sequence[Candidate]
    methods: frozenset[str]
    has_repeats: bool = False
    polishes: bool = True

    def weights_by_row(self, weights: Floats | None, replica: int = 0) -> Floats:
        """`weights` of the training rows, spread over all the dataset's rows. The rest get 0."""
        spread = np.zeros(count_rows(self.dataset.X))
        spread[self.train[replica]] = 1.0 if weights is None else weights
        return spread


class Path(NamedTuple):
    """Candidates that differ only in C, in its ascending order. Each starts from the last."""

    fold: Fold
    candidates: list[Candidate]

    @property
    def estimator(self) -> Any:
        return self.candidates[0].final


class Shortfall(NamedTuple):
    """A fit that did not earn its certificate."""

    name: str
    tol: float
    certificate: Certificate


class FoldAnswers(NamedTuple):
    """What one candidate's fits on a fold say of the rows that were asked."""

    fold: Fold
    candidate: Candidate
    classes: NDArray[Any] | None
    responses: dict[str, NDArray[Any]]  # By method, of shape (n_replicas, n_asked, ...).
    seconds: float  # For all the replicas. Fits that were solved together share their time.
    shortfalls: list[Shortfall]


def paths_of(fold: Fold) -> list[Path]:
    alike = grouped(fold.candidates, lambda each: (each.family, getattr(each.final, "gamma", None)))
    return [Path(fold, sorted(group, key=lambda each: each.cost)) for group in alike.values()]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def portions(items: Iterable[Item], size: Callable[[Item], int], most: int) -> list[list[Item]]:
    """Runs of items whose sizes add up to at most `most`, or that have only one item."""
    runs: list[list[Item]] = []
    total = 0
    for item in items:
        total += size(item)
        if not runs or total > most:
            runs.append([])
            total = size(item)
        runs[-1].append(item)
    return runs


def changed(estimator: Any, **parameters: Any) -> Any:
    """A shallow copy with other parameters. `clone` and `set_params` take fifty times as long."""
    twin = copy.copy(estimator)
    vars(twin).update(parameters)
    return twin


def shortfalls_of(estimator: Any, certificate: Certificate) -> list[Shortfall]:
    """One entry if the fit stopped short, and otherwise none."""
    if certificate.status in CONVERGED:
        return []
    return [Shortfall(type(estimator).__name__, estimator.tol, certificate)]


def ignore_single_shortfalls() -> None:
    """Call it inside `warnings.catch_warnings`, around fits that `warn_of_shortfalls` counts."""
    warnings.filterwarnings("ignore", message=".* stopped short of tol=")


def warn_of_shortfalls(shortfalls: list[Shortfall], n_fits: int, stacklevel: int) -> None:
    """One warning, which counts the fits and describes the worst."""
    if shortfalls:
        worst = max(shortfalls, key=lambda each: each.certificate.relative_gap)
        fits = f"{len(shortfalls)} of {n_fits} held-out fits" if n_fits > 1 else "a held-out fit"
        subject = f"In {fits}, {worst.name}"
        warn_if_short(subject, worst.certificate, worst.tol, stacklevel + 1)
