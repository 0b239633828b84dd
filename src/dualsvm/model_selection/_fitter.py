"""Running splits in this process: the earlier steps first, then shared solves, then the rest.

Whatever the shared solvers leave unanswered gets an ordinary fit of its own. So a fit that fails
raises its own error, and a case that they do not know is never fitted wrongly.
"""

import time
import warnings
from collections.abc import Sequence
from traceback import format_exc
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, clone

from dualsvm._runtime.types import Ints
from dualsvm.model_selection._candidates import Candidate, with_final
from dualsvm.model_selection._folds import (
    Advance,
    Fold,
    FoldAnswers,
    grouped,
    ignore_single_shortfalls,
    shortfalls_of,
)
from dualsvm.model_selection._kernel_fits import fit_kernel_folds
from dualsvm.model_selection._linear_fits import fit_linear_folds
from dualsvm.model_selection._splits import Request, Split, Trial
from dualsvm.model_selection._steps import (
    Prepared,
    rows_of,
)
from dualsvm.model_selection._tasks import SplitTask, TaskMaker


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
        self._predicts_lone_class = predicts_lone_class
        self.preparer = TaskMaker(candidates, X, y, fit_params, shuffles_labels)

    def run(self, splits: Sequence[Split], request: Request, advance: Advance) -> list[Trial]:
        """The trials come in no set order."""
        by_steps: dict[int, list[Split]] = {}
        for split in splits:
            groups = grouped(split.candidates, lambda index: id(self._candidates[index].pipeline))
            for key, indices in groups.items():
                by_steps.setdefault(key, []).append(split._replace(candidates=indices))
        trials = []
        for alike in by_steps.values():
            for tasks in self.preparer.in_portions(alike, request):
                trials += self._run_tasks(tasks, request, advance)
        return trials

    def _run_tasks(self, tasks: list[SplitTask], request: Request, advance: Advance) -> list[Trial]:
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

    def _read(self, held: FoldAnswers, split: Split, request: Request) -> Trial:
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

    def _fit_alone(self, task: SplitTask, split: Split, index: int, request: Request) -> Trial:
        """An ordinary fit of one replica, behind the task's steps."""
        candidate = self._candidates[index]
        trial = Trial(split.number, index, split.permutations, task.seconds / len(split.candidates))
        if task.error is not None:
            trial.error = task.error
            trial.model = candidate.whole() if request.keeps_models else None
            return trial
        is_pairwise = candidate.is_pairwise
        started = time.perf_counter()
        prepared = task.prepared or self.preparer.training_rows(split, is_pairwise)
        final = clone(candidate.final)
        model = with_final(prepared.pipeline, final)
        trial.model = model if request.keeps_models else None
        try:
            _fit(final, prepared, self.preparer.training_y(split), is_counted=candidate.is_ours)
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
            X = rows_of(self.preparer.dataset.X, rows, split.train, is_pairwise)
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


def _lone_class_answers(fold: Fold) -> list[FoldAnswers]:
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
    return [
        FoldAnswers(fold, candidate, classes, responses, 0.0, []) for candidate in fold.candidates
    ]
