"""Running splits in this process: the earlier steps first, then shared solves, then the rest.

Whatever the shared solvers leave unanswered gets an ordinary fit of its own. So a fit that fails
raises its own error, and a case that they do not know is never fitted wrongly.
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from traceback import format_exc
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, clone

from dualsvm._estimators.inputs import checked_weights
from dualsvm._kernels.given import count_rows, take_rows
from dualsvm._runtime.types import Floats, Ints
from dualsvm.model_selection._candidates import Candidate, with_final
from dualsvm.model_selection._folds import (
    Advance,
    Dataset,
    Fold,
    HeldOut,
    grouped,
    ignore_single_shortfalls,
    shortfalls_of,
)
from dualsvm.model_selection._kernel_fits import fit_kernel_folds
from dualsvm.model_selection._linear_fits import fit_linear_folds
from dualsvm.model_selection._splits import Request, Split, Trial, plain_labels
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
class _Task:
    """A split whose candidates have the same earlier steps."""

    split: Split
    prepared: Prepared | None = None  # It is None without steps, and if they failed.
    error: str | None = None
    seconds: float = 0.0
    folds: dict[Fold, Ints] = field(default_factory=dict)  # Each fold has some of the replicas.
    size: int = 0  # How many numbers it holds.


class Fitter:
    """Fits candidates on splits of one X and y.

    Parameters
    ----------
    fit_params : The keywords of each model's `fit`, for all the rows.
    shuffles_labels : Whether splits will come with permutations of y.
    predicts_lone_class : Whether a fold that is left with one class predicts it, and does not fail.
    """

    def __init__(
        self,
        candidates: Sequence[Candidate],
        X: Any,
        y: Any,
        fit_params: dict[str, Any],
        shuffles_labels: bool,
        predicts_lone_class: bool,
    ) -> None:
        self._candidates = candidates
        self._index_of = {candidate: index for index, candidate in enumerate(candidates)}
        self._X = X
        self._y = y
        self._fit_params = fit_params
        self._n_rows = count_rows(X)
        self._predicts_lone_class = predicts_lone_class
        # Without y, the labels are NaN, which only a one-class model accepts.
        self._labels = np.full(self._n_rows, np.nan) if y is None else plain_labels(y, self._n_rows)
        has_classes = all(
            isinstance(each.final, ClassifierMixin) for each in candidates if each.is_ours
        )
        self._has_classes = has_classes and y is not None and self._labels is not None
        self.dataset = Dataset(
            X, self._codes if self._has_classes and not shuffles_labels else None
        )

    @cached_property
    def _codes(self) -> Ints:
        assert self._labels is not None
        return np.unique(self._labels, return_inverse=True)[1]

    def run(self, splits: Sequence[Split], request: Request, advance: Advance) -> list[Trial]:
        """The trials come in no set order."""
        by_steps: dict[int, list[Split]] = {}
        for split in splits:
            groups = grouped(split.candidates, lambda index: id(self._candidates[index].pipeline))
            for key, indices in groups.items():
                by_steps.setdefault(key, []).append(split._replace(candidates=indices))
        trials = []
        for alike in by_steps.values():
            for tasks in self._in_portions(alike, request):
                trials += self._run_tasks(tasks, request, advance)
        return trials

    def _in_portions(self, splits: list[Split], request: Request) -> Iterator[list[_Task]]:
        first = self._candidates[splits[0].candidates[0]]
        limit = _WAITING_PER_ROW * rows_at_once(first.final if first.can_share else None)
        is_pairwise = first.pipeline is not None and first.is_pairwise
        if any(len(split.permutations) > 1 for split in splits) and not ignores_labels(
            first.pipeline
        ):
            splits = [
                split.only(slice(replica, replica + 1))
                for split in splits
                for replica in range(len(split.permutations))
            ]
        tasks: list[_Task] = []
        waiting = 0
        for split in splits:
            task = _Task(split)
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
        self, task: _Task, first: Candidate, is_pairwise: bool, request: Request
    ) -> None:
        train = task.split.train
        X = rows_of(self._X, train, train, is_pairwise)
        fit_params = params_of(self._fit_params, train, self._n_rows)
        try:
            task.prepared = fit_steps(first.pipeline, X, self._training_y(task.split), fit_params)
        except Exception:
            if request.raises:
                raise
            task.error = format_exc()

    def _training_y(self, split: Split) -> Any:
        return None if self._y is None else take_rows(self._y, split.label_rows(split.train)[0])

    def _add_folds(self, task: _Task, is_pairwise: bool, request: Request) -> None:
        """Describe the task to the shared solvers, as far as they can take it."""
        split = task.split
        shared = []
        methods: frozenset[str] = frozenset()
        for index in split.candidates:
            candidate = self._candidates[index]
            if not candidate.can_share or request.keeps_models:
                continue
            if not hasattr(self._X, "shape") and candidate.is_pairwise:
                continue  # scikit-learn refuses a kernel matrix that comes as a list.
            if (
                task.prepared is not None
                and getattr(candidate.final, "kernel", "") == "precomputed"
            ):
                continue  # The steps give no values of the held-out rows against each other.
            if (wanted := request.reader.methods_for(candidate)) is not None:
                shared.append(candidate)
                methods |= wanted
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
                    own_train,
                    y,
                    own_weights,
                    test,
                    asked,
                    kind,
                    methods,
                    has_repeats,
                    request.polishes,
                )
                task.folds[fold] = replicas
        task.size += 4 * label_rows.size + len(shared) * len(label_rows) * len(asked)

    def _rows_for(
        self, task: _Task, is_pairwise: bool, request: Request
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

    def _run_tasks(self, tasks: list[_Task], request: Request, advance: Advance) -> list[Trial]:
        folds = [fold for task in tasks for fold in task.folds]
        by_kind = grouped(folds, lambda fold: fold.candidates[0].is_linear)
        found = fit_kernel_folds(by_kind.get(False, []), advance)
        found += fit_linear_folds(by_kind.get(True, []), advance)
        answers = grouped(found, lambda held: held.fold)
        trials = []
        for task in tasks:
            split = task.split
            is_done = {index: np.zeros(len(split.permutations), bool) for index in split.candidates}
            for fold, replicas in task.folds.items():
                held_outs = answers.get(fold, [])
                if not held_outs and self._predicts_lone_class:
                    held_outs = _lone_class_answers(fold)
                    advance(len(held_outs))
                for held in held_outs:
                    trial = self._read(held, split.only(replicas), request)
                    trial.fit_seconds += task.seconds / len(split.candidates)
                    is_done[trial.candidate][replicas] = True
                    trials.append(trial)
            for index, done in is_done.items():
                for replica in () if done.all() else np.flatnonzero(~done):
                    alone = split.only(slice(replica, replica + 1))
                    trials.append(self._fit_alone(task, alone, index, request))
                    advance(1)
        return trials

    def _read(self, held: HeldOut, split: Split, request: Request) -> Trial:
        def read(rows: Ints, part: slice) -> Any:
            responses = {method: each[:, part] for method, each in held.responses.items()}
            return request.reader.of_responses(
                held.candidate.final, held.classes, responses, rows, split.label_rows(rows)
            )

        index = self._index_of[held.candidate]
        trial = Trial(split.number, index, split.permutations, held.seconds)
        trial.shortfalls = held.shortfalls
        started = time.perf_counter()
        trial.test = read(split.test, slice(len(split.test)))
        trial.score_seconds = time.perf_counter() - started
        if request.reads_train:
            trial.train = read(split.train, slice(len(split.test), None))
        return trial

    def _fit_alone(self, task: _Task, split: Split, index: int, request: Request) -> Trial:
        """An ordinary fit of one replica, behind the task's steps."""
        candidate = self._candidates[index]
        trial = Trial(split.number, index, split.permutations, task.seconds / len(split.candidates))
        if task.error is not None:
            trial.error = task.error
            trial.model = candidate.whole() if request.keeps_models else None
            return trial
        is_pairwise = candidate.is_pairwise
        started = time.perf_counter()
        prepared = task.prepared or Prepared(
            rows_of(self._X, split.train, split.train, is_pairwise),
            params_of(self._fit_params, split.train, self._n_rows),
            pipeline=None,
        )
        final = clone(candidate.final)
        model = with_final(prepared.pipeline, final)
        trial.model = model if request.keeps_models else None
        try:
            _fit(final, prepared, self._training_y(split), is_counted=candidate.is_ours)
        except Exception as error:
            if request.raises:
                error.add_note(f"This was the fit on the training rows of split {split.number}.")
                raise
            trial.error = format_exc()
        fitted = time.perf_counter()
        trial.fit_seconds += fitted - started
        if trial.error is not None:
            return trial
        if candidate.is_ours:
            trial.shortfalls = shortfalls_of(final, final.certificate_)

        def read(rows: Ints) -> Any:
            X = rows_of(self._X, rows, split.train, is_pairwise)
            return request.reader.of_model(model, X, rows, split.label_rows(rows))

        trial.test = read(split.test)
        trial.score_seconds = time.perf_counter() - fitted
        if request.reads_train:
            trial.train = read(split.train)
        return trial


def _fit(estimator: Any, prepared: Prepared, y: Any, is_counted: bool) -> None:
    with warnings.catch_warnings():
        if is_counted:
            ignore_single_shortfalls()
        if y is None:
            estimator.fit(prepared.X, **prepared.fit_params)
        else:
            estimator.fit(prepared.X, y, **prepared.fit_params)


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


def _lone_class_answers(fold: Fold) -> list[HeldOut]:
    """If only one class of the fold has any weight, every candidate predicts it."""
    estimator = fold.candidates[0].final
    if not isinstance(estimator, ClassifierMixin):
        return []
    classes = np.unique(fold.y)
    if isinstance(estimator.class_weight, dict):
        classes = classes[[estimator.class_weight.get(label, 1) > 0 for label in classes.tolist()]]
    if len(classes) != 1:
        return []
    shape = (len(fold.train), len(fold.asked))
    responses = {"predict": np.broadcast_to(classes, shape), "decision_function": np.zeros(shape)}
    return [HeldOut(fold, candidate, classes, responses, 0.0, []) for candidate in fold.candidates]
