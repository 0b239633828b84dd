"""A model's objectives in long double, from the textbook primal and dual of each estimator.

It reads public attributes only, and imports nothing from the product.
"""

from itertools import combinations

import numpy as np
import scipy.sparse as sp

LONG = np.longdouble


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, LONG)


def kernel_values(name, A, B, gamma, degree, coef0):
    if name in ("rbf", "laplacian", "chi2"):
        distance = np.zeros((len(A), len(B)), LONG)
        for a, b in zip(A.T[:, :, None], B.T, strict=True):
            term = np.abs(a - b) if name == "laplacian" else (a - b) ** 2
            distance += term / np.where(a + b > 0, a + b, 1) if name == "chi2" else term
        return np.exp(-gamma * distance)
    if name == "minmax":
        smaller = np.zeros((len(A), len(B)), LONG)
        larger = np.zeros((len(A), len(B)), LONG)
        for a, b in zip(A.T[:, :, None], B.T, strict=True):
            smaller += np.minimum(a, b)
            larger += np.maximum(a, b)
        return np.where(larger > 0, smaller / np.where(larger > 0, larger, 1), 1)
    products = A @ B.T
    if name == "tanimoto":
        union = (A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - products
        return np.where(union > 0, products / np.where(union > 0, union, 1), 1)
    if name == "linear":
        return products
    argument = gamma * products + coef0
    return np.tanh(argument) if name == "sigmoid" else argument**degree


def objectives(model, X, y, weights, K=None):
    """A (primal, dual) for each decision function. `K` is the matrix of a given kernel."""
    kind, X, coefficients = type(model).__name__, dense(X), dense(model.dual_coef_)
    weights = np.ones(len(X), LONG) if weights is None else weights.astype(LONG)
    if not kind.endswith("SVC"):
        beta = np.zeros(len(X), LONG)
        beta[model.support_] = coefficients[0]
        rows = np.flatnonzero(weights)
        terms = _Terms(model, X, K, rows, beta[rows], 0)
        if kind.endswith("SVR"):
            return [_regression(model, terms, y[rows].astype(LONG), weights[rows])]
        return [(_ball if kind == "SVDD" else _one_class)(model, terms, weights[rows])]

    found, is_binary = [], len(model.classes_) == 2
    for pair, (first, second) in enumerate(combinations(range(len(model.classes_)), 2)):
        beta, signs, scaled = np.zeros(len(X), LONG), np.zeros(len(X)), weights.copy()
        for own, line, sign in (first, second - 1, 1), (second, first, -1):
            members = y == model.classes_[own]
            vectors = members[model.support_]
            beta[model.support_[vectors]] = coefficients[line, vectors]
            signs[members] = -sign if is_binary else sign
            scaled[members] *= model.class_weight_[own]
        rows = np.flatnonzero(signs * weights)
        terms = _Terms(model, X, K, rows, beta[rows], pair)
        found.append(_classification(model, terms, signs[rows], scaled[rows]))
    return found


class _Terms:
    """`sums` is ⟨w, φ(x)⟩, `f` adds b, and `norm` is ‖w‖², for the primal. `quadratic` is βᵀKβ."""

    def __init__(self, model, X, K, rows, beta, number):
        X, used, b = X[rows], beta != 0, LONG(model.intercept_[number])
        kind, self.beta, self.b = type(model).__name__, beta, b
        self.has_vanished = False  # whether Σ β x is 0 to twelve digits in every column
        if K is None and model.kernel == "linear":  # it predicts by coef_
            w = dense(model.coef_)[number]
            moved = X if kind == "OneClassSVM" else X - X.mean(axis=0)
            self.sums, self.norm = X @ w, w @ w
            self.f = self.sums + b
            self.quadratic = ((beta @ moved) ** 2).sum()
            self.has_vanished = (np.abs(beta @ X) <= 1.001e-12 * (np.abs(beta) @ np.abs(X))).all()
            self.distances, self.diagonal = ((X - w) ** 2).sum(axis=1), (moved**2).sum(axis=1)
            return
        if K is None:
            shape = model.gamma_, model.degree, model.coef0
            values = kernel_values(model.kernel, X, X[used], *shape)
            own = (kernel_values(model.kernel, x, x, *shape)[0, 0] for x in X[:, None])
        else:
            values, own = K[np.ix_(rows, rows[used])].astype(LONG), K.diagonal()[rows]
        self.sums = sums = values @ beta[used]
        self.f = sums + b
        self.norm = self.quadratic = beta @ sums
        if kind == "SVDD":
            self.diagonal = np.array(list(own), LONG)
            self.distances = self.diagonal - 2 * sums + self.norm


def _classification(model, terms, signs, weights):
    alpha, margins = signs * terms.beta, signs * terms.f
    is_nu = type(model).__name__ == "NuSVC"
    bounds = weights * (alpha.sum() / (model.nu * weights.sum()) if is_nu else model.C)
    _require_feasible(alpha, bounds, terms.beta.sum())
    primal = terms.norm / 2 + _price(bounds, 1 - margins)
    if is_nu:
        return primal - alpha.sum(), -terms.quadratic / 2
    return primal, alpha.sum() - terms.quadratic / 2


def _regression(model, terms, y, weights):
    beta = terms.beta
    residuals = y - terms.b - terms.sums
    errors = np.abs(residuals)
    quantile = getattr(model, "quantile", None) or 0.5

    def costs_on_the_side_of(signed):
        return model.C * weights * np.where(signed > 0, 2 * quantile, 2 * (1 - quantile))

    bounds = costs_on_the_side_of(residuals)
    _require_feasible(np.abs(beta), costs_on_the_side_of(beta), beta.sum())
    dual = (y - np.median(y)) @ beta - terms.quadratic / 2
    if type(model).__name__ == "SVR":
        primal = terms.norm / 2 + _price(bounds, errors - model.epsilon)
        return primal, dual - model.epsilon * np.abs(beta).sum()
    budget, order = model.nu * bounds.sum(), np.argsort(-errors)
    assert np.abs(beta).sum() <= budget * (1 + 1e-9), "the multipliers exceed nu's budget"
    tube = np.append(errors[order], 0)[np.searchsorted(bounds[order].cumsum(), budget)]
    return terms.norm / 2 + budget * tube + _price(bounds, errors - tube), dual


def _one_class(model, terms, weights):
    total = model.nu * weights.sum()
    _require_feasible(terms.beta, weights, terms.beta.sum() - total)
    if terms.has_vanished and not (terms.norm or terms.b):
        return LONG(0), LONG(0)
    return terms.norm / 2 + total * terms.b + _price(weights, -terms.f), -terms.quadratic / 2


def _ball(model, terms, weights):
    bounds, squared_radius = weights / (model.nu * weights.sum()), -LONG(model.offset_[0])
    _require_feasible(terms.beta, bounds, terms.beta.sum() - 1)
    primal = squared_radius + _price(bounds, terms.distances - squared_radius)
    return primal, terms.beta @ terms.diagonal - terms.quadratic


def _price(bounds, slack):
    return (bounds[slack > 0] * slack[slack > 0]).sum()


def _require_feasible(alpha, bounds, imbalance):
    assert ((alpha >= 0) & (alpha <= bounds * (1 + 1e-9))).all(), "a multiplier is out of bounds"
    assert abs(imbalance) <= 1e-9 * alpha.sum(), f"the equality is off by {imbalance:.3g}"
