"""The same answers and attributes as scikit-learn and LIBSVM, and scikit-learn's own checks."""

import numpy as np
import pytest
import scipy.sparse as sp
from libsvm import svmutil
from numpy.testing import assert_allclose, assert_array_equal
from oracles import ESTIMATORS, IN_SKLEARN, blobs, data_for, dense, kernel_values, values
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from dualsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

KERNELS = {
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "degree": 2, "coef0": 1.0},
    "rbf": {"kernel": "rbf"},
    "sigmoid": {"kernel": "sigmoid", "gamma": 0.02},
}
SHAPES = [(kind, 2) for kind in IN_SKLEARN] + [(SVC, 4), (NuSVC, 3)]


def cannot_hold(estimator):
    copies = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    if getattr(estimator, "probability", False):
        return dict.fromkeys(copies, "the copies of a row fall into several folds")
    if not isinstance(estimator, NuSVC):
        return {}
    # Each class's multipliers sum to nu/2 of a pair's weight, so each class needs that share.
    reasons = {"check_class_weight_classifiers": "weights of 1000 and 0.0001 allow nu ≤ 2.2e-7"}
    if estimator.nu > 6 / 17:
        reasons |= dict.fromkeys(copies, "a pair with weights of 3 to 14 allows nu ≤ 6/17")
    return reasons


@pytest.mark.filterwarnings("ignore:NuSVC stopped short")  # random labels leave it no margin
@parametrize_with_checks(
    [kind() for kind in ESTIMATORS]
    + [NuSVC(nu=0.2), SVC(probability=True), SVC(kernel="linear"), SVR(kernel="precomputed")],
    expected_failed_checks=cannot_hold,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", IN_SKLEARN)
def test_parameters_and_defaults_are_scikit_learns(kind):
    ours, theirs = kind().get_params(), getattr(svm, kind.__name__)().get_params()
    added = {"n_jobs", "device", "warm_start", "max_time", "checkpoint"}
    if kind.__name__ == "SVR":
        added.add("quantile")
    assert ours.keys() - {"probability"} == (theirs.keys() | added) - {"probability"}
    assert {key for key in theirs if ours[key] != theirs[key]} <= {"cache_size", "probability"}


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("kind", "classes"), SHAPES)
def test_attributes_and_values_are_scikit_learns(kind, classes, kernel, form):
    X, y = data_for(kind, 91, classes=classes)
    X, new = form(X + 1), form(blobs(50, seed=1)[0] + 1)
    settings = KERNELS[kernel] | ({"nu": 0.7} if kind is NuSVC else {})  # leaves a margin
    ours = kind(**settings).fit(X, y)
    theirs = getattr(svm, kind.__name__)(tol=1e-9, **settings).fit(X, y)
    assert_allclose(values(ours, new), values(theirs, new), atol=1e-3)
    assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-3)
    names = {name for name in vars(theirs) if name.endswith("_") and name[0] != "_"}
    for name in names | {"n_support_"} | ({"coef_"} if kernel == "linear" else set()):
        got, want = getattr(ours, name), getattr(theirs, name)
        assert sp.issparse(got) == sp.issparse(want), name
        got, want = dense(got), dense(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        if name != "n_iter_":
            assert_allclose(got, want, atol=5e-3 * max(1, np.abs(want).max()), err_msg=name)


@pytest.mark.parametrize("rows", [80, 1200])
@pytest.mark.parametrize(("number", "kind"), list(enumerate([SVC, NuSVC, OneClassSVM, SVR, NuSVR])))
def test_values_are_libsvms(number, kind, rows):
    X, y = data_for(kind, rows)
    y = 2 * y - 1 if is_classifier(kind()) else y  # LIBSVM then takes +1 as its positive class
    theirs = svmutil.svm_train(y, sp.csr_matrix(X), f"-s {number} -g 0.3 -e 1e-7 -q")
    want = np.ravel(svmutil.svm_predict(y, sp.csr_matrix(X), theirs, "-q")[2])
    ours = kind(gamma=0.3, tol=1e-7).fit(X, y)
    assert_allclose(values(ours, X), want, atol=1e-4)
    assert_allclose(ours.intercept_, -theirs.rho[0], atol=1e-4)
    assert sorted(ours.support_ + 1) == sorted(theirs.get_sv_indices())


@pytest.mark.parametrize(
    "settings", [{}, {"decision_function_shape": "ovo"}, {"break_ties": True}], ids=str
)
def test_votes_and_ties_are_scikit_learns(settings):
    X, y = blobs(100, classes=5, features=2, apart=0)
    new = blobs(500, features=2, seed=1)[0]
    ours, theirs = SVC(**settings).fit(X, y), svm.SVC(tol=1e-10, **settings).fit(X, y)
    assert_array_equal(ours.predict(new), theirs.predict(new))
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-4)
    assert (ours.predict(new) != SVC(break_ties=not ours.break_ties).fit(X, y).predict(new)).any()


def test_each_pair_is_the_model_of_its_two_classes():
    X, y = blobs(90, classes=4)
    model = SVC(gamma=0.4, decision_function_shape="ovo").fit(X, y)
    assert sp.issparse(model.alpha_) and model.alpha_.shape == (6, 90)
    for pair, (first, second) in enumerate(zip(*np.triu_indices(4, 1), strict=True)):
        rows = np.isin(y, [first, second])
        alone, alpha = SVC(gamma=0.4).fit(X[rows], y[rows]), model.alpha_.toarray()[pair]
        assert_allclose(alpha[rows], alone.alpha_, atol=1e-10)
        assert_allclose(model.margin_[pair], alone.margin_)
        signed = alpha * np.where(y == first, 1, -1)
        by_formula = kernel_values(model, X, X) @ signed + model.intercept_[pair]
        assert_allclose(model.decision_function(X)[:, pair], by_formula, atol=1e-12)
