"""The progress bars of `verbose`, in a terminal or a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import numpy as np

from dualsvm._plan import NEVER, LinearPlan, Plan
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.certificate import Certificate
from dualsvm._solvers.loop import Run
from dualsvm._solvers.stopping import STEPPING

_SHARE_BEFORE_DONE = 0.95  # A problem shows at most this much progress until a check ends it.
_NOTEBOOK_WIDTH = 30  # The bar has this many characters.
_NOTEBOOK_PAUSE = 0.2  # It is drawn again after this many seconds.


@contextmanager
def counting_bar(name: str, total: float, verbose: int = 1) -> Iterator[Callable[..., None]]:
    """Gives `advance(amount, note="")`, which any thread may call. It shows only if `verbose`."""
    if not verbose:
        yield lambda amount, note="": None
        return
    # rich is slow to load.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if console.is_jupyter:
        line = _NotebookLine(name, total)
        try:
            yield line.advance
        finally:
            line.draw(end="\n")
        return
    bar = Progress(
        TextColumn(name),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}"),
        console=console,
    )
    with bar:
        task = bar.add_task(name, total=total, note="")
        yield lambda amount, note="": bar.update(task, advance=amount, note=note)


class _NotebookLine:
    """A line of text that overwrites itself. In a notebook, rich's bar would need ipywidgets."""

    def __init__(self, name: str, total: float) -> None:
        self._name = name
        self._total = total
        self._done = 0.0
        self._note = ""
        self._started = time.perf_counter()
        self._lock = threading.Lock()
        self.draw()

    def advance(self, amount: float, note: str = "") -> None:
        with self._lock:
            self._done += amount
            self._note = note
            if time.perf_counter() > self._drawn + _NOTEBOOK_PAUSE:
                self.draw()

    def draw(self, end: str = "") -> None:
        self._drawn = time.perf_counter()
        share = min(1.0, self._done / self._total)
        bar = ("━" * round(share * _NOTEBOOK_WIDTH)).ljust(_NOTEBOOK_WIDTH)
        elapsed = timedelta(seconds=round(self._drawn - self._started))
        # The note is padded, so that it covers a longer one from before.
        text = f"\r{self._name} {bar} {share:4.0%} {elapsed} {self._note:40}"
        print(text, end=end, file=sys.stderr, flush=True)


class FitBar:
    """The progress of a fit. Any thread may call its methods.

    A problem's share of the bar is how far its error has fallen towards `tol`, on a log scale.
    """

    def __init__(self, advance: Callable[..., None], n_problems: int, tol: float) -> None:
        self._advance = advance
        self._tol = tol
        self._first_distances = np.zeros(n_problems)
        self._shares = np.zeros(n_problems)
        self._lock = threading.Lock()

    def observe_kernel(self, run: Run, indices: Ints) -> None:
        """The observer of the kernel solver's loop, which shows the violation falling."""
        monitors = run.monitors[indices]
        errors = np.where(monitors["status"] < STEPPING, 0, monitors["violation"])
        self._show(run.problem_ids[indices], errors, f"violation {monitors['violation'].max():.1e}")

    def observe_linear(self, problem_id: int, gap: float) -> None:
        """The observer of the linear solvers, which shows the relative gap falling."""
        note = f"relative gap {gap:.1e}" if gap else ""
        self._show(np.array([problem_id]), np.array([gap]), note)

    def finish(self, certificate: Certificate) -> None:
        """End at the whole fit's figures. Until now the bar showed those of the latest problems."""
        violation = f"violation {certificate.kkt_violation:.1e}"
        self._advance(0, f"{violation}, relative gap {certificate.relative_gap:.1e}")

    def _show(self, problem_ids: Ints, errors: Floats, note: str) -> None:
        """A problem that is done has an error of 0."""
        distances = np.log(np.maximum(errors, self._tol)) - np.log(self._tol)
        with self._lock, np.errstate(invalid="ignore"):
            first = self._first_distances[problem_ids]
            first = np.where(first > 0, first, np.maximum(distances, 1))
            self._first_distances[problem_ids] = first
            before = self._shares[problem_ids]
            fallen = _SHARE_BEFORE_DONE * (1 - distances / first)
            self._shares[problem_ids] = np.where(errors == 0, 1.0, np.fmax(before, fallen))
            self._advance((self._shares[problem_ids] - before).sum(), note)


@contextmanager
def fit_bar(estimator: Any, n_problems: int) -> Iterator[FitBar]:
    """The bar of an estimator's fit. It shows only if the estimator is `verbose`."""
    with counting_bar(type(estimator).__name__, n_problems, estimator.verbose) as advance:
        yield FitBar(advance, n_problems, float(estimator.tol))


def print_plan(plan: Plan | LinearPlan) -> None:
    """Show how a fit will run, for `verbose=2`."""
    lines = ["Plan"]
    for name, value in asdict(plan).items():
        shown = f"{value:g}" if isinstance(value, float) else value
        lines.append(f"  {name}: {'never' if value == NEVER else shown}")
    print("\n".join(lines), file=sys.stderr)
