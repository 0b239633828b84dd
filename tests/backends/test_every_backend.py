"""What every backend must do, judged by kernel matrices that are computed in full."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dualsvm import SVC, SVCCV, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems import formulations
from dualsvm._problems.formulations import Examples
from dualsvm._qp.problems import joined
from dualsvm._qp.state import Settings
from dualsvm._solvers.solve import solve
from dualsvm._solvers.stopping import OPTIMAL

KERNELS = {
    "rbf": Kernel("rbf", 0.05),
    "poly": Kernel("poly", 0.05, 3, 1.0),
    "linear": Kernel("linear"),
    "sigmoid": Kernel("sigmoid", 0.01, coef0=-0.5),
}
FORMULATIONS = {
    "c": lambda rows: formulations.c_classification(rows._replace(y=np.sign(rows.y)), 1.0),
    "nu": lambda rows: formulations.nu_classification(rows._replace(y=np.sign(rows.y)), 0.4),
    "epsilon": lambda rows: formulations.epsilon_regression(rows, 1.0, 0.4),
    "nu-regression": lambda rows: formulations.nu_regression(rows, 1.0, 0.3),
    "one-class": lambda rows: formulations.one_class(rows, 0.2),
}


def matvec(backend, rows, columns, weights):
    return backend.matrix.matvec(rows, columns, weights, np.float64, backend.pool)


def data(n_rows, width=7):
    generator = np.random.default_rng(n_rows + width)
    X = generator.normal(size=(n_rows, width))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * generator.normal(size=n_rows)


def thin(n_rows):
    """Wide and nearly empty, with one empty row."""
    X = sp.hstack([data(n_rows, 3)[0], sp.random(n_rows, 700, 0.005, random_state=0)]).toarray()
    X[5] = 0
    return sp.csr_array(X), data(n_rows, 3)[1]


def in_full(kernel, left, right):
    left, right = (each.toarray() if sp.issparse(each) else each for each in (left, right))
    if kernel.name == "rbf":
        return np.exp(-kernel.gamma * cdist(left, right, "sqeuclidean"))
    if kernel.name == "linear":
        return left @ right.T
    argument = kernel.gamma * left @ right.T + kernel.coef0
    return np.tanh(argument) if kernel.name == "sigmoid" else argument**kernel.degree


def assert_optimal(problem, solution, K, tol):
    beta, copies = solution.beta, len(solution.beta) // len(problem.rows)
    output = np.tile(K[np.ix_(problem.rows, problem.rows)] @ problem.by_row(beta), copies)
    gradient, (found,) = problem.target - output, solution.results
    assert found["status"] == OPTIMAL
    assert ((problem.lower <= beta) & (beta <= problem.upper)).all()
    assert found["quadratic"] == pytest.approx(beta @ output, rel=1e-9)
    for group in range(problem.form.n_groups):
        own = problem.group == group
        assert beta[own].sum() == pytest.approx(problem.constants["totals"][0, group], abs=1e-9)
        rising, falling = own & (beta < problem.upper), own & (beta > problem.lower)
        assert gradient[rising].max() - gradient[falling].min() <= tol * found["unit"] + 1e-11


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("width", [1, pytest.param(8, marks=pytest.mark.slow), 37, "thin"])
def test_products_and_diagonal_are_exact(opened, kernel, width):
    X = thin(301)[0] if width == "thin" else data(301, max(2, width))[0][:, :width].copy()
    backend, K = opened(X, KERNELS[kernel]), in_full(KERNELS[kernel], X, X)
    generator = np.random.default_rng(0)
    rows, columns = generator.permutation(301)[:259], generator.permutation(301)[:131]
    weights = generator.normal(size=131)
    assert_allclose(
        matvec(backend, rows, columns, weights), K[rows][:, columns] @ weights, atol=1e-11
    )
    assert_allclose(backend.matrix.diagonal(), K.diagonal(), atol=1e-12)
    assert not matvec(backend, rows, columns[:0], weights[:0]).any()


@pytest.mark.parametrize("form", ["dense", "thin"])
def test_rbf_is_exact_on_distant_clusters(opened, form):
    X = data(200)[0] if form == "dense" else thin(200)[0].toarray()
    X[:, 0] += 1e9 * (np.arange(200) % 3)
    X[:, 1] += 1e6
    rows, K = np.arange(200), in_full(KERNELS["rbf"], X, X)
    backend = opened(X if form == "dense" else sp.csr_array(X), KERNELS["rbf"])
    assert_allclose(matvec(backend, rows, rows, np.ones(200)), K.sum(axis=1), rtol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_variance_counts_a_row_as_often_as_its_weight(opened, form):
    X, counts = data(90)[0] + 1e4, np.arange(90) % 3
    backend = opened(form(X))
    assert backend.moments(None).variance == pytest.approx(X.var(), rel=1e-10)
    assert backend.moments(1.0 * counts).variance == pytest.approx(
        X.repeat(counts, 0).var(), rel=1e-10
    )


@pytest.mark.parametrize("tol", [1e-3, pytest.param(1e-9, marks=pytest.mark.slow)])
@pytest.mark.parametrize("formulation", FORMULATIONS)
def test_every_formulation_meets_its_conditions(opened, n_rows, formulation, tol):
    X, y = data(n_rows)
    problem = FORMULATIONS[formulation](Examples.of_one(np.arange(n_rows), y, np.ones(n_rows)))
    solution = solve(opened(X, KERNELS["rbf"]), problem, Settings(tol, 0.0))
    assert_optimal(problem, solution, in_full(KERNELS["rbf"], X, X), tol)


@pytest.mark.parametrize("memory", [1 << 20, 1 << 30])
@pytest.mark.parametrize("form", ["wide", "thin"])
@pytest.mark.slow
def test_problems_of_every_size_run_together(opened, n_rows, form, memory):
    X, y = data(n_rows, 150) if form == "wide" else thin(n_rows)
    kernel, rows = Kernel("rbf", 0.005 if form == "wide" else 0.2), np.arange(n_rows)
    subsets = rows[::-1], rows[:90], rows[40:], rows[:-55]
    formulate = FORMULATIONS["nu" if form == "wide" else "epsilon"]
    problems = [formulate(Examples.of_one(own, y[own], np.full(len(own), 0.5))) for own in subsets]
    solutions = solve(opened(X, kernel, memory), joined(problems), Settings(1e-3, 0.0))
    K = in_full(kernel, X, X)
    for number, problem in enumerate(problems):
        assert_optimal(problem, solutions.take(np.array([number])), K, 1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD])
def test_estimators_agree_with_the_cpu_within_the_certificates(device, n_rows, kind, kernel):
    X, y = data(n_rows)
    X, y = X + 0.5, y if kind in (SVR, NuSVR) else y > 0
    ours, theirs = kind(kernel=kernel, device=device).fit(X, y), kind(kernel=kernel).fit(X, y)
    # NuSVC reports in units of the margin that it found, which differs a little between fits.
    bounds = [
        np.array([each.certificate_.dual, each.certificate_.primal])
        / (each._model.cost[0] ** 2 if kind is NuSVC else 1)
        for each in (ours, theirs)
    ]
    duals, primals = np.transpose(bounds)
    assert duals.max() <= primals.min() + 1e-9 * abs(primals.min())
    method = "predict" if kind in (SVR, NuSVR) else "decision_function"
    values = getattr(ours, method)(X[:150])
    assert_allclose(values, getattr(ours.set_params(device="cpu"), method)(X[:150]), atol=1e-9)


@pytest.mark.parametrize("form", ["narrow", "wide", "thin", "precomputed", "callable"])
def test_many_classes_decide_as_in_scikit_learn(device, form):
    X, y = thin(240) if form == "thin" else data(240, 150 if form == "wide" else 7)
    y, kernel = np.digitize(y, [-1, 0, 1]), Kernel("rbf", 0.01)
    settings = {"gamma": 0.01, "tol": 1e-8, "decision_function_shape": "ovo"}
    if form == "precomputed":
        X, settings["kernel"] = in_full(kernel, X, X), form
    if form == "callable":
        settings["kernel"] = lambda left, right: in_full(kernel, left, right)
    model = SVC(device=device, **settings).fit(X, y)
    dense = X.toarray() if form == "thin" else X
    expected = sklearn.svm.SVC(**settings).fit(dense, y).decision_function(dense[:33])
    for rows in (X[:33], dense[:33]):
        assert_allclose(model.decision_function(rows), expected, atol=1e-4)


def test_a_model_without_support_vectors_predicts_its_intercept(device):
    X, y = data(30)
    assert_allclose(SVR(epsilon=50, device=device).fit(X, y).predict(X), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("seed", range(3))
def test_no_round_off_passes_for_a_free_multiplier(device, n_rows, seed):
    generator = np.random.default_rng(seed)
    X, y = generator.normal(size=(n_rows, 2)), generator.random(n_rows)
    model = SVR(C=0.3, warm_start=True, device=device).fit(X, y).set_params(epsilon=2.0).fit(X, y)
    assert len(model.support_) == 0
    assert model.intercept_[0] == pytest.approx((y.min() + y.max()) / 2, abs=1e-12)


def test_a_linear_ball_far_from_the_origin(device):
    X = data(80)[0]
    expected = SVDD(kernel="linear").fit(X).decision_function(X)
    model = SVDD(kernel="linear", device=device).fit(X + 1e6)
    assert_allclose(model.decision_function(X + 1e6), expected, atol=1e-6)


def test_a_fit_repeats_bit_for_bit_and_heeds_max_iter(device, n_rows):
    X, y = data(n_rows)
    model = SVC(device=device).fit(X, y > 0)
    assert_array_equal(model.dual_coef_, clone(model).fit(X, y > 0).dual_coef_)
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=37).fit(X, y > 0)
    assert (model.certificate_.status, model.n_iter_[0]) == ("max_iter", 37)


@pytest.mark.slow
def test_a_search_scores_as_on_the_cpu(device, n_rows):
    X, y = data(n_rows + 200, 60)
    settings = {"Cs": [0.1, 0.3, 1], "gammas": ["scale"], "cv": 3}
    ours, theirs = (SVCCV(device=each, **settings).fit(X, y > 0) for each in (device, "cpu"))
    scores = (each.cv_results_["mean_test_score"] for each in (ours, theirs))
    assert_allclose(*scores, atol=0.004)


@pytest.mark.parametrize(("entry", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_refused(device, entry, message):
    X, y = data(40)
    model = SVC(device=device).fit(X, y > 0)
    X[17, 3] = entry
    for call in (lambda: model.predict(X), lambda: model.fit(X, y > 0)):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_a_gpu_calibrates_many_classes_as_the_cpu_does(gpu, kernel):
    X, targets = data(60)
    y = np.digitize(targets, [-2.0, -0.5, 0.5])
    X = X @ X.T if kernel == "precomputed" else X
    on_cpu = SVC(kernel=kernel, probability=True).fit(X, y)
    on_gpu = clone(on_cpu).set_params(device="cuda").fit(X, y)
    assert on_gpu._model.prob_power == pytest.approx(on_cpu._model.prob_power, rel=0.01)
    assert_allclose(on_gpu.predict_proba(X), on_cpu.predict_proba(X), atol=0.01)
