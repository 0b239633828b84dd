"""Searching over C and gamma, with the preparation learnt inside each fold."""

from dataclasses import dataclass

from dualsvm._runtime.types import Floats


@dataclass(frozen=True)
class Grid:
    """Scores with a row for each C and a column for each gamma, both ascending."""

    costs: list[float]
    gammas: list[float] | None  # None for the linear kernel
    scores: Floats
    best: tuple[int, int]

    def edge_warnings(self) -> list[str]:
        found = []
        axes = [("C", self.costs), ("gamma", self.gammas or [])]
        for (name, values), place in zip(axes, self.best, strict=True):
            if len(values) > 1 and place in (0, len(values) - 1):
                value, step = values[place], 10 if place else 0.1
                beyond = ",".join(f"{value * step**power:.3g}" for power in range(3))
                found.append(
                    f"The best {name}, {value:.3g}, lies on the edge of the grid, so a "
                    f"{'larger' if place else 'smaller'} one may be better. Try --{name} {beyond}"
                )
        return found
