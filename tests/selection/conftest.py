import numpy as np
import pytest

from dualsvm._plan import forced_plan
from dualsvm.model_selection._fitter import Fitter


@pytest.fixture
def fits_alone(monkeypatch):
    """Lists the splits of the fits that the engine did not share, which are right but slow."""
    numbers = []
    fit_alone = Fitter._fit_alone

    def counting(fitter, task, split, *rest):
        numbers.append(split.number)
        return fit_alone(fitter, task, split, *rest)

    monkeypatch.setattr(Fitter, "_fit_alone", counting)
    return numbers


@pytest.fixture
def blobs():
    """Overlapping classes of unequal size, in random order."""

    def make(n_rows, n_classes=2, n_features=4, seed=0):
        generator = np.random.default_rng(seed)
        shares = np.arange(2, n_classes + 2)
        y = generator.choice(n_classes, n_rows, p=shares / shares.sum())
        centres = generator.normal(size=(n_classes, n_features)) * 2 / n_features**0.5
        return centres[y] + generator.normal(size=(n_rows, n_features)), y

    return make


@pytest.fixture
def wave():
    def make(n_rows, seed=0):
        generator = np.random.default_rng(seed)
        X = generator.normal(size=(n_rows, 3))
        return X, 50 + np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * generator.normal(size=n_rows)

    return make


@pytest.fixture
def separate_fits():
    """The naive twin: a fresh model for each split, and what it says of the held-out rows."""
    from sklearn.base import clone

    def fit_each(estimator, X, y, splits, weights=None, method="predict"):
        answers = []
        for train, test in splits:
            seen, unseen = X[train], X[test]
            if getattr(estimator, "kernel", None) == "precomputed":
                seen, unseen = seen[:, train], unseen[:, train]
            model = clone(estimator).fit(
                seen, y[train], None if weights is None else weights[train]
            )
            answers.append(getattr(model, method)(unseen))
        return answers

    return fit_each


@pytest.fixture(params=["shared rows", "nothing"])
def either_route(request):
    """Small data would have their whole matrix stored, so the plan asks for another cache."""
    with forced_plan(cache=request.param):
        yield
