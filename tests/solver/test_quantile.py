"""SVR(quantile=...), against Clarabel and the definition of a quantile."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import clarabel_dual, data_for
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import dualsvm
from dualsvm import SVR, certify


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("epsilon", [0, 0.2])
@pytest.mark.parametrize("quantile", [0.05, 0.7])
def test_the_optimum_is_that_of_clarabel(kernel, epsilon, quantile):
    X, y = data_for(SVR, 61)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(X))
    model = SVR(kernel=kernel, C=3, epsilon=epsilon, quantile=quantile).fit(X, y, weights)
    optimum, expected = clarabel_dual(model, X, y, weights)
    assert_allclose(model.predict(X), expected, atol=1e-4)
    for certificate in model.certificate_, certify(model, X, y, weights):
        assert certificate.status == "optimal"
        assert_allclose([certificate.dual, certificate.primal], optimum, rtol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_the_function_has_that_share_of_the_rows_below_it(kernel, quantile):
    X, y = data_for(SVR, 1500)
    model = SVR(kernel=kernel, epsilon=0, quantile=quantile).fit(X, y)
    residuals = y - model.predict(X)
    assert model.certificate_.status == "optimal"
    assert np.mean(residuals < -model.tol) <= quantile
    assert np.mean(residuals > model.tol) <= 1 - quantile


def test_the_median_is_the_ordinary_model():
    X, y = data_for(SVR, 50)
    assert_array_equal(SVR(quantile=0.5).fit(X, y).predict(X), SVR().fit(X, y).predict(X))


def test_diagnosis_knows_each_side_s_bound_after_saving(tmp_path):
    X, y = data_for(SVR, 80)
    dualsvm.save(SVR(quantile=0.8).fit(X, y), tmp_path / "model.dsvm")
    table = dualsvm.load(tmp_path / "model.dsvm").diagnose(X, y)
    outside = table[table["position"] == "misclassified"]
    assert set(outside["bound"]) == {"upper"}
    assert set(outside["alpha"].round(9)) == {1.6, -0.4}
    assert (table["slack_multiplier"] >= 0).all()


def test_a_model_of_another_quantile_is_not_certified():
    X, y = data_for(SVR, 50)
    with pytest.raises(ValueError, match="break the constraints"):
        certify(SVR(quantile=0.9).fit(X, y).set_params(quantile=None), X, y)


def test_leaving_one_out_equals_separate_fits():
    X, y = data_for(SVR, 25)
    model = SVR(quantile=0.8, gamma=0.3)
    expected = cross_val_predict(model, X, y, cv=LeaveOneOut())
    assert_allclose(dualsvm.leave_one_out(model, X, y), expected, atol=1e-6)


@pytest.mark.parametrize("quantile", [0, 1, 90, "median"])
def test_a_quantile_outside_the_range_is_refused(quantile):
    with pytest.raises(ValueError, match="'quantile' parameter"):
        SVR(quantile=quantile).fit(*data_for(SVR, 10))


@pytest.mark.parametrize("has_two_targets", [False, True])
def test_a_tube_that_hides_the_quantile_is_named_with_its_cure(has_two_targets):
    X, y = data_for(SVR, 200)
    small = 0.02 * y / y.std()
    targets = np.column_stack([y, small]) if has_two_targets else small
    with pytest.warns(UserWarning, match="Use epsilon=0"):
        SVR(quantile=0.9).fit(X, targets)
    predicted = SVR(quantile=0.9, epsilon=0, C=1e-3).fit(X, targets).predict(X)
    assert np.mean(targets < predicted) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_constant_target_is_its_own_quantile_and_gets_no_warning(form):
    X, y = data_for(SVR, 60)
    model = SVR(quantile=0.9).fit(X, form(np.column_stack([y, np.full(60, 3.0)])))
    assert model.predict(X)[:, 1] == pytest.approx(3.0)
