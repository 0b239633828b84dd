"""Platt's sigmoid, fitted to decision values (Platt, 1999; Lin, Lin and Weng, 2007)."""

import math

import numpy as np

from dualsvm._runtime import ragged
from dualsvm._runtime.native import compiled, helper
from dualsvm._runtime.types import Floats, Floats1D, Floats2D, Ints, Ints1D, Writable


def sigmoids_of(values: Floats, signs: Floats, weights: Floats, starts: Ints) -> Floats:
    """A and B for each list of values, by maximum likelihood against Platt's softened targets."""
    positive, negative = (
        ragged.repeated(ragged.sums(weights * (signs == sign), starts), starts) for sign in (1, -1)
    )
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (negative + 2))
    weights = weights / (positive + negative)
    centres = ragged.sums(weights * values, starts)
    values = values - ragged.repeated(centres, starts)
    spreads = ragged.maxima(np.abs(values), starts)
    spreads[spreads == 0] = 1
    mean_targets = ragged.sums(weights * targets, starts)
    flat = np.column_stack([0 * spreads, np.log((1 - mean_targets) / mean_targets)])
    points = flat.copy()
    _descend(values / ragged.repeated(spreads, starts), targets, weights, starts, points)
    # Chance alone can make the held-out values point the wrong way.
    slopes, shifts = np.where(points[:, :1] > 0, flat, points).T
    return np.column_stack([slopes / spreads, shifts - slopes * centres / spreads])


@compiled
def _descend(
    values: Floats1D,
    targets: Floats1D,
    weights: Floats1D,
    starts: Ints1D,
    points: Writable[Floats2D],
) -> None:
    """Damped Newton steps on each list's cross-entropy."""
    for k in range(len(points)):
        own = slice(starts[k], starts[k + 1])
        a, b, least = points[k, 0], points[k, 1], np.inf
        step_a = step_b = 0.0
        for _ in range(200):
            loss, ga, gb, haa, hab, hbb = _expansion(values[own], targets[own], weights[own], a, b)
            if loss > least:
                step_a, step_b = step_a / 2, step_b / 2
            else:
                points[k, 0], points[k, 1], least, determinant = a, b, loss, haa * hbb - hab**2
                step_a, step_b = (
                    (hab * gb - hbb * ga) / determinant,
                    (hab * ga - haa * gb) / determinant,
                )
                if not -(ga * step_a + gb * step_b) >= 1e-15:
                    break
            a, b = points[k, 0] + step_a, points[k, 1] + step_b


@helper
def _expansion(
    values: Floats, targets: Floats, weights: Floats, a: float, b: float
) -> tuple[float, ...]:
    """The loss, its gradient and its Hessian."""
    loss = ga = gb = hab = 0.0
    haa = hbb = 1e-14
    for i in range(len(values)):
        f, z = values[i], a * values[i] + b
        small = math.exp(-abs(z))
        p = (small if z > 0 else 1.0) / (1 + small)
        slope, curvature = weights[i] * (targets[i] - p), weights[i] * p * (1 - p)
        loss += weights[i] * (max(z, 0.0) + math.log1p(small) - (1 - targets[i]) * z)
        ga, gb = ga + slope * f, gb + slope
        haa, hab, hbb = haa + curvature * f * f, hab + curvature * f, hbb + curvature
    return loss, ga, gb, haa, hab, hbb
