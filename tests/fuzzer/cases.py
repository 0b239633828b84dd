"""One awkward fit for each seed, and the verdict on it."""

import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import dualsvm
from fuzzer.extended import objectives

ESTIMATORS = ["SVC", "SVC", "NuSVC", "SVR", "SVR", "NuSVR", "OneClassSVM", "SVDD"]
KERNELS = ["rbf"] * 4 + ["linear", "poly"] * 2
KERNELS += ["sigmoid", "laplacian", "chi2", "tanimoto", "minmax", "precomputed", "callable"]
# On both sides of each size at which the solver changes its method.
SMALL_ROWS = [2, 3, 5, 12, 30, 64, 65, 96, 130, 200]
LARGE_ROWS = [320, 321, 512, 513, 640, 641, 900, 1280, 1281]
FEATURES, MANY_FEATURES = [1, 2, 2, 3, 5, 5, 8, 20], [51, 53, 90, 300, 1535, 1536]
ROW_FLAWS = ["shifted", "scaled", "columns", "duplicated", "outlier", "zeros", "low rank"]
TARGET_FLAWS = ["shifted", "scaled", "noiseless", "outlier", "steps"]
SHOWN = ["kernel", "C", "nu", "quantile", "tol"]
TIME_LIMIT = 60  # a fit that reaches it has run on


class Case(NamedTuple):
    model: Any
    given: Any  # what `fit` is given
    X: Any
    y: Any
    weights: Any
    K: Any  # a precomputed or callable kernel's matrix
    flaws: list


class Verdict(NamedTuple):
    seed: int
    status: str  # the certificate's, or "refused"
    fault: str  # empty if there is none
    seconds: float
    description: str


def case_of(seed):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    name, kernel = pick(ESTIMATORS), pick(KERNELS)
    n_rows = pick(LARGE_ROWS if random.random() < 0.25 else SMALL_ROWS)
    width = pick(MANY_FEATURES if random.random() < 0.12 else FEATURES)
    width = min(width, 40_000_000 // n_rows**2)  # long double is slow
    X = random.normal(size=(n_rows, width))
    flaws = [flaw for flaw in ROW_FLAWS if random.random() < 0.13]
    X = awkward_shape(X, flaws, random)
    y, target_flaws = targets_for(name, X, random)
    X = awkward_scale(X, flaws, random)
    X = np.abs(X) if kernel in ("chi2", "tanimoto", "minmax") else X

    settings = {"tol": pick([1e-3] * 5 + [1e-1, 1e-6, 1e-9]), "max_time": TIME_LIMIT, "n_jobs": 1}
    settings |= {"shrinking": random.random() < 0.9, "cache_size": pick(["auto", "auto", 1])}
    settings |= {"gamma": pick(["scale", "scale", "auto", 10 ** random.uniform(-4, 2)])}
    settings |= {"degree": pick([1, 2, 3, 5]), "coef0": pick([0.0, 1.0])}
    if name in ("SVC", "SVR", "NuSVR"):
        settings["C"] = 10 ** random.uniform(*pick([(-6, 10), (-2, 3)]))
    if name not in ("SVC", "SVR"):
        settings["nu"] = pick([0.02, 0.1, 0.3, 0.5, 0.5, 0.8, 1.0])
    if name == "SVR":
        settings["epsilon"] = pick([0.0, 0.01, 0.1, 0.1]) * pick([1, y.std()])
        settings["quantile"] = pick([None, None, None, 0.001, 0.1, 0.75, 0.99])
    if name.endswith("SVC"):
        settings["class_weight"] = pick([None, None, "balanced"])
    counts, spread = random.integers(0, 5, n_rows) * 1.0, 10 ** random.uniform(-3, 3, n_rows)
    weights = pick([None, None, None, counts, spread])

    K, form = None, pick([np.asarray, np.asarray, sp.csr_array, np.asfortranarray, np.float32])
    X = form(X).astype(np.float64) if form is np.float32 else X
    given = form(X)
    if kernel in ("precomputed", "callable"):
        K = pick([X @ X.T, np.exp(-cdist(X, X, "sqeuclidean") / (width * X.var() or 1))])
        given = K = (K + K.T) / 2
        if kernel == "callable" or name == "SVDD":
            given, kernel = np.c_[:n_rows], lambda A, B: K[np.ix_(A[:, 0], B[:, 0])]
    model = getattr(dualsvm, name)(kernel=kernel, **settings)
    return Case(model, given, X, y, weights, K, flaws + target_flaws)


def verdict_on(seed):
    case, started = case_of(seed), time.perf_counter()
    model = case.model
    settings = {key: value for key, value in model.get_params().items() if not callable(value)}
    shown = {key: settings[key] for key in SHOWN if key in settings}
    description = f"{type(model).__name__} {shown} on {case.X.shape} {case.flaws}"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model.fit(case.given, case.y, sample_weight=case.weights)
    except ValueError as error:
        return Verdict(seed, "refused", "", 0.0, f"{description}: {error}")
    seconds = time.perf_counter() - started
    try:
        fault = _fault_in(case)
    except AssertionError as error:
        fault = f"infeasible: {error}"
    return Verdict(seed, model.certificate_.status, fault, seconds, description)


def _fault_in(case):
    model, told = case.model, case.model.certificate_
    if told.status == "max_time":
        return "ran on"
    if told.convex is False and case.K is not None:  # every such matrix here is a Gram matrix
        return "falsely indefinite"
    if hasattr(model, "offset_"):
        weights = np.ones(len(case.X)) if case.weights is None else case.weights
        outside = weights[model.predict(case.given) < 0].sum() / weights.sum()
        if outside > model.nu * (1 + 1e-9):
            return f"too many outside: a share of {outside:.3g}"
    if not any(part.status == "optimal" for part in told.parts):
        return ""
    exact = objectives(model, case.X, case.y, case.weights, case.K)
    for part, (primal, dual) in zip(told.parts, exact, strict=True):
        for how, (high, low) in ("reported", (part.primal, part.dual)), ("true", (primal, dual)):
            size = max(abs(high), abs(low))
            if part.status == "optimal" and not high - low <= model.tol * size:
                return f"falsely optimal: the {how} relative gap is {(high - low) / size:.3g}"
        excess = (primal - part.primal) / (max(abs(primal), abs(dual)) or 1)
        if part.status == "optimal" and excess > 1e-9:
            return f"another model's primal: the returned one's is higher by {excess:.3g}"
    return ""


def awkward_shape(X, flaws, random):
    if "low rank" in flaws:
        X = X[:, :1] @ random.normal(size=(1, X.shape[1]))
    if "zeros" in flaws:
        X = X * (random.random(X.shape) < 0.25)
    if "duplicated" in flaws:
        X = X[random.integers(1 + len(X) // 2, size=len(X))]
    return X


def awkward_scale(X, flaws, random):
    if "outlier" in flaws:
        X[-1, 0] = 10 ** random.uniform(2, 6)
    if "columns" in flaws:
        X = X * 10 ** random.uniform(-3, 3, X.shape[1])
    if "shifted" in flaws:
        X = X + 10 ** random.uniform(0, 7)
    return X * 10 ** random.uniform(-6, 6) if "scaled" in flaws else X


def targets_for(name, X, random):
    flaws = [flaw for flaw in TARGET_FLAWS if random.random() < 0.15]
    y = np.sin(2 * X[:, 0]) + X[:, -1] + ("noiseless" not in flaws) * random.normal(0, 0.4, len(X))
    if name.endswith("SVC"):
        n_classes = min(len(X), random.choice([2, 2, 2, 3, 7]))
        return y.argsort().argsort() * n_classes // len(y), []
    if "steps" in flaws:
        y = y.round()
    if "outlier" in flaws:
        y[0] = 10 ** random.uniform(2, 8)
    if "scaled" in flaws:
        y = y * 10 ** random.uniform(-6, 6)
    if "shifted" in flaws:
        y = y + 10 ** random.uniform(2, 10)
    return y, [f"y {flaw}" for flaw in flaws if name.endswith("SVR")]
