"""The progress bar of `verbose=True`."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from dualsvm._backends.protocol import Batch
from dualsvm._solvers.loop import Observer
from dualsvm._solvers.run import Run


@contextmanager
def progress_bar(name: str, n_problems: int) -> Iterator[Observer]:
    """A problem's share is how far its violation has fallen towards `tol`, on a log scale."""
    columns = TextColumn(name), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    first: dict[int, float] = {}
    shares: dict[int, float] = {}
    lock = threading.Lock()

    def observe(run: Run, batch: Batch, place: int) -> None:
        tol = run.settings.tol
        with lock:
            start = first.setdefault(run.number, max(run.violation, 2 * tol))
            fallen = math.log(start / max(run.violation, tol)) / math.log(start / tol)
            before = shares.get(run.number, 0.0)
            shares[run.number] = 1.0 if run.solution else max(before, 0.95 * fallen)
            note = f"violation {run.violation:.1e}, dual {run.dual:.6g}"
            bar.update(task, advance=shares[run.number] - before, note=note)

    with Progress(*columns, TextColumn("{task.fields[note]}"), console=Console(stderr=True)) as bar:
        task = bar.add_task(name, total=n_problems, note="")
        yield observe
