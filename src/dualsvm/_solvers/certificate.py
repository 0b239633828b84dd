"""The evidence that comes with an answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

# From best to worst.
STATUSES = ("optimal", "stalled", "max_iter", "max_time")


@dataclass(frozen=True)
class Certificate:
    """How far a fit is from the optimum, computed in float64 on the training data.

    Attributes
    ----------
    status : str
        "optimal", "max_iter", "max_time" or "stalled".
    primal, dual : float
        The optimal objective lies between them, if the kernel is positive semidefinite.
    gap, relative_gap : float
        `primal - dual`, and its ratio to the larger of the two in size.
    kkt_violation : float
        The worst breach of the optimality conditions, in units of the decision value.
    convex : bool or None
        True if the kernel is positive semidefinite by construction, False if the solver met
        negative curvature, and None otherwise.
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
    _pairs: tuple["Certificate", ...] = field(default=(), repr=False)

    @property
    def parts(self) -> tuple["Certificate", ...]:
        return self._pairs or (self,)


def combine(parts: Sequence[Certificate]) -> Certificate:
    """Sum the pairs' objectives and gaps, and take the worst of their other fields."""
    if len(parts) == 1:
        return parts[0]
    return Certificate(
        status=max((part.status for part in parts), key=STATUSES.index),
        primal=sum(part.primal for part in parts),
        dual=sum(part.dual for part in parts),
        gap=sum(part.gap for part in parts),
        relative_gap=max(part.relative_gap for part in parts),
        kkt_violation=max(part.kkt_violation for part in parts),
        convex=max((part.convex for part in parts), key=(True, None, False).index),
        _pairs=tuple(parts),
    )
