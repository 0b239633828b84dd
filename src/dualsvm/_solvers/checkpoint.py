"""Saving the multipliers as a fit goes, and starting again from them.

The multipliers are the whole state of a fit: the loop's first check rebuilds the rest. So a file
written on one backend resumes on any other.
"""

import hashlib
import math
import os
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
from numpy.lib.npyio import NpzFile

from dualsvm._backends.digest import rows_digest
from dualsvm._backends.protocol import Backend
from dualsvm._kernels.kernel import Kernel
from dualsvm._qp.feasibility import fill_in_order
from dualsvm._qp.problems import NU_MARGIN, Problems, ProblemSet, Started
from dualsvm._runtime.files import DAMAGE, atomic_path
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.loop import Run
from dualsvm._solvers.stopping import STEPPING

_FORMAT = "dualsvm checkpoint 1"
_LEAST_PAUSE = 1.0  # seconds between saves
_PAUSE_PER_SAVE = 30  # times the last save's duration, so that saving takes a few percent at most
_PROBED_ROWS = 32
_CURE = "Delete the file to start afresh, or choose another path."


class Checkpoint:
    """An observer of the loop. Leaving its context saves whatever is not saved yet."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        backend: Backend,
        kernel: Kernel,
        n_rows: int,
        problems: ProblemSet,
    ) -> None:
        self._path = Path(path)
        if self._path.is_dir() or not os.access(self._path.resolve().parent, os.W_OK):
            raise ValueError(
                f"checkpoint={str(path)!r} cannot be written. Name a file in a directory that "
                "exists and is writable."
            )
        self._identity = {
            "rows": rows_digest(backend, n_rows),
            "kernel": _kernel_digest(backend, kernel, n_rows),
            "problems": _problems_digest(problems),
        }
        self._saved: dict[int, tuple[Ints, Floats]] = {}  # each problem's nonzero multipliers
        if self._path.exists() and self._path.stat().st_size:
            self._read()
        self._running: dict[Run, float] = {}  # when each was last noted
        self._written_at, self._pause = -math.inf, _LEAST_PAUSE
        self._is_behind = self._has_warned = False
        self._lock = threading.Lock()

    def resumed(self, problems: ProblemSet) -> ProblemSet:
        """The problems, starting from the saved multipliers where there are any."""
        saved = dict(self._saved)

        def start(numbers: Ints, taken: Problems) -> Floats:
            beta = taken.start.copy()
            for number, own in zip(
                numbers.tolist(), np.split(beta, taken.variable_starts[1:-1]), strict=True
            ):
                if number in saved:
                    own[:], own[saved[number][0]] = 0, saved[number][1]
            return beta

        return Started(problems, start) if saved else problems

    def __call__(self, run: Run, places: Ints) -> None:
        with self._lock:
            now, is_running = time.perf_counter(), run.runs["status"] >= STEPPING
            self._note(run, places[~is_running[places]], run.best.beta)
            if not is_running.any():
                self._running.pop(run, None)
            elif (
                run.runs["steps"].any()
                and now >= self._running.setdefault(run, -math.inf) + self._pause
            ):
                self._note_running(run)
            if self._is_behind and now >= self._written_at + self._pause:
                self._save()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):  # after a failure the backend is not to be trusted
            for run in self._running:
                self._note_running(run)
        if self._is_behind:
            self._save()

    def _note_running(self, run: Run) -> None:
        places = np.flatnonzero(run.runs["status"] >= STEPPING)
        run.batch.fetch(places)
        self._note(run, places, run.state.variables.beta)
        self._running[run] = time.perf_counter()

    def _note(self, run: Run, places: Ints, beta: Floats) -> None:
        starts = run.state.problems.variable_starts
        beta = run.state.problems.split_twins(beta)
        for place in places.tolist():
            own = beta[starts[place] : starts[place + 1]]
            self._saved[int(run.numbers[place])] = np.flatnonzero(own), own[own != 0]
            self._is_behind = True

    def _save(self) -> None:
        """A disk that fills up in mid-fit must not cost the fit."""
        began = time.perf_counter()
        try:
            self._write()
            self._is_behind = False
        except OSError as error:
            if not self._has_warned:
                message = f"The checkpoint could not be saved, and the fit goes on: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            self._has_warned = True
        self._written_at = time.perf_counter()
        self._pause = max(_LEAST_PAUSE, _PAUSE_PER_SAVE * (self._written_at - began))

    def _write(self) -> None:
        places, values = zip(*self._saved.values(), strict=True)
        with atomic_path(self._path) as draft, draft.open("wb") as file:
            np.savez(
                file,
                format=_FORMAT,
                identity=list(self._identity.values()),
                numbers=list(self._saved),
                counts=[len(each) for each in places],
                places=np.concatenate(places),
                values=np.concatenate(values),
            )

    def _read(self) -> None:
        names = "format", "identity", "numbers", "counts", "places", "values"
        version = None
        with self._path.open("rb") as raw, suppress(*DAMAGE), NpzFile(raw) as file:
            if file.zip and not file.zip.testzip():  # NumPy may stop short of the checksum
                version, identity, numbers, counts, places, values = (file[name] for name in names)
        if str(version) != _FORMAT:
            raise ValueError(
                f"{self._path} is damaged, or is not a checkpoint that this version of dualsvm "
                f"reads. {_CURE}"
            )
        causes = (
            "other data: X differs",
            "other settings: the kernel or its parameters differ",
            "other data or settings: the estimator, y, a weight, C, nu or epsilon differs",
        )
        for theirs, ours, cause in zip(identity, self._identity.values(), causes, strict=True):
            if theirs != ours:
                raise ValueError(f"The checkpoint {self._path} is of {cause}. {_CURE}")
        ends = counts.cumsum()[:-1]
        by_problem = zip(np.split(places, ends), np.split(values, ends), strict=True)
        self._saved = dict(zip(numbers.tolist(), by_problem, strict=True))


def _kernel_digest(backend: Backend, kernel: Kernel, n_rows: int) -> str:
    """A kernel function is known by its values on a few rows."""
    numbers = np.array([kernel.gamma, kernel.degree, kernel.coef0])
    if kernel.function is not None:
        rows = np.arange(0, n_rows, 1 + n_rows // _PROBED_ROWS)
        numbers = backend.matrix.matvec(rows, rows, np.ones(len(rows)), np.float64, backend.pool)
    return hashlib.sha256(kernel.name.encode() + _coarse(numbers)).hexdigest()


def _problems_digest(problems: ProblemSet) -> str:
    """The format fixes what goes in. It has each group's sum as a start that is filled in order."""
    digest, form = hashlib.sha256(), problems.form
    for number in np.arange(len(problems.starts) - 1)[:, None]:
        own = problems.take(number)
        start = np.zeros(len(own.target))
        for group, total in enumerate(own.constants["totals"][0]):
            room = (own.upper - own.lower)[own.group == group]
            start[own.group == group] = np.sign(total) * fill_in_order(room, abs(total))
        unit = None if form.kind == NU_MARGIN else form.unit
        digest.update(f"{len(own.rows)} {form.n_groups} {unit}".encode())
        for numbers in (own.rows, own.target, own.lower, own.upper, start):
            digest.update(_coarse(numbers))
    return digest.hexdigest()


def _coarse(numbers: Floats | Ints) -> bytes:
    """Rounded to about ten digits, since backends sum in different orders."""
    bits = (numbers + 0.0).astype(np.float64, copy=False).view(np.uint64)
    return ((bits + (1 << 19)) >> 20).astype("<u8").tobytes()
