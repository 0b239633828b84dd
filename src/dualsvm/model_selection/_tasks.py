"""Preparing splits: fitting the earlier steps, and describing each fold to the shared solvers."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from traceback import format_exc
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin

from dualsvm._estimators.inputs import checked_weights
from dualsvm._kernels.given import count_rows, take_rows
from dualsvm._runtime.types import Floats, Ints
from dualsvm.model_selection._candidates import Candidate
from dualsvm.model_selection._folds import (
    Dataset,
    Fold,
    grouped,
)
from dualsvm.model_selection._splits import Request, Split, plain_labels
from dualsvm.model_selection._steps import (
    Prepared,
    fit_steps,
    ignores_labels,
    params_of,
    rows_of,
    stacked,
)
from dualsvm.model_selection._walk import rows_at_once

# The splits that wait to be solved together may hold this many numbers for each row that one
# call of the solver takes. It comes to less than a quarter of `cache_size`.
_WAITING_PER_ROW = 16
_SIZE_OF_A_LIST = 1 << 30


@dataclass(eq=False)
class SplitTask:
    """A split whose candidates have the same earlier steps."""

    split: Split
    prepared: Prepared | None = None  # It is None without steps, and if they failed.
    error: str | None = None
    seconds: float = 0.0
    folds: dict[Fold, Ints] = field(default_factory=dict)  # Each fold has some of the replicas.
    size: int = 0  # How many numbers it holds.


class TaskMaker:
    """Turns splits into tasks. Its parameters are those of `Fitter`."""

    def __init__(
        self,
        candidates: Sequence[Candidate],
        X: Any,
        y: Any,
        fit_params: dict[str, Any],
        shuffles_labels: bool,
    ) -> None:
        self._candidates = candidates
        self._X = X
        self._y = y
        self._fit_params = fit_params
        self._n_rows = count_rows(X)
        # Without y, the labels are NaN, which only a one-class model accepts.
        self._labels = np.full(self._n_rows, np.nan) if y is None else plain_labels(y, self._n_rows)
        finals = [candidate.final for candidate in candidates if candidate.is_ours]
        are_classifiers = all(isinstance(final, ClassifierMixin) for final in finals)
        self._has_classes = are_classifiers and y is not None and self._labels is not None
        has_fixed_classes = self._has_classes and not shuffles_labels
        self.dataset = Dataset(X, self._codes if has_fixed_classes else None)

    @cached_property
    def _codes(self) -> Ints:
        assert self._labels is not None
        return np.unique(self._labels, return_inverse=True)[1]

    def in_portions(self, splits: list[Split], request: Request) -> Iterator[list[SplitTask]]:
        """As many tasks at a time as memory allows. All the splits must have the same steps."""
        first = self._candidates[splits[0].candidates[0]]
        limit = _WAITING_PER_ROW * rows_at_once(first.final if first.can_share else None)
        is_pairwise = first.pipeline is not None and first.is_pairwise
        has_replicas = any(len(split.permutations) > 1 for split in splits)
        if has_replicas and not ignores_labels(first.pipeline):
            splits = [
                split.only(slice(replica, replica + 1))
                for split in splits
                for replica in range(len(split.permutations))
            ]
        tasks: list[SplitTask] = []
        waiting = 0
        for split in splits:
            task = SplitTask(split)
            started = time.perf_counter()
            if first.pipeline is not None:
                self._fit_steps(task, first, is_pairwise, request)
            if task.error is None and self._labels is not None:
                self._add_folds(task, is_pairwise, request)
            task.seconds = time.perf_counter() - started
            tasks.append(task)
            waiting += task.size
            if waiting > limit or not task.folds:
                yield tasks
                tasks = []
                waiting = 0
        if tasks:
            yield tasks

    def _fit_steps(
        self, task: SplitTask, first: Candidate, is_pairwise: bool, request: Request
    ) -> None:
        X, fit_params, _ = self.training_rows(task.split, is_pairwise)
        try:
            task.prepared = fit_steps(first.pipeline, X, self.training_y(task.split), fit_params)
        except Exception:
            if request.raises:
                raise
            task.error = format_exc()

    def training_rows(self, split: Split, is_pairwise: bool) -> Prepared:
        """The split's training rows and their keywords, before any step."""
        X = rows_of(self._X, split.train, split.train, is_pairwise)
        return Prepared(X, params_of(self._fit_params, split.train, self._n_rows), pipeline=None)

    def training_y(self, split: Split) -> Any:
        return None if self._y is None else take_rows(self._y, split.label_rows(split.train)[0])

    def _is_shared(self, candidate: Candidate, request: Request) -> bool:
        if not candidate.can_share or request.keeps_models:
            return False
        # Steps give no kernel values of the held-out rows against each other, and scikit-learn
        # refuses a kernel matrix that comes as a list.
        is_whole_matrix = candidate.pipeline is None and hasattr(self._X, "shape")
        if getattr(candidate.final, "kernel", None) == "precomputed" and not is_whole_matrix:
            return False
        return request.reader.methods_for(candidate) is not None

    def _add_folds(self, task: SplitTask, is_pairwise: bool, request: Request) -> None:
        """Add to `task.folds` a `Fold` for the kernel candidates and one for the linear ones.

        A permutation test has such folds for each group of replicas. What the shared solvers
        cannot take is left out, and so gets an ordinary fit, which raises any error afresh.
        """
        split = task.split
        candidates = [self._candidates[index] for index in split.candidates]
        shared = [each for each in candidates if self._is_shared(each, request)]
        methods: frozenset[str] = frozenset()
        for candidate in shared:
            methods |= request.reader.methods_for(candidate) or frozenset()
        if task.prepared is None:
            fit_params = params_of(self._fit_params, split.train, self._n_rows)
        else:
            fit_params = task.prepared.fit_params
        if not shared or fit_params.keys() - {"sample_weight"}:
            return
        try:
            weights = checked_weights(fit_params.get("sample_weight"), len(split.train))
            dataset, train, asked = self._rows_for(task, is_pairwise, request)
        except Exception:  # The user's steps may raise anything.
            return
        used, weights, has_repeats = _distinct_rows(train, weights)
        test = asked[: len(split.test)]
        label_rows = split.label_rows(split.train[used])
        assert self._labels is not None
        for replicas, order in self._replica_groups(label_rows, weights, shared[0]):
            y = self._labels[label_rows[replicas[0], order[0]]]
            own_weights = None if weights is None else weights[order[0]]
            own_train = train[used][order]
            for kind in grouped(shared, lambda each: each.is_linear).values():
                fold = Fold(
                    dataset,
                    train=own_train,
                    y=y,
                    weights=own_weights,
                    test=test,
                    asked=asked,
                    candidates=kind,
                    methods=methods,
                    has_repeats=has_repeats,
                    polishes=request.polishes,
                )
                task.folds[fold] = replicas
        # Each training row has its number, its label, its weight and its place in an order.
        task.size += 4 * label_rows.size + len(shared) * len(label_rows) * len(asked)

    def _rows_for(
        self, task: SplitTask, is_pairwise: bool, request: Request
    ) -> tuple[Dataset, Ints, Ints]:
        """The rows as the SVM sees them, and which of those are to be trained on and predicted."""
        split = task.split
        wanted = [split.test, split.train] if request.reads_train else [split.test]
        if task.prepared is None:
            return self.dataset, split.train, np.concatenate(wanted)
        # Training rows are transformed again for their scores, since `transform` may differ from
        # `fit_transform`, as TargetEncoder's does.
        pipeline = task.prepared.pipeline
        assert pipeline is not None
        parts = [task.prepared.X]
        parts += [
            pipeline.predict(rows_of(self._X, rows, split.train, is_pairwise)) for rows in wanted
        ]
        if list(map(count_rows, parts)) != list(map(len, [split.train, *wanted])):
            raise ValueError("A step changed the number of rows.")
        X = stacked(parts)
        # The parts are held as well as their stack. A list's rows may be of any size.
        task.size += (4 if sp.issparse(X) else 2) * getattr(X, "size", _SIZE_OF_A_LIST)
        n_train = len(split.train)
        classes = None
        if self._has_classes and len(split.permutations) == 1:
            classes = np.full(count_rows(X), -1)
            classes[:n_train] = self._codes[split.label_rows(split.train)[0]]
        return Dataset(X, classes), np.arange(n_train), np.arange(n_train, count_rows(X))

    def _replica_groups(
        self, label_rows: Ints, weights: Floats | None, candidate: Candidate
    ) -> Iterator[tuple[Ints, Ints]]:
        """Replicas whose training labels and weights are the same but for their order.

        They pose the same problems on other rows. Each group comes with the orders, of shape
        (n_replicas, n_train), in which its replicas' training rows have the same labels.
        """
        n_replicas, n_train = label_rows.shape
        if n_replicas == 1:
            yield np.zeros(1, np.int64), np.arange(n_train)[None]
            return
        n_labels = int(self._codes.max()) + 1
        codes = self._codes.astype(np.min_scalar_type(n_labels))[label_rows]
        orders = codes.argsort(axis=1, kind="stable")
        keys = np.take_along_axis(codes, orders, axis=1)
        if weights is not None:
            keys = np.hstack([keys, weights[orders]])
        uses_of_a_row = max(1, n_labels - 1) if self._has_classes else 1
        at_once = max(1, rows_at_once(candidate.final) // max(1, n_train * uses_of_a_row))
        for group in grouped(range(n_replicas), lambda replica: keys[replica].tobytes()).values():
            for first in range(0, len(group), at_once):
                replicas = np.array(group[first : first + at_once])
                yield replicas, orders[replicas]


def _distinct_rows(train: Ints, weights: Floats | None) -> tuple[Ints, Floats | None, bool]:
    """The positions in `train` of the rows that take part, their weights, and whether any repeats.

    A row that is listed several times gets the sum of those weights.
    """
    used = np.arange(len(train))
    has_repeats = bool(np.bincount(train).max() > 1)
    if has_repeats:
        used = np.sort(np.unique(train, return_index=True)[1])
        weights = np.bincount(train, weights)[train[used]].astype(np.float64)
    if weights is None:
        return used, None, has_repeats
    return used[weights > 0], weights[weights > 0], has_repeats
