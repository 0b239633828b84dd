import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, kernel_values
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError

import dualsvm
from dualsvm import SVC, SVCCV, NuSVC
from dualsvm._problems.coupling import class_probabilities
from dualsvm._problems.power import couple_by_sweeps, likeliest_power
from dualsvm._problems.sigmoid import sigmoids_of


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_near_the_true_ones(kind, classes):
    X, y = blobs(1500, classes)
    model, new = kind(kernel="linear", probability=True).fit(X, y), blobs(400, classes, seed=1)[0]
    got = model.predict_proba(new)
    assert np.abs(got - softmax(1.5 * new[:, :classes], axis=1)).mean() < 0.03
    assert_allclose(got.sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(new), np.log(got))
    plain = kind(kernel="linear").fit(X, y)
    assert_array_equal(model.decision_function(new), plain.decision_function(new))
    assert_array_equal(model.predict(new), plain.predict(new))


def test_the_values_behind_the_sigmoid_are_held_out():
    """A model that has learnt random labels by heart must not be sure of them."""
    X, y = blobs(200, apart=0)
    model = SVC(C=100, gamma=5.0, probability=True).fit(X, y)
    assert model.score(X, y) == 1 and model.predict_proba(X).max() < 0.8


def test_two_classes_follow_the_sigmoid_exactly():
    X, y = blobs(90)
    model = SVC(probability=True).fit(X, y)
    want = expit(model.probB_ - model.probA_ * model.decision_function(X))
    assert_allclose(model.predict_proba(X)[:, 1], want, atol=1e-12)


@pytest.mark.parametrize("each", [1, 2, 4, 5, 6])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_few_rows_of_distant_classes_are_each_most_probable(each, classes):
    X, y = blobs(each * classes, classes, apart=30)
    assert_array_equal(SVC(probability=True).fit(X, y).predict_proba(X).argmax(axis=1), y)


def test_only_random_state_moves_the_folds():
    X, y = blobs(90)

    def slope(random_state):
        return SVC(probability=True, random_state=random_state).fit(X, y).probA_[0]

    before = np.random.get_state()[1:3]  # noqa: NPY002
    assert slope(None) == slope(None) and slope(1) == slope(1) != slope(2)
    assert slope(np.random.RandomState(3)) == slope(np.random.RandomState(3))
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


def test_every_form_of_input_gives_the_same_probabilities():
    X, y = blobs(90, classes=3)
    weights, want = np.arange(90) % 4, SVC(probability=True)
    K = kernel_values(want.fit(X, y, weights), X, X)
    for kernel, rows in [("rbf", sp.csr_array(X)), ("precomputed", K)]:
        model = SVC(kernel=kernel, probability=True).fit(rows, y, weights)
        assert_allclose(model.predict_proba(rows), want.predict_proba(X), atol=1e-7)


def test_probabilities_must_be_asked_for_before_the_fit():
    X, y = blobs(30)
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba") and not hasattr(model, "predict_log_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_sigmoid_has_the_greatest_likelihood(unit):
    X, y = blobs(60)
    f, weights = X[:, 1] - X[:, 0], 1.0 + np.arange(60) % 3
    positive, negative = weights[y == 1].sum(), weights[y == 0].sum()
    targets = np.where(y == 1, (positive + 1) / (positive + 2), 1 / (negative + 2))

    def loss(point):
        p = expit(-(point[0] * f + point[1]))
        return -weights @ (targets * np.log(p) + (1 - targets) * np.log(1 - p))

    [(slope, shift)] = sigmoids_of(f * unit, 2.0 * y - 1, weights, np.array([0, len(y)]))
    assert_allclose([slope * unit, shift], minimize(loss, [0, 0]).x, atol=1e-5)


def test_coupling_recovers_probabilities_from_their_ratios():
    want = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    log_odds = np.log(want[:, first] / want[:, second])
    assert_allclose(class_probabilities(log_odds, -np.ones(10), np.zeros(10), 5), want, atol=1e-10)


def many_classes(sizes, apart, n_new=800):
    """Training rows of normal classes with these sizes, and new rows in the same proportions."""
    random = np.random.default_rng(0)
    centres = apart * random.normal(size=(len(sizes), 48))
    y = np.arange(len(sizes)).repeat(sizes)
    y_new = random.choice(y, n_new)
    X = centres[y] + random.normal(size=(len(y), 48))
    X_new = centres[y_new] + random.normal(size=(n_new, 48))
    return X, y, X_new, y_new


def overconfidence(model, X, y):
    probabilities = model.predict_proba(X)
    return probabilities.max(axis=1).mean() - np.mean(probabilities.argmax(axis=1) == y)


@pytest.mark.parametrize(
    ("estimator", "sizes", "apart"),
    [
        (SVC(C=10), [12] * 30, 0.6),
        (SVC(C=0.01), [12] * 30, 0.6),
        (NuSVC(), [12] * 30, 0.6),
        (SVCCV(Cs=[1, 10], gammas=["scale"], cv=2), [12] * 30, 0.6),
        (SVC(class_weight="balanced"), [50, 2, 8, 1, 4] * 6, 0.6),
        (SVC(kernel="linear"), [3] * 40, 1.2),
        (SVC(C=10), [3] * 40, 0.0),
        (SVC(C=10), [6] * 40, 0.0),
    ],
    ids=["SVC", "small C", "NuSVC", "SVCCV", "rare", "three each", "noise of 3", "noise of 6"],
)
def test_confidence_matches_accuracy_with_many_classes(estimator, sizes, apart):
    X, y, X_new, y_new = many_classes(sizes, apart)
    model = estimator.set_params(probability=True).fit(X, y)
    assert abs(overconfidence(model, X_new, y_new)) < (0.07 if apart else 0.03)
    assert np.isfinite(model.predict_log_proba(X_new)).all()


def test_rows_of_little_weight_do_not_set_the_power(monkeypatch):
    """The sample is smaller than a fold here, so it is drawn by weight."""
    monkeypatch.setattr("dualsvm._problems.calibration._MOST_SAMPLED_ROWS", 150)
    X, y, X_new, y_new = many_classes([80] * 20, 0.6)
    is_wrong = np.arange(len(y)) % 2 == 0
    y[is_wrong] = np.random.default_rng(1).integers(20, size=is_wrong.sum())
    model = SVC(probability=True).fit(X, y, sample_weight=np.where(is_wrong, 1e-6, 1.0))
    assert abs(overconfidence(model, X_new, y_new)) < 0.07


def test_classes_of_one_row_get_no_power():
    model = SVC(probability=True).fit(np.eye(4), np.arange(4))
    assert model._model.prob_power is None
    assert_array_equal(model.predict_proba(np.eye(4)).argmax(axis=1), np.arange(4))


@pytest.mark.parametrize("n_classes", [3, 10, 60])
@pytest.mark.parametrize("spread", [0.1, 2.0, 30.0])
def test_sweeps_give_the_exact_coupling(n_classes, spread):
    random = np.random.default_rng(0)
    first, second = np.triu_indices(n_classes, 1)
    strengths = spread * random.normal(size=(20, n_classes))
    log_odds = strengths[:, second] - strengths[:, first] + random.normal(size=(20, len(first)))
    exact = class_probabilities(log_odds, np.ones(len(first)), np.zeros(len(first)), n_classes)
    swept = couple_by_sweeps(np.ascontiguousarray(log_odds), n_classes)
    assert_allclose(swept, exact, rtol=1e-2, atol=1e-8)


@pytest.mark.parametrize("power", [0.5, 4.0])
def test_the_power_that_flattened_the_probabilities_is_recovered(power):
    random = np.random.default_rng(0)
    true = random.dirichlet(np.ones(8), 4000)
    codes = random.multinomial(1, true).argmax(axis=1)
    found = likeliest_power(softmax(np.log(true) / power, axis=1), codes, np.ones(4000))
    assert found == pytest.approx(power, rel=0.07)


@pytest.fixture(scope="module")
def fitted():
    X, y, X_new, _ = many_classes([8] * 6, 0.7, n_new=40)
    model = SVC(probability=True).fit(X, y)
    assert model._model.prob_power > 1.5
    return model, X_new


@pytest.mark.parametrize("load", [dualsvm.load, dualsvm.load_predictor])
def test_a_saved_model_keeps_the_power(fitted, load, tmp_path):
    model, X = fitted
    dualsvm.save(model, tmp_path / "model.dsvm")
    loaded = load(tmp_path / "model.dsvm")
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_onnx_keeps_the_power(fitted):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, X = fitted
    session = onnxruntime.InferenceSession(dualsvm.to_onnx(model, X).SerializeToString())
    (probabilities,) = session.run(["probabilities"], {"X": X})
    assert_allclose(probabilities, model.predict_proba(X), atol=1e-9)


def test_compression_keeps_the_power(fitted):
    model, X = fitted
    smaller = dualsvm.compress(model, len(model.support_) - 1, X)
    assert np.abs(smaller.predict_proba(X) - model.predict_proba(X)).max(axis=1).mean() < 0.05


def test_libsvm_format_warns_that_it_drops_the_power(fitted, tmp_path):
    model, X = fitted
    with pytest.warns(UserWarning, match="LIBSVM's model file cannot hold the power") as caught:
        dualsvm.save_libsvm_model(model, tmp_path / "model")
    assert caught[0].filename == __file__
    loaded = dualsvm.load_libsvm_model(tmp_path / "model")
    powered = softmax(model._model.prob_power * loaded.predict_log_proba(X), axis=1)
    assert_allclose(powered, model.predict_proba(X), atol=1e-9)


def test_scikit_learn_warns_that_it_drops_the_power(fitted):
    model, _ = fitted
    with pytest.warns(UserWarning, match="cannot hold the power|has no probabilities"):
        model.to_sklearn()


def test_the_power_has_the_same_bits_on_any_number_of_threads():
    X, y, *_ = many_classes([7, 3] * 10, 0.6)
    one, three = (SVC(probability=True, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(one.predict_proba(X), three.predict_proba(X))
