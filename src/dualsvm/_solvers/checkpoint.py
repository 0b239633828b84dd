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
from dualsvm._qp.problems import NU_MARGIN, Problems, ProblemSet, Started, count_problems
from dualsvm._runtime.files import DAMAGE, atomic_path
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.loop import Run
from dualsvm._solvers.stopping import STEPPING

_FORMAT = "dualsvm checkpoint 1"
_LEAST_PAUSE = 1.0  # In seconds, between two saves.
_PAUSE_PER_SAVE = 30  # A pause is so many times as long as the last save, so saving costs little.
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
        self._saved: dict[int, tuple[Ints, Floats]] = {}  # By problem id, β's nonzero entries.
        if self._path.exists() and self._path.stat().st_size:
            self._read()
        self._running: dict[Run, float] = {}  # When each run's β was last noted.
        self._written_at = -math.inf
        self._pause = _LEAST_PAUSE
        self._is_behind = False  # Something has been noted that is not yet in the file.
        self._has_warned = False
        self._lock = threading.Lock()

    def resumed(self, problems: ProblemSet) -> ProblemSet:
        """The problems, starting from the saved multipliers where there are any."""
        saved = dict(self._saved)

        def start(problem_ids: Ints, taken: Problems) -> Floats:
            beta = taken.start.copy()
            by_problem = np.split(beta, taken.variable_starts[1:-1])
            for problem_id, own in zip(problem_ids.tolist(), by_problem, strict=True):
                if problem_id in saved:
                    variables, values = saved[problem_id]
                    own[:] = 0
                    own[variables] = values
            return beta

        return Started(problems, start) if saved else problems

    def __call__(self, run: Run, indices: Ints) -> None:
        with self._lock:
            now = time.perf_counter()
            is_running = run.monitors["status"] >= STEPPING
            self._note(run, indices[~is_running[indices]], run.best.beta)
            if not is_running.any():
                self._running.pop(run, None)
            elif run.monitors["steps"].any():
                noted_at = self._running.setdefault(run, -math.inf)
                if now >= noted_at + self._pause:
                    self._note_running(run)
            if self._is_behind and now >= self._written_at + self._pause:
                self._save()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # After any other error the backend's β cannot be trusted.
        if isinstance(error, KeyboardInterrupt):
            for run in self._running:
                self._note_running(run)
        if self._is_behind:
            self._save()

    def _note_running(self, run: Run) -> None:
        indices = np.flatnonzero(run.monitors["status"] >= STEPPING)
        run.batch.fetch(indices)
        self._note(run, indices, run.state.variables.beta)
        self._running[run] = time.perf_counter()

    def _note(self, run: Run, indices: Ints, beta: Floats) -> None:
        starts = run.state.problems.variable_starts
        beta = run.state.problems.split_twins(beta)
        for p in indices.tolist():
            own = beta[starts[p] : starts[p + 1]]
            variables = np.flatnonzero(own)
            self._saved[int(run.problem_ids[p])] = variables, own[variables]
            self._is_behind = True

    def _save(self) -> None:
        """Write the file. A failure, such as a full disk, only warns, so that the fit goes on."""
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
        """The file has the problem ids as "numbers", and the variables' indices as "places"."""
        variables = [nonzeros for nonzeros, _ in self._saved.values()]
        values = [nonzeros for _, nonzeros in self._saved.values()]
        with atomic_path(self._path) as draft, draft.open("wb") as file:
            np.savez(
                file,
                format=_FORMAT,
                identity=list(self._identity.values()),
                numbers=list(self._saved),
                counts=[len(each) for each in variables],
                places=np.concatenate(variables),
                values=np.concatenate(values),
            )

    def _read(self) -> None:
        names = "format", "identity", "numbers", "counts", "places", "values"
        arrays = {}
        with self._path.open("rb") as raw, suppress(*DAMAGE), NpzFile(raw) as file:
            # NumPy may stop reading before the checksum, so the zip file is tested first.
            if file.zip and not file.zip.testzip():
                arrays = {name: file[name] for name in names}
        if str(arrays.get("format")) != _FORMAT:
            raise ValueError(
                f"{self._path} is damaged, or is not a checkpoint that this version of dualsvm "
                f"reads. {_CURE}"
            )
        causes = (
            "other data: X differs",
            "other settings: the kernel or its parameters differ",
            "other data or settings: the estimator, y, a weight, C, nu or epsilon differs",
        )
        digests = zip(arrays["identity"], self._identity.values(), causes, strict=True)
        for theirs, ours, cause in digests:
            if theirs != ours:
                raise ValueError(f"The checkpoint {self._path} is of {cause}. {_CURE}")
        ends = arrays["counts"].cumsum()[:-1]
        variables = np.split(arrays["places"], ends)
        values = np.split(arrays["values"], ends)
        by_problem = zip(variables, values, strict=True)
        self._saved = dict(zip(arrays["numbers"].tolist(), by_problem, strict=True))


def _kernel_digest(backend: Backend, kernel: Kernel, n_rows: int) -> str:
    """A digest of the kernel's parameters, or for a function, of its values on a few rows."""
    values = np.array([kernel.gamma, kernel.degree, kernel.coef0])
    if kernel.function is not None:
        rows = np.arange(0, n_rows, 1 + n_rows // _PROBED_ROWS)
        values = backend.matrix.matvec(rows, rows, np.ones(len(rows)), np.float64, backend.pool)
    return hashlib.sha256(kernel.name.encode() + _coarse(values)).hexdigest()


def _problems_digest(problems: ProblemSet) -> str:
    """A digest of the problems. What goes into it is part of the file format, and must not change.

    Each group's sum enters as a β that reaches that sum by filling the variables in order.
    """
    digest = hashlib.sha256()
    form = problems.form
    for problem_id in range(count_problems(problems)):
        own = problems.take(np.array([problem_id]))
        start = np.zeros(len(own.target))
        for group, total in enumerate(own.constants["totals"][0]):
            room = (own.upper - own.lower)[own.group == group]
            start[own.group == group] = np.sign(total) * fill_in_order(room, abs(total))
        unit = None if form.kind == NU_MARGIN else form.unit
        digest.update(f"{len(own.rows)} {form.n_groups} {unit}".encode())
        for values in (own.rows, own.target, own.lower, own.upper, start):
            digest.update(_coarse(values))
    return digest.hexdigest()


def _coarse(values: Floats | Ints) -> bytes:
    """The values rounded to about ten digits, since backends sum in different orders."""
    without_negative_zero = values + 0.0
    bits = without_negative_zero.astype(np.float64, copy=False).view(np.uint64)
    return ((bits + (1 << 19)) >> 20).astype("<u8").tobytes()
