"""The progress bars of `verbose`, in a terminal or a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta

import numpy as np

from dualsvm._plan import NEVER, LinearPlan, Plan
from dualsvm._runtime.types import Floats, Ints
from dualsvm._solvers.loop import Observer, Run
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
    columns = (TextColumn(name), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, TextColumn("{task.fields[note]}"), console=console) as bar:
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


@contextmanager
def falling_bar(name: str, n_problems: int) -> Iterator[Callable[[Ints, Floats, float, str], None]]:
    """Gives `show(problem_ids, errors, tol, note)`. A problem that is done has an error of 0.

    A problem's share of the bar is how far its error has fallen towards `tol`, on a log scale.
    """
    first_distances = np.zeros(n_problems)
    shares = np.zeros(n_problems)
    lock = threading.Lock()

    def show(problem_ids: Ints, errors: Floats, tol: float, note: str) -> None:
        distances = np.log(np.maximum(errors, tol)) - np.log(tol)
        with lock, np.errstate(invalid="ignore"):
            first = first_distances[problem_ids]
            first = np.where(first > 0, first, np.maximum(distances, 1))
            first_distances[problem_ids] = first
            before = shares[problem_ids]
            fallen = _SHARE_BEFORE_DONE * (1 - distances / first)
            shares[problem_ids] = np.where(errors == 0, 1.0, np.fmax(before, fallen))
            advance((shares[problem_ids] - before).sum(), note)

    with counting_bar(name, n_problems) as advance:
        yield show


@contextmanager
def progress_bar(name: str, n_problems: int) -> Iterator[Observer]:
    """Gives an observer of the kernel solver's loop, which shows the violation falling."""

    def observe(run: Run, indices: Ints) -> None:
        monitors = run.monitors[indices]
        note = f"violation {monitors['violation'][-1]:.1e}, dual {monitors['dual'][-1]:.6g}"
        errors = np.where(monitors["status"] < STEPPING, 0, monitors["violation"])
        show(run.problem_ids[indices], errors, run.settings.tol, note)

    with falling_bar(name, n_problems) as show:
        yield observe


def print_plan(plan: Plan | LinearPlan) -> None:
    """Show how a fit will run, for `verbose=2`."""
    lines = ["Plan"]
    for name, value in asdict(plan).items():
        shown = f"{value:g}" if isinstance(value, float) else value
        lines.append(f"  {name}: {'never' if value == NEVER else shown}")
    print("\n".join(lines), file=sys.stderr)
