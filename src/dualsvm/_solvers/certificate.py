"""The evidence that comes with an answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dualsvm._runtime.types import Floats, Ints

# Pickles hold indices in this tuple, so a new status goes at its end.
STATUSES = ("optimal", "stalled", "max_iter", "max_time", "suboptimal", "stationary")
CONVERGED = ("optimal", "stationary")
_WORST_FIRST = ("suboptimal", "max_time", "max_iter", "stalled", "stationary", "optimal")
CONVEXITY = (False, True, None)
NOT_CONVEX = CONVEXITY.index(False)
CONVEX = CONVEXITY.index(True)
UNKNOWN_CONVEXITY = CONVEXITY.index(None)
MEASURES = ("primal", "dual", "gap", "relative_gap", "kkt_violation")


@dataclass(frozen=True)
class Certificate:
    """How far a fit is from the optimum, computed in float64 on the training data.

    Attributes
    ----------
    status : str
        "optimal" if `tol` was met. "stationary" if the optimality conditions hold but the kernel
        is indefinite, so that a better model may exist. "max_iter" or "max_time" if the fit
        reached that limit. "stalled" if round-off allowed no more progress: scale the features,
        or lower C. `certify` calls any model that misses its `tol` "suboptimal".
    primal : float
        The objective of the model, which is an upper bound on the optimal one. It is infinite if
        `convex` is False, and then so are both gaps.
    dual : float
        A lower bound on the optimal objective, if the kernel is positive semidefinite.
    gap : float
        `primal - dual`.
    relative_gap : float
        `gap`, divided by the larger of the two objectives in size.
    kkt_violation : float
        The worst breach of the optimality conditions, in units of the decision value.
    convex : bool or None
        True if the kernel is known to be positive semidefinite, False if negative curvature was
        found, and None otherwise.
    parts : tuple of Certificate
        One for each problem: a pair of classes, a class of LinearSVC, or a column of a matrix y.
        The whole sums their objectives and gaps, and takes the worst of their other fields.

    Examples
    --------
    >>> from dualsvm import SVC
    >>> proof = SVC(kernel="linear").fit([[0.0], [2.0]], [0, 1]).certificate_
    >>> proof.status, round(proof.dual, 6), round(proof.primal, 6)
    ('optimal', 0.5, 0.5)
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
        if isinstance(self._pairs, Parts):
            return self._pairs.certificates
        return self._pairs or (self,)


@dataclass(frozen=True, eq=False)
class Parts:
    """The pairs' certificates as arrays, since a thousand classes have half a million."""

    status: Ints  # Indices in STATUSES.
    primal: Floats
    dual: Floats
    gap: Floats
    relative_gap: Floats
    kkt_violation: Floats
    convex: Ints  # Indices in CONVEXITY.

    def __iter__(self) -> Iterator[Certificate]:
        return map(self.certificate_at, range(len(self.status)))

    def certificate_at(self, index: int) -> Certificate:
        return Certificate(
            status=STATUSES[self.status.item(index)],
            primal=self.primal.item(index),
            dual=self.dual.item(index),
            gap=self.gap.item(index),
            relative_gap=self.relative_gap.item(index),
            kkt_violation=self.kkt_violation.item(index),
            convex=CONVEXITY[self.convex.item(index)],
        )

    @cached_property
    def certificates(self) -> tuple[Certificate, ...]:
        return tuple(self)

    def __getstate__(self) -> dict[str, object]:
        """A pickle leaves out the cached objects, which are far larger than the arrays."""
        return {name: value for name, value in vars(self).items() if name != "certificates"}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parts | tuple) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))


def combined(parts: Parts) -> Certificate:
    """Sum the pairs' objectives and gaps, and take the worst of their other fields."""
    if len(parts.status) == 1:
        return parts.certificate_at(0)
    statuses = {STATUSES[index] for index in set(parts.status.tolist())}
    convexities = {CONVEXITY[index] for index in set(parts.convex.tolist())}
    return Certificate(
        status=next(status for status in _WORST_FIRST if status in statuses),
        primal=_sum_in_order(parts.primal),
        dual=_sum_in_order(parts.dual),
        gap=_sum_in_order(parts.gap),
        relative_gap=float(parts.relative_gap.max()),
        kkt_violation=float(parts.kkt_violation.max()),
        convex=next(convex for convex in (False, None, True) if convex in convexities),
        _pairs=parts,
    )


def _sum_in_order(values: Floats) -> float:
    """`np.sum` adds in pairs, so its last bits would differ from those of stored certificates."""
    return float(values.cumsum()[-1])


def parts_of(certificate: Certificate) -> Parts:
    """The parts as arrays, also where there is only one, or an old pickle holds them as objects."""
    if isinstance(certificate._pairs, Parts):
        return certificate._pairs
    parts = certificate.parts
    return Parts(
        status=np.array([STATUSES.index(part.status) for part in parts], np.int8),
        primal=np.array([part.primal for part in parts]),
        dual=np.array([part.dual for part in parts]),
        gap=np.array([part.gap for part in parts]),
        relative_gap=np.array([part.relative_gap for part in parts]),
        kkt_violation=np.array([part.kkt_violation for part in parts]),
        convex=np.array([CONVEXITY.index(part.convex) for part in parts], np.int8),
    )
