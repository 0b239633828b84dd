"""One awkward fit of LinearSVC or LinearSVR for each seed, judged again in long double."""

import time
import warnings

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from dualsvm import LinearSVC, LinearSVR
from fuzzer.cases import (
    FEATURES,
    LARGE_ROWS,
    ROW_FLAWS,
    SMALL_ROWS,
    TIME_LIMIT,
    Verdict,
    awkward_scale,
    awkward_shape,
    targets_for,
)
from fuzzer.extended import LONG, dense
from fuzzer.linear_optimum import optimum_of

FORMS = {
    "squared hinge": (LinearSVC, {}),
    "hinge": (LinearSVC, {"loss": "hinge"}),
    "l1": (LinearSVC, {"penalty": "l1"}),
    "crammer-singer": (LinearSVC, {"multi_class": "crammer_singer"}),
    "tube": (LinearSVR, {}),
    "squared tube": (LinearSVR, {"loss": "squared_epsilon_insensitive"}),
}
MANY_FEATURES = [60, 159, 160, 400, 1500]
EXTREMES = ["timestamps", "placeholder targets", "heavy contradiction"]


def model_of(form, **settings):
    kind, fixed = FORMS[form]
    return kind(**fixed, **settings)


def case_of(seed):
    random = np.random.default_rng([seed, 1])

    def pick(options):
        return options[random.integers(len(options))]

    form = list(FORMS)[seed % len(FORMS)]
    n_rows = pick(LARGE_ROWS if random.random() < 0.35 else SMALL_ROWS)
    X = random.normal(size=(n_rows, pick(MANY_FEATURES if random.random() < 0.25 else FEATURES)))
    flaws = [flaw for flaw in ROW_FLAWS if random.random() < 0.13]
    X = awkward_shape(X, flaws, random)
    y, target_flaws = targets_for(FORMS[form][0].__name__, X, random)
    X = awkward_scale(X, flaws, random)
    settings = {"tol": pick([1e-4] * 5 + [1e-1, 1e-6, 1e-9]), "max_time": TIME_LIMIT, "n_jobs": 1}
    settings |= {"C": 10 ** random.uniform(*pick([(-6, 10), (-2, 3)]))}
    settings |= {"fit_intercept": random.random() < 0.8, "intercept_scaling": pick([1, 1, 0.1, 30])}
    if "tube" in form:
        settings["epsilon"] = pick([0.0, 0.01, 0.1, 0.1]) * pick([1, y.std()])
    else:
        settings["class_weight"] = pick([None, None, "balanced"])
    counts, spread = random.integers(0, 5, n_rows) * 1.0, 10 ** random.uniform(-3, 3, n_rows)
    weights = pick([None, None, None, counts, spread])
    X, y, weights, extremes = with_extremes(X, y, weights, "tube" in form, seed)
    flaws += extremes
    given = pick([np.asarray, np.asarray, sp.csr_array, np.asfortranarray, np.float32])(X)
    return model_of(form, **settings), given, y, weights, f"{form} {flaws + target_flaws}"


def with_extremes(X, y, weights, is_regression, seed):
    """Values that are many powers of ten beyond the rest, as real tables hold them."""
    random = np.random.default_rng([seed, 2])
    extremes = [extreme for extreme in EXTREMES if random.random() < 0.1 and len(X) >= 30]
    if "timestamps" in extremes:
        now = 1.7 * 10.0 ** random.choice([9, 12, 18])
        X = np.column_stack([X, now * random.uniform(0.98, 1, len(X))])
    if "placeholder targets" in extremes and is_regression:
        y = y.copy()
        y[: random.choice([1, len(y) // 10])] = random.choice([999_999_999, 1e20])
    if "heavy contradiction" in extremes:
        X = X.copy()
        X[y.argmax()] = X[y.argmin()]
        weights = np.ones(len(X)) if weights is None else weights.copy()
        weights[[y.argmax(), y.argmin()]] = 10 ** random.uniform(5, 8)
    return X, y, weights, extremes


def verdict_on(seed):
    model, X, y, weights, name = case_of(seed)
    description, started = (
        f"{name} C={model.C:.3g} tol={model.tol} on {X.shape}",
        time.perf_counter(),
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", ".*stopped short")
            warnings.filterwarnings("ignore", "LinearSVR penalises the intercept")
            model.fit(X, y, sample_weight=weights)
    except ValueError as error:
        return Verdict(seed, "refused", "", 0.0, f"{description}: {error}")
    seconds, told = time.perf_counter() - started, model.certificate_
    description += f", gap {told.relative_gap:.2g} after {model.n_iter_} steps"
    try:
        fault = _fault_in(model, X, y, weights)
    except AssertionError as error:
        fault = f"infeasible: {error}"
    return Verdict(seed, told.status, fault, seconds, description)


def _fault_in(model, X, y, weights):
    told = model.certificate_
    if told.status in ("max_time", "max_iter"):
        return "ran on"
    for index, (primal, dual) in enumerate(objectives(model, X, y, weights)):
        part = told.parts[index]
        if part.status == "stalled" and part.dual > dual * (1 + 1e-11):
            dual = max(dual, _least_loss(model, X, y, weights, index))
        if part.status == "optimal" and not max(part.primal - part.dual, primal - dual) <= (
            model.tol * primal * (1 + 1e-3)
        ):
            return f"falsely optimal: the true relative gap is {(primal - dual) / primal:.3g}"
        if not (part.primal >= primal * (1 - 1e-11) and part.dual <= dual * (1 + 1e-11)):
            return f"false bounds: {part.primal}, {part.dual} for {primal}, {dual}"
    if told.status == "optimal":
        return _fault_beside_outliers(model, X, y, weights)
    return ""


def _least_loss(model, X, y, weights, index):
    """A second lower bound, since a stalled fit's may rest on other multipliers than the model's.

    The columns are made orthogonal, and so long that the penalty does not count.
    """
    rows, problems = problems_of(model, X, y, weights)
    w, target, cost = problems[index]
    basis, _ = np.linalg.qr(rows.astype(float))
    w = w[: basis.shape[1]]
    return cost.mean() * optimum_of(model, 1e5 * basis, w, target, cost / cost.mean())


def _fault_beside_outliers(model, X, y, weights):
    """A finer fit must not gain much beside the objective of the ordinary rows."""
    rows, problems = problems_of(model, X, y, weights)
    rivals = None
    for index, (w, target, cost) in enumerate(problems):
        losses = cost * losses_of(model, rows @ w, target)
        is_far = _is_far(target) if w.ndim == 1 else False
        is_outlier = is_far | (cost > 1e4 * np.median(cost))
        ordinary = penalty_of(model, w) + losses[~is_outlier].sum()
        if not losses.sum() > 100 * ordinary > 0:
            continue
        if rivals is None:
            with warnings.catch_warnings(action="ignore"):
                finer = clone(model).set_params(tol=1e-12, max_iter=200).fit(X, y, weights)
            rivals = problems_of(finer, X, y, weights)[1]
        rival = rivals[index][0]
        gain = penalty_of(model, w) - penalty_of(model, rival)
        gain += cost @ (losses_of(model, rows @ w, target) - losses_of(model, rows @ rival, target))
        if gain > 100 * max(model.tol, 1e-4) * ordinary + 1e-17 * losses.sum():
            return f"outliers hid the gap: a finer fit gains {gain:.3g} beside {ordinary:.3g}"
    return ""


def _is_far(target):
    """Zeros are left out of the median, or else most rows being 0 would make all the rest far."""
    sizes = np.abs(target)
    return sizes > 1e5 * np.median(sizes[sizes > 0]) if sizes.any() else False


def problems_of(model, X, y, weights):
    """The rows with their constant, and each problem's w, targets and costs, as the textbook has
    them. For Crammer and Singer's problem w has a column for each class, and targets are flags."""
    X, coef = dense(X), np.atleast_2d(dense(model.coef_))
    constant = model.intercept_scaling * model.fit_intercept
    X = np.column_stack([X, np.full(len(X), constant)])
    ws = np.column_stack([coef, np.zeros(len(coef), LONG) + model.intercept_ / LONG(constant or 1)])
    weights = np.ones(len(X)) if weights is None else weights
    if not hasattr(model, "classes_"):
        return X, [(ws[0], y, model.C * weights)]
    is_own = y[:, None] == model.classes_
    weights, listed = weights * is_own.any(axis=1), model.class_weight or {}
    if listed == "balanced":
        by_class = weights.sum() / (len(model.classes_) * (weights @ is_own))
    else:
        by_class = np.array([listed.get(label, 1) for label in model.classes_])
    plain, weighted = model.C * weights, model.C * weights * (is_own @ by_class)
    if model.multi_class == "crammer_singer":
        return X, [((ws if len(ws) > 1 else np.vstack([-ws, ws]) / 2).T, is_own, weighted)]
    if len(ws) == 1:
        return X, [(ws[0], 2.0 * is_own[:, 1] - 1, weighted)]
    each = zip(ws, is_own.T, strict=True)
    return X, [(w, 2.0 * own - 1, np.where(own, weighted, plain)) for w, own in each]


def objectives(model, X, y, weights):
    """A (primal, dual) for each problem. The model's multipliers serve only as a feasible point."""
    X, problems = problems_of(model, X, y, weights)
    found = []
    for (w, target, cost), beta in zip(problems, model._multipliers, strict=True):
        if w.ndim == 2:
            beta = beta if beta.ndim == 2 else np.column_stack([-beta, beta]) / 2
        beta = beta.astype(LONG)
        linear, quadratic, most = (_joint if w.ndim == 2 else _single)(model, X, target, cost, beta)
        scale = max(0, min(most, linear / (2 * quadratic))) if quadratic else most
        found.append((primal_of(model, X, w, target, cost), scale * (linear - scale * quadratic)))
    return found


def primal_of(model, X, w, target, cost):
    return penalty_of(model, w) + cost @ losses_of(model, X @ w, target)


def penalty_of(model, w):
    return np.abs(w).sum() if getattr(model, "penalty", "") == "l1" else (w**2).sum() / 2


def losses_of(model, f, target):
    if f.ndim == 2:
        return (f - (f * target).sum(axis=1)[:, None] + ~target).max(axis=1)
    excess = np.abs(target - f) - model.epsilon if hasattr(model, "epsilon") else 1 - target * f
    return np.maximum(excess, 0) ** (2 if model.loss.startswith("squared") else 1)


def _combined(X, beta):
    """|Xᵀβ|, less what a change in the last digits of β can take off each entry.

    Beside a huge column no float64 β proves anything, and the certificate rests on an exact β
    close by. tests/linear/test_linear_extremes.py holds those bounds to Clarabel's optimum.
    """
    return np.maximum(np.abs(X.T @ beta) - 1e-14 * (np.abs(X).T @ np.abs(beta)), 0)


def _single(model, X, target, cost, beta):
    """The dual at θβ is θ × linear − θ² × quadratic, for θ up to the third number."""
    is_squared, u = model.loss.startswith("squared"), _combined(X, beta)
    limit = np.where(cost > 0, np.inf, 0) if is_squared else cost * (1 + 1e-12)
    assert (np.abs(beta) <= limit).all(), "a multiplier is out of bounds"
    assert hasattr(model, "epsilon") or (beta * target >= 0).all(), "a multiplier is negative"
    linear = target @ beta - getattr(model, "epsilon", 0) * np.abs(beta).sum()
    own = is_squared * (beta[cost > 0] ** 2 / (4 * cost[cost > 0])).sum()
    if getattr(model, "penalty", "") == "l1":
        return linear, own, 1 / max(1, np.abs(u).max())
    return linear, own + u @ u / 2, 1


def _joint(model, X, is_own, cost, beta):
    assert (beta <= is_own * cost[:, None] * (1 + 1e-12)).all(), "a multiplier is out of bounds"
    assert (np.abs(beta.sum(axis=1)) <= 1e-12 * np.abs(beta).sum(axis=1)).all(), "a sum is not 0"
    return beta[is_own].sum(), (_combined(X, beta) ** 2).sum() / 2, 1
