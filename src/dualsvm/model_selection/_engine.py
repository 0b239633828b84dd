"""The engine for many fits: it chooses where splits run, and counts the fits that fall short."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from dualsvm.model_selection._candidates import Candidate
from dualsvm.model_selection._fitter import Fitter
from dualsvm.model_selection._folds import (
    Advance,
    Dataset,
    Shortfall,
    grouped,
    warn_of_shortfalls,
)
from dualsvm.model_selection._splits import Request, Split, Trial
from dualsvm.model_selection._steps import only_scales

# More blocks than this would even out the workers' loads better, but share less within each.
_BLOCKS_PER_WORKER = 2


class Engine:
    """Fits candidates on splits of one X and y, here or on joblib's workers.

    Parameters
    ----------
    candidates : Splits name them by their positions in this list.
    X, y : As `sklearn.utils.indexable` returns them.
    fit_params : The keywords of each model's `fit`, for all the rows.
    n_jobs, pre_dispatch : As in scikit-learn.
    shuffles_labels, predicts_lone_class : As in `Fitter`.
    """

    def __init__(
        self,
        candidates: Sequence[Candidate],
        X: Any,
        y: Any,
        fit_params: dict[str, Any],
        *,
        n_jobs: int | None = 1,
        pre_dispatch: int | str | None = "2*n_jobs",
        shuffles_labels: bool = False,
        predicts_lone_class: bool = False,
    ) -> None:
        self.candidates = candidates
        self._fitter_arguments = (
            candidates,
            X,
            y,
            fit_params,
            shuffles_labels,
            predicts_lone_class,
        )
        self._fitter = Fitter(candidates, X, y, fit_params, shuffles_labels, predicts_lone_class)
        self._n_jobs = n_jobs
        self._pre_dispatch = pre_dispatch
        self._shortfalls: list[Shortfall] = []
        self._n_fits = 0

    @property
    def dataset(self) -> Dataset:
        return self._fitter.preparer.dataset

    def run(self, splits: Sequence[Split], request: Request, advance: Advance) -> list[Trial]:
        """A trial for each candidate of each split, in the order of the splits' numbers."""
        # Dask's backend reports all its workers, whatever `n_jobs` is.
        n_workers = 1 if self._n_jobs == 1 else effective_n_jobs(self._n_jobs)
        if n_workers > 1 and self._gains_from_workers(splits, request):
            trials = self._run_on_workers(splits, request, advance, n_workers)
        else:
            trials = self._fitter.run(splits, request, advance)
        for trial in trials:
            self.count(trial.shortfalls, len(trial.permutations))
        return sorted(trials, key=lambda trial: (trial.split, trial.candidate))

    def count(self, shortfalls: Sequence[Shortfall], n_fits: int) -> None:
        """Note some fits, for the one warning about those that stopped short."""
        self._shortfalls += shortfalls
        self._n_fits += n_fits

    def warn_if_short(self, stacklevel: int) -> None:
        warn_of_shortfalls(self._shortfalls, self._n_fits, stacklevel + 1)

    def _gains_from_workers(self, splits: Sequence[Split], request: Request) -> bool:
        """Shared solves use every core already, and other processes take seconds to start."""
        backend, _ = get_active_backend(prefer="threads")
        if not getattr(backend, "uses_threads", False):  # The caller chose it, as with Dask.
            return True
        indices = {index for split in splits for index in split.candidates}
        return request.keeps_models or not all(
            candidate.can_share
            and request.reader.methods_for(candidate) is not None
            and only_scales(candidate.pipeline)
            for candidate in (self.candidates[index] for index in indices)
        )

    def _run_on_workers(
        self, splits: Sequence[Split], request: Request, advance: Advance, n_workers: int
    ) -> list[Trial]:
        parallel = Parallel(self._n_jobs, pre_dispatch=self._pre_dispatch, return_as="generator")
        # X is an argument of its own, so that Dask sends it to each worker only once.
        calls = (
            delayed(_run_block)(block, request, *self._fitter_arguments)
            for block in self._blocks(splits, n_workers)
        )
        trials = []
        for found in parallel(calls):
            trials += found
            advance(sum(len(trial.permutations) for trial in found))
        return trials

    def _blocks(self, splits: Sequence[Split], n_workers: int) -> list[list[Split]]:
        """Divide the splits into blocks, a few for each worker.

        Fits in one block share work, so the cuts that lose least come first: between splits and
        between pipelines, then between permutations, and last between one pipeline's candidates.
        """
        n_blocks = _BLOCKS_PER_WORKER * n_workers
        pieces = [
            split._replace(candidates=indices)
            for split in splits
            for indices in grouped(split.candidates, self._sharing_key).values()
        ]
        n_parts = math.ceil(n_blocks / len(pieces))
        pieces = [
            piece.only(replicas)
            for piece in pieces
            for replicas in _parts(np.arange(len(piece.permutations)), n_parts)
        ]
        n_parts = math.ceil(n_workers / len(pieces))
        pieces = [
            piece._replace(candidates=indices.tolist())
            for piece in pieces
            for indices in _parts(np.array(piece.candidates), n_parts)
        ]
        return [[pieces[k] for k in block] for block in _parts(np.arange(len(pieces)), n_blocks)]

    def _sharing_key(self, index: int) -> int:
        candidate = self.candidates[index]
        return id(candidate.pipeline if candidate.is_ours else candidate)


def _parts(values: Any, most: int) -> list[Any]:
    return np.array_split(values, min(most, len(values)))


def _run_block(splits: list[Split], request: Request, *fitter_arguments: Any) -> list[Trial]:
    return Fitter(*fitter_arguments).run(splits, request, advance=lambda n_fits: None)
