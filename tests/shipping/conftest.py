"""One fitted model of each kind, for whatever has to cover them all."""

import numpy as np
import pytest
from oracles import data_for
from scipy import sparse

from dualsvm import SVC, SVCCV, SVDD, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM


def as_counts(X):
    return np.maximum(X, 0).round(1)


def scattered(X):
    return sparse.csr_array(X * (np.abs(X) > 0.7))


def with_an_outlier(X):
    return np.where(np.arange(len(X))[:, None] % 40, X, X / 10 + 1e6)


# The estimator, its number of classes, and what is done to the rows.
KINDS = {
    "two classes": (SVC(probability=True), 2, np.array),
    "four classes": (SVC(probability=True), 4, np.array),
    "by pair": (NuSVC(decision_function_shape="ovo", kernel="poly", coef0=1), 3, np.array),
    "ties broken": (SVC(break_ties=True, kernel="sigmoid"), 4, np.array),
    "linear kernel": (SVC(kernel="linear"), 2, scattered),
    "linear kernel, three classes": (SVC(kernel="linear"), 3, np.array),
    "sparse": (SVC(), 3, scattered),
    "far from the origin": (SVR(gamma=0.3), 2, lambda X: X + 1e6),
    "an outlier": (SVR(gamma=0.3), 2, with_an_outlier),
    "narrow": (NuSVR(gamma=30), 2, np.array),
    "laplacian": (SVC(kernel="laplacian"), 3, scattered),
    "chi2": (SVR(kernel="chi2"), 2, as_counts),
    "tanimoto": (SVC(kernel="tanimoto"), 2, as_counts),
    "minmax": (SVC(kernel="minmax"), 3, as_counts),
    "one class": (OneClassSVM(nu=0.1, gamma=0.5), 2, np.array),
    "ball": (SVDD(nu=0.1, kernel="poly", coef0=1), 2, np.array),
    "rbf ball": (SVDD(nu=0.1), 2, scattered),
    "linear ball": (SVDD(nu=0.1, kernel="linear"), 2, lambda X: X + 100),
    "search": (SVCCV(Cs=2, gammas=2, cv=2), 2, np.array),
    "precomputed": (SVC(kernel="precomputed"), 3, np.array),
    "LinearSVC": (LinearSVC(probability=True), 2, np.array),
    "LinearSVC, three classes": (LinearSVC(probability=True), 3, scattered),
    "LinearSVR": (LinearSVR(), 2, np.array),
}


@pytest.fixture(scope="session", params=KINDS)
def fitted(request):
    """A model, and rows of which the first half trained it."""
    model, classes, change = KINDS[request.param]
    X, y = data_for(model, 160, classes=classes)
    X = change(X)
    X = X @ X[:80].T if request.param == "precomputed" else X
    y = np.array(list("dcba"))[y] if classes == 4 else y
    return model.fit(X[:80], y[:80]), X
