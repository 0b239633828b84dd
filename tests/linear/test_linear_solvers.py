"""Each method of each linear form against Clarabel, and the certificate at the edge of float64."""

import numpy as np
import pytest
import scipy.sparse as sp
from fuzzer.linear import FORMS, model_of, objectives, problems_of, verdict_on
from fuzzer.linear_optimum import optimum_of
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, data_for
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine

from dualsvm import LinearSVC, LinearSVR, certify
from dualsvm._estimators import linear_base
from dualsvm._linear import descent, joint_newton, methods, primal, systems
from dualsvm._linear.design import design_of
from dualsvm._plan import forced_plan
from dualsvm._runtime.threads import ThreadPool


def assert_agrees_with_clarabel(model, X, y, weights):
    rows, problems = problems_of(model, X, y, weights)
    exact = objectives(model, X, y, weights)
    for part, problem, bounds in zip(model.certificate_.parts, problems, exact, strict=True):
        optimum = optimum_of(model, rows, *problem)
        assert part.status == "optimal"
        assert part.dual * (1 - 1e-8) <= optimum <= part.primal * (1 + 1e-8)
        assert (part.primal, part.dual) == pytest.approx(bounds, rel=1e-10)


def refuse(*_):
    raise AssertionError("another method was wanted")


def force(form, method, patch):
    """The plan for this method. How each Newton step is solved is decided later, so is patched."""
    patch.setattr(linear_base, "SMALL", 0)
    if method in ("descent", "lanes"):
        patch.setattr(methods, "by_newton", refuse)
        patch.setattr(descent, "_should_leave", lambda *_: False)
        patch.setattr(primal, "interior_cost", lambda *_: np.inf)
        descents = {"l1": "proximal Newton", "crammer-singer": "joint descent"}
        stage = "lanes" if method == "lanes" else descents.get(form, "dual descent")
        return forced_plan(first_stage=stage)
    if method != "small":
        costs = {"columns": (0, np.inf), "rows": (np.inf, 0), "gradients": (np.inf, np.inf)}[method]
        patch.setattr("dualsvm._linear.newton.is_small", lambda _: False)
        patch.setattr(systems, "direct_costs", lambda *_: costs)
        patch.setattr(joint_newton, "system_costs", lambda *_: (*costs, 1))
    return forced_plan(first_stage="none")


METHODS = {
    "l1": ["descent", "columns"],
    "crammer-singer": ["descent", "columns", "rows", "gradients"],
    "hinge": ["lanes", "descent", "small", "columns", "rows", "gradients"],
    "tube": ["descent", "small", "columns", "rows", "gradients"],
}
METHODS |= {"squared hinge": METHODS["hinge"], "squared tube": METHODS["tube"]}


@pytest.mark.parametrize("shape", ["tall", "wide and sparse"])
@pytest.mark.parametrize(("form", "method"), [(f, m) for f in FORMS for m in METHODS[f]])
def test_each_method_agrees_with_clarabel(form, method, shape, monkeypatch):
    model = model_of(form, C=0.7, tol=1e-5, intercept_scaling=0.5)
    model.set_params(**{"epsilon": 0.2} if "tube" in form else {"class_weight": {0: 2, 2: 0.3}})
    X, y = data_for(model, 60, 5 if shape == "tall" else 90, classes=3)
    X = X / 2 if shape == "tall" else sp.csr_array(X * (np.abs(X) > 1.8) / 5)
    weights = np.arange(60) % 4 / 2
    with force(form, method, monkeypatch):
        model.fit(X, y, weights)
    assert_agrees_with_clarabel(model, X, y, weights)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("C", [1, 1e4])
def test_unscaled_columns_and_a_large_c_need_no_more_steps(form, C):
    X, y = (load_wine if form == "crammer-singer" else load_breast_cancer)(return_X_y=True)
    model = model_of(form, C=C).fit(X, y)
    ((primal, dual),) = objectives(model, X, y, None)
    assert primal - dual <= 1e-4 * primal
    assert model.n_iter_ < 300


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-17, reason="needs extended precision")
@pytest.mark.parametrize("form", sorted(FORMS.keys() - {"l1"}))
def test_a_column_of_timestamps_at_a_large_c(form):
    model = model_of(form, C=1e3)
    X, y = data_for(model, 5000, classes=3)
    X = X * [3e7, 1e5, 0.01, 5] + [1.7e9, 3e5, 0, 2010]
    assert certify(model.fit(X, y), X, y).status == "optimal"
    assert all(high - low <= 1e-4 * high for high, low in objectives(model, X, y, None))


def test_a_stiff_squared_loss_on_separable_rows_takes_few_steps():
    X, y = blobs(200, features=300)
    X = X * np.logspace(-3, 3, 300)
    model = LinearSVC(C=1e9, tol=1e-6).fit(X, y)
    ((primal, dual),) = objectives(model, X, y, None)
    assert primal - dual <= 1e-6 * primal and model.n_iter_ < 150


def test_interior_points_add_columns_until_none_is_missing(monkeypatch):
    monkeypatch.setattr("dualsvm._linear.l1_interior._FEWEST_COLUMNS", 4)
    X, y = blobs(40, features=120)
    with force("l1", "columns", monkeypatch):
        model = LinearSVC("l1", C=100, tol=1e-7).fit(X, y)
    assert 8 < np.count_nonzero(model.coef_) <= 40
    assert_agrees_with_clarabel(model, X, y, None)


@pytest.mark.parametrize("form", ["squared hinge", "hinge", "l1"])
def test_many_classes_give_the_same_bits_on_any_threads(form):
    X, y = blobs(4200 if form == "squared hinge" else 700, 35, features=200, apart=4)
    X = sp.csr_array(X * (X > 1) / 8)
    one, two = (model_of(form, n_jobs=count).fit(X, y) for count in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    assert all(high - low <= 1e-4 * high for high, low in objectives(two, X, y, None))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_an_amended_matrix_solves_as_a_fresh_one(form, monkeypatch):
    monkeypatch.setattr(systems, "direct_costs", lambda *_: (0, np.inf))
    random = np.random.default_rng(0)
    X, right = random.normal(size=(300, 20)), random.normal(size=21)
    X[0] *= 1e9  # its removal would cancel everything
    system, rows = (
        systems.System(design_of(form(X), 2, ThreadPool()), True, ThreadPool()),
        np.c_[X, [2] * 300],
    )
    system.solve(1.0 * (np.arange(300) < 200), right)
    for first in 10, 30, 20:
        curvature = np.roll(1.0 * (np.arange(300) < 200), first)
        expected = np.linalg.solve(np.eye(21) + (rows.T * curvature) @ rows, right)
        assert_allclose(system.solve(curvature, right), expected, atol=1e-4 * abs(expected).max())


def test_a_tall_problems_first_step_is_roughly_solved_from_a_sample(monkeypatch):
    monkeypatch.setattr(systems, "direct_costs", lambda *_: (0, np.inf))
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 20)).cumsum(axis=1)
    X[3:, 0] = 0  # The sample may well miss this column.
    rows = np.c_[X, np.ones(2000)]
    matrix = np.eye(21) + rows.T @ rows
    right = rows.T @ random.normal(size=2000)
    expected = np.linalg.solve(matrix, right)
    system = systems.System(design_of(X, 1, ThreadPool()), True, ThreadPool())
    first, second = (system.solve(np.ones(2000), right) - expected for _ in range(2))
    size = expected @ matrix @ expected
    assert 1e-8 * size < first @ matrix @ first < 0.02 * size
    assert second @ matrix @ second < 1e-8 * size


def test_threads_share_a_product_without_changing_a_bit(monkeypatch):
    monkeypatch.setattr(systems, "direct_costs", lambda *_: (np.inf, np.inf))
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 100))
    curvature = random.integers(0, 20, 12_000) / 20
    right = random.normal(size=101)
    design = design_of(X, 1, ThreadPool())
    one, three = (
        systems.System(design, True, ThreadPool(size)).solve(curvature, right) for size in (1, 3)
    )
    assert_array_equal(one, three)
    rows = np.c_[X, np.ones(12_000)]
    residual = one + rows.T @ (curvature * (rows @ one)) - right
    assert np.linalg.norm(residual) < 0.06 * np.linalg.norm(right)


def test_exact_answers():
    X, y = np.array([[1.0], [-1.0]]), np.array([1, -1])
    # By symmetry the intercept is 0, and w minimises its penalty plus 2C × the loss at 1 − w.
    for form, w in ("hinge", 0.8), ("squared hinge", 8 / 13), ("l1", 3 / 8), ("tube", 0.8):
        assert model_of(form, C=0.4).fit(X, y).coef_.item() == pytest.approx(w, abs=1e-7)
    told = LinearSVR(epsilon=2).fit(X, y).certificate_
    assert (told.status, told.primal, told.dual) == ("optimal", 0, 0)


@pytest.mark.parametrize("form", FORMS)
def test_a_path_of_warm_starts_ends_where_cold_fits_do(form):
    model = model_of(form, warm_start=True)
    X, y = data_for(model, 600, 200, classes=3)
    X = sp.csr_array(X * (X > 1.5) / 8)
    for C in 0.1, 3, 0.01:
        warm, cold = model.set_params(C=C).fit(X, y), clone(model).fit(X, y)
        assert warm.certificate_.primal == pytest.approx(cold.certificate_.primal, rel=1e-4)


@pytest.mark.parametrize("seed", [4327, 6919, 7609, 7738])
def test_a_descent_goes_on_after_a_gap_of_zero_that_a_check_denies(seed):
    assert not verdict_on(seed).fault


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 120), marks=pytest.mark.slow)])
def test_a_slice_of_the_fuzzer_finds_no_fault(seeds):
    verdicts = [verdict_on(seed) for seed in seeds]
    assert not [verdict for verdict in verdicts if verdict.fault]
    assert sum(verdict.status == "optimal" for verdict in verdicts) >= 0.9 * len(seeds)
