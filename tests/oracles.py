"""Independent answers: textbook formulas on a model's public attributes, and Clarabel.

Nothing here shares code with the product. Each formulation is written as its own primal and dual,
not as the one QP.
"""

from typing import NamedTuple

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier, is_regressor

from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD]
IN_SKLEARN = ESTIMATORS[:-1]

EIGHT = np.array([[3, 1], [3, -1], [6, 1], [6, -1], [1, 0], [0, 1], [0, -1], [-1, 0]], float)
NINE = np.vstack([EIGHT, [4.5, 0]])
NINE_LABELS = np.array([1, 1, 1, 1, -1, -1, -1, -1, -1])
EIGHT_LABELS = NINE_LABELS[:8]


def blobs(rows, classes=2, features=4, apart=1.5, seed=0):
    """Overlapping Gaussian classes of equal size, `apart` along an axis each."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    return rng.normal(size=(rows, features)) + apart * np.eye(classes, features)[y], y


def data_for(kind, rows, features=4, seed=0, classes=2):
    """Rows and targets that suit an estimator or its class. One-class models ignore the targets."""
    X, y = blobs(rows, classes, features, seed=seed)
    if is_regressor(kind() if isinstance(kind, type) else kind):
        noise = np.random.default_rng(seed + 1).normal(0, 0.3, rows)
        return X, np.sin(2 * X[:, 0]) + X[:, -1] + noise
    return X, y


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def values(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def kernel_values(model, A, B, dtype=np.float64):
    if callable(model.kernel):
        return np.asarray(model.kernel(A, B), dtype)
    A, B = dense(A).astype(dtype), dense(B).astype(dtype)
    if model.kernel == "precomputed":
        return A
    if model.kernel == "rbf":
        return np.exp(-model.gamma_ * cdist(A, B, "sqeuclidean"))
    if model.kernel == "linear":
        return A @ B.T
    if model.kernel == "minmax":
        larger = np.maximum(A[:, None], B).sum(axis=2)
        return np.where(larger > 0, np.minimum(A[:, None], B).sum(axis=2) / larger.clip(1e-300), 1)
    argument = model.gamma_ * (A @ B.T) + model.coef0
    return np.tanh(argument) if model.kernel == "sigmoid" else argument**model.degree


class Objectives(NamedTuple):
    primal: float
    dual: float
    violation: float

    @property
    def relative_gap(self):
        return (self.primal - self.dual) / (max(abs(self.primal), abs(self.dual)) or 1)


def naive_certificate(model, X, y=None, weights=None, dtype=np.float64):
    """For a model with one decision function. Its multipliers must be feasible."""
    K = kernel_values(model, X, X, dtype)
    weights = np.ones(len(K)) if weights is None else np.asarray(weights, float)
    beta = np.zeros(len(K), dtype)
    beta[model.support_] = dense(model.dual_coef_)[0]
    assert not beta[weights == 0].any(), "a row without weight is a support vector"
    kept = weights > 0
    terms = model, (K @ beta)[kept], beta[kept], weights[kept]
    if is_classifier(model):
        return _classification(*terms, np.asarray(y)[kept] == model.classes_[1])
    if is_regressor(model):
        return _regression(*terms, np.asarray(y)[kept])
    return _ball(*terms, K.diagonal()[kept]) if isinstance(model, SVDD) else _one_class(*terms)


def assert_certified(model, X, y=None, weights=None, rounding=1e-9):
    """The certificate is the naive one, and says "optimal" only if that is within tol."""
    naive, told = naive_certificate(model, X, y, weights), model.certificate_
    close = {"rtol": rounding, "atol": rounding * abs(naive.dual)}
    if told.convex is False:  # it claims no bound
        naive = Objectives(np.inf, naive.dual, naive.violation)
        assert told.status != "optimal"
        assert told.status != "stationary" or naive.violation <= model.tol + rounding
    np.testing.assert_allclose([told.primal, told.dual], naive[:2], **close)
    np.testing.assert_allclose(told.gap, naive.primal - naive.dual, **close)
    np.testing.assert_allclose(told.kkt_violation, naive.violation, rtol=rounding, atol=rounding)
    if told.status == "optimal":
        assert max(naive.violation, naive.relative_gap) <= model.tol + rounding


def _classification(model, g, beta, weights, is_positive):
    signs = np.where(is_positive, 1.0, -1.0)
    alpha, norm = signs * beta, beta @ g
    weights = weights * model.class_weight_[is_positive.astype(int)]
    C = model.C if isinstance(model, SVC) else alpha.sum() / (model.nu * weights.sum())
    _require_feasible(alpha, C * weights, beta.sum())
    margins = signs * (g + model.intercept_[0])
    primal = norm / 2 + _price(C * weights, 1 - margins)
    below, above = alpha < C * weights * (1 - 1e-13), alpha > 0
    if isinstance(model, NuSVC):  # the scaled margin is 1, and each class has its own level
        worst = max(_spread(-margins, below & s, above & s) for s in (is_positive, ~is_positive))
        return Objectives(primal - alpha.sum(), -norm / 2, worst)
    if np.inf == C and margins.min() > 0:
        primal = min(primal, norm / (2 * margins.min() ** 2))
    rises, falls = np.where(is_positive, below, above), np.where(is_positive, above, below)
    return Objectives(primal, alpha.sum() - norm / 2, _spread(signs - g, rises, falls))


def _regression(model, g, beta, weights, y):
    bounds, norm = model.C * weights, beta @ g
    _require_feasible(np.abs(beta), bounds, beta.sum())
    epsilon, residuals = model._model.epsilon, y - model.intercept_[0] - g
    excess = np.abs(residuals) - epsilon
    primal = norm / 2 + _price(bounds, np.where(np.isinf(bounds), excess - 1e-9, excess))
    dual = (y - np.median(y)) @ beta - norm / 2
    full = bounds * (1 - 1e-13)
    if isinstance(model, NuSVR):
        assert np.abs(beta).sum() <= model.nu * bounds.sum() * (1 + 1e-9)
        upper, lower = (beta < full, beta > 0), (beta < 0, beta > -full)
        worst = max(_spread(residuals, *upper), _spread(residuals, *lower))
        return Objectives(primal + model.nu * bounds.sum() * epsilon, dual, worst)
    rising = (residuals - np.where(beta >= 0, epsilon, -epsilon))[beta < full]
    falling = (residuals - np.where(beta > 0, epsilon, -epsilon))[beta > -full]
    worst = max(0.0, rising.max() - falling.min())
    return Objectives(primal, dual - epsilon * np.abs(beta).sum(), worst)


def _one_class(model, g, alpha, weights):
    total, rho, norm = model.nu * weights.sum(), model.offset_[0], alpha @ g
    _require_feasible(alpha, weights, alpha.sum() - total)
    primal = norm / 2 - total * rho + _price(weights, rho - g)
    return Objectives(primal, -norm / 2, _spread(-g, alpha < weights * (1 - 1e-13), alpha > 0))


def _ball(model, g, alpha, weights, diagonal):
    bounds, squared_radius = weights / (model.nu * weights.sum()), -model.offset_[0]
    _require_feasible(alpha, bounds, alpha.sum() - 1)
    distances = diagonal - 2 * g + alpha @ g
    primal = squared_radius + _price(bounds, distances - squared_radius)
    worst = _spread(distances, alpha < bounds * (1 - 1e-13), alpha > 0)
    return Objectives(primal, alpha @ (diagonal - g), worst)


def _price(bounds, slack):
    return (bounds[slack > 0] * slack[slack > 0]).sum()


def _spread(gradient, rises, falls):
    return max(0.0, gradient[rises].max(initial=-np.inf) - gradient[falls].min(initial=np.inf))


def _require_feasible(alpha, bounds, imbalance):
    assert ((alpha >= 0) & (alpha <= bounds * (1 + 1e-9))).all(), "a multiplier is out of bounds"
    assert abs(imbalance) <= 1e-11 * alpha.sum(), f"the equality is off by {imbalance:.3g}"


def minimise(P, q, equalities, totals, inequalities, limits):
    """Clarabel on ½ xᵀPx + qᵀx. Returns x, the minimum and the equalities' multipliers."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.equilibrate_enable = False  # it can make a wide box look unbounded
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    A = sp.vstack([sp.csc_array(equalities), sp.csc_array(inequalities)]).tocsc()
    cones = [clarabel.ZeroConeT(len(totals)), clarabel.NonnegativeConeT(len(limits))]
    problem = (
        sp.triu(sp.csc_array(P), format="csc"),
        np.asarray(q, float),
        A,
        np.r_[totals, limits],
        cones,
    )
    found = clarabel.DefaultSolver(*problem, settings).solve()
    assert str(found.status) in ("Solved", "AlmostSolved")
    return np.array(found.x), found.obj_val, np.array(found.z[: len(totals)])


def clarabel_dual(model, X, y=None, weights=None):
    """The optimal dual objective, and the decision values at the training rows."""
    K = kernel_values(model, X, X)
    ones = np.ones(len(K))
    weights = ones if weights is None else np.asarray(weights, float)
    share = getattr(model, "nu", 0) * weights.sum()

    def in_box(P, q, equalities, totals, bounds):
        box = sp.vstack([-sp.eye(len(q)), sp.eye(len(q))])
        return minimise(P, q, np.array(equalities), totals, box, np.r_[0 * bounds, bounds])

    if is_classifier(model):
        signs = np.where(y == model.classes_[1], 1.0, -1.0)
        Q = K * np.outer(signs, signs)
        if isinstance(model, SVC):
            alpha, least, (b,) = in_box(Q, -ones, [signs], [0], model.C * weights)
            return -least, K @ (signs * alpha) + b
        alpha, least, (b, minus_rho) = in_box(Q, 0 * ones, [signs, ones], [0, share], weights)
        return -least / minus_rho**2, (K @ (signs * alpha) + b) / -minus_rho
    if is_regressor(model):
        signs, Q = np.r_[ones, -ones], np.block([[K, -K], [-K, K]])
        q, bounds = np.r_[-y, y], model.C * np.tile(weights, 2)
        if isinstance(model, SVR):
            quantile = 0.5 if model.quantile is None else model.quantile
            bounds = bounds * np.repeat([2 * quantile, 2 * (1 - quantile)], len(K))
            both, least, (b,) = in_box(Q, q + model.epsilon, [signs], [0], bounds)
        else:
            both, least, (b, _) = in_box(Q, q, [signs, signs**2], [0, model.C * share], bounds)
        return -least, K @ np.subtract(*np.split(both, 2)) + b
    if isinstance(model, SVDD):
        alpha, least, (level,) = in_box(2 * K, -K.diagonal(), [ones], [1], weights / share)
        return -least, 2 * K @ alpha - K.diagonal() + level
    alpha, least, (minus_rho,) = in_box(K, 0 * ones, [ones], [share], weights)
    return -least, K @ alpha + minus_rho
