import pickle

import numpy as np
import pytest
from oracles import blobs, data_for, values
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dualsvm
from dualsvm import SVC, SVDD, SVR, LinearSVC, NuSVC, OneClassSVM, compress
from dualsvm._estimators.compression import _split_each_group
from dualsvm._problems import compression

X, Y = blobs(60)


def agreement(model, smaller, rows):
    """The worst class's, or a regressor's R²."""
    before = model.predict(rows)
    after = smaller.predict(rows)
    if is_regressor(model):
        return r2_score(before, after)
    return recall_score(before, after, labels=np.unique(before), average=None).min()


@pytest.mark.parametrize(
    ("model", "classes"),
    [(SVC(), 2), (NuSVC(), 3), (SVR(), 2), (OneClassSVM(), 2), (SVDD(kernel="poly", degree=2), 2)],
)
def test_a_fraction_of_the_vectors_agrees_on_new_rows(model, classes):
    rows, y = data_for(model, 3000, features=3, classes=classes)
    model = clone(model).fit(rows[:500], y[:500])
    smaller = compress(model, 50, rows[:1500])
    assert type(smaller) is type(model)
    assert smaller.n_support_.sum() == len(smaller.support_) == 50 < len(model.support_) / 3
    assert (smaller.support_vectors_ == rows[smaller.support_]).all()
    assert agreement(model, smaller, rows[1500:]) > 0.97
    assert smaller.agreement_ == pytest.approx(agreement(model, smaller, rows[1500:]), abs=0.03)
    assert smaller.certificate_ is None
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("shares", [[0.98], [0.68, 0.3]])
def test_a_rare_class_is_kept_and_its_loss_is_reported(shares):
    rows, y = make_classification(
        9000, 10, n_informative=8, n_classes=len(shares) + 1, weights=shares, random_state=1
    )
    model = SVC(C=10).fit(rows[:3000], y[:3000])
    smaller = compress(model, 30, rows[:6000])
    kept = agreement(model, smaller, rows[6000:])
    assert kept > 0.7
    assert smaller.agreement_ == pytest.approx(kept, abs=0.2)

    tiny = compress(model, 2, rows[:6000])
    assert tiny.agreement_ < agreement(model, tiny, rows[6000:]) + 0.2


def test_no_row_of_a_rare_class_is_left_out_of_a_large_sample():
    groups = np.zeros(100_000, int)
    groups[-50:] = 1
    groups[0] = 3
    held_out, used = _split_each_group(groups)
    assert np.bincount(groups[held_out]).tolist() == [5990, 10, 0, 1]
    assert np.bincount(groups[used]).tolist() == [23_959, 40]
    assert not set(held_out) & set(used)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_vectors", [5, 40])
def test_pairs_fitted_in_batches_equal_those_fitted_one_by_one(monkeypatch, container, n_vectors):
    generator = np.random.default_rng(0)
    y = np.arange(12).repeat(generator.integers(5, 40, 12))
    rows = container(2 * generator.normal(size=(12, 5))[y] + generator.normal(size=(len(y), 5)))
    model = SVC(decision_function_shape="ovo").fit(rows, y)
    monkeypatch.setattr(compression, "_RIDGE", 1e-9)  # The two scale their ridges differently.
    one_by_one = compress(model, n_vectors, rows)

    def refit_all_pairs(model, numbers, sample):
        model.dual_coef[:] = np.nan
        fit_pairs(model, np.arange(len(model.intercept)), sample)

    fit_pairs = compression._fit_pairs
    monkeypatch.setattr(compression, "_fit_pairs", refit_all_pairs)
    batched = compress(model, n_vectors, rows)
    first, second = np.triu_indices(12, 1)
    predicted = model.predict(rows)[:, None]
    matters = (predicted == first) | (predicted == second)
    differences = batched.decision_function(rows) - one_by_one.decision_function(rows)
    assert np.abs(differences[matters]).max() < 0.01


def test_with_many_classes_only_some_pairs_choose_the_vectors(monkeypatch):
    generator = np.random.default_rng(0)
    y = np.arange(1200) % 40
    rows = generator.normal(size=(40, 16))[y] + 0.4 * generator.normal(size=(1200, 16))
    model = SVC(C=10).fit(rows[:600], y[:600])
    monkeypatch.setattr(compression, "_CHOOSING_PAIRS", 80)
    smaller = compress(model, 120, rows[:600])
    assert smaller.n_support_.min() >= 1
    assert np.mean(smaller.predict(rows[600:]) == model.predict(rows[600:])) > 0.98


def test_the_agreement_is_of_rows_that_were_not_fitted():
    """Here each vector speaks for its own row alone, so only fitted rows can be imitated."""
    rows = np.eye(100)
    y = np.random.default_rng(0).normal(size=100)
    model = SVR(gamma=20, C=100, epsilon=0).fit(rows, y)
    smaller = compress(model, 80, rows)
    assert agreement(model, smaller, rows) > 0.6
    assert smaller.agreement_ < 0.1


def test_it_saves_and_exports_like_any_model(fitted, tmp_path):
    model, rows = fitted
    if not hasattr(model, "kernel") or model.kernel == "precomputed":
        with pytest.raises((TypeError, ValueError), match=r"no support vectors|precomputed"):
            compress(model, 5, rows)
        return
    smaller = compress(model, 6, rows)
    path = tmp_path / "model"
    expected = pytest.approx(values(smaller, rows), abs=1e-8)
    dualsvm.save(smaller, path)
    for twin in (dualsvm.load(path), pickle.loads(pickle.dumps(smaller))):
        assert values(twin, rows) == expected
        assert (twin.agreement_, twin.certificate_) == (smaller.agreement_, None)
    found = dualsvm.load_predictor(path).predict(rows)
    assert found.tolist() == pytest.approx(smaller.predict(rows).tolist())
    if model.kernel in ("linear", "poly") and not isinstance(model, SVDD):
        assert values(smaller.to_sklearn(), smaller.support_vectors_) == pytest.approx(
            values(smaller, smaller.support_vectors_)
        )
    if model.kernel == "linear":  # four features need no more vectors than these
        assert np.mean(smaller.predict(rows) == model.predict(rows)) > 0.85


def test_distant_rows_stay_outside_a_one_class_model():
    assert compress(OneClassSVM(nu=0.9).fit(X), 2, X).predict(X + 100).max() == -1


def test_enough_vectors_change_nothing_but_the_certificate():
    model = SVC().fit(X, Y)
    same = compress(model, 1000, X)
    assert (same.decision_function(X) == model.decision_function(X)).all()
    assert (same.agreement_, same.certificate_) == (1, None)
    assert not hasattr(same.fit(X, Y), "agreement_")


@pytest.mark.parametrize("wrap", [clone, lambda model: GridSearchCV(model, {"svc__C": [1]})])
def test_a_pipeline(wrap):
    model = wrap(make_pipeline(StandardScaler(), SVC())).fit(X * 100, Y)
    smaller = compress(model, 15, X * 100)
    assert len(smaller[-1].support_) == 15
    assert agreement(model, smaller, X * 100) > 0.9


def test_bad_arguments():
    model = SVC().fit(X, Y)
    for count in (0, 2.5, "3", True):
        with pytest.raises(ValueError, match="n_vectors must be"):
            compress(model, count, X)
    with pytest.raises(ValueError, match="at least 10"):
        compress(model, 5, X[:9])
    with pytest.raises(ValueError, match="features"):
        compress(model, 5, X[:, :2])
    with pytest.raises(NotFittedError):
        compress(SVC(), 5, X)
    with pytest.raises(TypeError, match="StandardScaler"):
        compress(StandardScaler(), 5, X)
    with pytest.raises(TypeError, match="no support vectors"):
        compress(LinearSVC(), 5, X)
