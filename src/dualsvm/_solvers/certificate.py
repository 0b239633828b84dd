"""The evidence that comes with an answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dualsvm._runtime.types import Floats, Ints

# Pickles hold places in this tuple, so a new status goes at its end.
STATUSES = ("optimal", "stalled", "max_iter", "max_time", "suboptimal", "stationary")
CONVERGED = ("optimal", "stationary")
_WORST_FIRST = ("suboptimal", "max_time", "max_iter", "stalled", "stationary", "optimal")
CONVEXITY = (False, True, None)
MEASURES = ("primal", "dual", "gap", "relative_gap", "kkt_violation")


@dataclass(frozen=True)
class Certificate:
    """How far a fit is from the optimum, computed in float64 on the training data.

    Attributes
    ----------
    status : str
        "optimal", "stationary", "max_iter", "max_time" or "stalled"; from `certify`, "optimal",
        "stationary" or "suboptimal". "stationary" means that the optimality conditions hold, but
        the kernel is indefinite, so a better model may exist.
    primal, dual : float
        The optimal objective lies between them, if the kernel is positive semidefinite. If it is
        known not to be, there is no such bound: `primal` and both gaps are infinite.
    gap, relative_gap : float
        `primal - dual`, and its ratio to the larger of the two in size.
    kkt_violation : float
        The worst breach of the optimality conditions, in units of the decision value.
    convex : bool or None
        True if the kernel is known to be positive semidefinite, False if negative curvature was
        found, and None otherwise.
    parts : tuple of Certificate
        One for each class pair.
    """

    status: str
    primal: float
    dual: float
    gap: float
    relative_gap: float
    kkt_violation: float
    convex: bool | None
    _pairs: "Parts | tuple[Certificate, ...]" = field(default=(), repr=False)

    @property
    def parts(self) -> tuple["Certificate", ...]:
        pairs = self._pairs
        return (pairs.certificates if isinstance(pairs, Parts) else pairs) or (self,)


@dataclass(frozen=True, eq=False)
class Parts:
    """The pairs' certificates as arrays, since a thousand classes have half a million."""

    status: Ints  # places in STATUSES
    primal: Floats
    dual: Floats
    gap: Floats
    relative_gap: Floats
    kkt_violation: Floats
    convex: Ints  # places in CONVEXITY

    def __iter__(self) -> Iterator[Certificate]:
        measures = self.primal, self.dual, self.gap, self.relative_gap, self.kkt_violation
        for status, *numbers, convex in zip(
            *(each.tolist() for each in (self.status, *measures, self.convex)), strict=True
        ):
            yield Certificate(STATUSES[status], *numbers, CONVEXITY[convex])  # type: ignore[call-arg]

    @cached_property
    def certificates(self) -> tuple[Certificate, ...]:
        return tuple(self)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "certificates"}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parts | tuple) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))


def combined(parts: Parts) -> Certificate:
    """Sum the pairs' objectives and gaps, and take the worst of their other fields."""
    if len(parts.status) == 1:
        return next(iter(parts))
    primal, dual, gap = (float(each.cumsum()[-1]) for each in (parts.primal, parts.dual, parts.gap))
    worst = float(parts.relative_gap.max()), float(parts.kkt_violation.max())
    convex = next(
        each for each in (False, None, True) if (parts.convex == CONVEXITY.index(each)).any()
    )
    status = next(each for each in _WORST_FIRST if (parts.status == STATUSES.index(each)).any())
    return Certificate(status, primal, dual, gap, *worst, convex, parts)


def parts_of(certificate: Certificate) -> Parts:
    """Release 0.1 pickled the pairs as objects."""
    if isinstance(certificate._pairs, Parts):
        return certificate._pairs
    parts = certificate.parts
    measures = [np.array([getattr(part, name) for part in parts]) for name in MEASURES]
    status = np.array([STATUSES.index(part.status) for part in parts], np.int8)
    convex = np.array([CONVEXITY.index(part.convex) for part in parts], np.int8)
    return Parts(status, *measures, convex)  # type: ignore[call-arg]
