"""The one loop."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend, Batch
from dualsvm._solvers.crumbs import without_crumbs
from dualsvm._solvers.run import Run, Settings, Solution


class Observer(Protocol):
    def __call__(self, run: Run, batch: Batch, place: int) -> None:
        """Look at a run after each round or recheck. Several threads may call at once."""


def solve(
    backend: Backend,
    problems: Sequence[Problem],
    settings: Settings,
    observers: Sequence[Observer] = (),
    known_as: Sequence[int] | None = None,
) -> list[Solution]:
    """Observers and errors call each problem by its place, or by its number in `known_as`."""
    names = known_as or range(len(problems))
    solutions = _run(backend, problems, settings, observers, names)
    for number, (problem, first) in enumerate(zip(problems, solutions, strict=True)):
        start = without_crumbs(problem, first.beta)
        if start is not None and first.certificate.status == "optimal":
            rest = replace(settings, max_steps=settings.max_steps - first.steps)
            swept = replace(problem, start=start)
            (second,) = _run(backend, [swept], rest, observers, [names[number]])
            if second.certificate.status == "optimal":
                solutions[number] = first.followed_by(second)
    return solutions


def _run(
    backend: Backend,
    problems: Sequence[Problem],
    settings: Settings,
    observers: Sequence[Observer],
    names: Sequence[int],
) -> list[Solution]:
    def drive(batch: Batch, numbers: Sequence[int]) -> list[Solution]:
        shared = replace(settings, turn=settings.turn * len(numbers))
        runs = [
            Run(names[n], batch.problems[place], shared, batch.may_round(place), batch.is_convex)
            for place, n in enumerate(numbers)
        ]
        while unfinished := {place: run for place, run in enumerate(runs) if not run.solution}:
            # A problem that is ready for a recheck waits for the others, to share the work.
            if plans := {p: run.plan() for p, run in unfinished.items() if not run.needs_check}:
                blocks = batch.select(plans)
                moves = batch.solve(blocks, plans)
                for place, progress in batch.apply(moves, plans).items():
                    runs[place].record(progress)
            else:
                plans = {place: run.plan() for place, run in unfinished.items()}
                for place, evidence in batch.recheck(plans).items():
                    runs[place].judge(evidence, batch.multipliers(place))
            for observe in observers:
                for place in plans:
                    observe(runs[place], batch, place)
        return [run.solution for run in runs if run.solution]

    return backend.run(problems, drive) if problems else []
