import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from explaining_helpers import EIGHT, EIGHT_LABELS, blobs, data_for
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import dualsvm
from dualsvm import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM
from dualsvm._runtime import chunks

KINDS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD]
COLUMNS = ["sample", "term", "row", "label", "alpha", "similarity", "contribution"]


def totals(table):
    return table.groupby("sample")["contribution"].sum().to_numpy()


def decisions(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid"])
def test_each_vote_is_alpha_times_class_times_the_kernel(kind, kernel):
    settings = {"gamma": 0.05, "coef0": 0.5, "degree": 2}
    model = kind(kernel=kernel, **settings)
    X, y = data_for(model, n_features=3)
    X = X + 2  # a linear boundary cannot go round the origin
    new = blobs(n_rows=7, n_features=3, seed=1)[0]
    table = model.fit(X, y).explain(new, top=None)
    votes = table[table["term"] == "support_vector"]
    rows = votes["row"].to_numpy(int)
    K = pairwise_kernels(new, X, metric=kernel, filter_params=True, **settings)
    factor = 2 * y[rows] - 1 if is_classifier(model) else 2 if kind is SVDD else 1

    assert list(table.columns) == COLUMNS
    assert len(votes) == 7 * len(model.support_) == len(table) - 7
    assert_allclose(votes["similarity"], K[votes["sample"], rows], atol=1e-12)
    assert_array_equal(votes["alpha"], model.alpha_[rows])
    assert_allclose(votes["contribution"], factor * votes["alpha"] * votes["similarity"])
    assert_array_equal(votes["label"], np.nan if y is None else y[rows])
    assert_allclose(totals(table), decisions(model, new), atol=1e-11)


def test_the_eight_points_by_hand():
    table = SVC(kernel="linear").fit(EIGHT, EIGHT_LABELS).explain([[4, 2]], top=2)
    assert table["term"].tolist() == ["support_vector", "support_vector", "others", "intercept"]
    assert table["row"].tolist() == [0, 1, pd.NA, pd.NA]
    assert_allclose(table["contribution"], [14 / 4, 10 / 4, -4 / 2, -2])


@pytest.mark.parametrize("top", [0, 1, 5, np.uint8(5), 10_000])
def test_top_keeps_the_largest_and_others_holds_the_rest(top):
    X, y = blobs()
    model = SVC().fit(X, y)
    whole, table = model.explain(X[:3], top=None), model.explain(X[:3], top=top)
    for sample, terms in table.groupby("sample"):
        votes = whole.query(f"sample == {sample} and term == 'support_vector'")["contribution"]
        votes = sorted(votes, key=abs, reverse=True)
        rest = [sum(votes[top:])] if top < len(votes) else []
        assert_allclose(terms["contribution"], [*votes[:top], *rest, model.intercept_[0]])


@pytest.mark.parametrize("top", [-1, 2.5, "all"])
def test_a_bad_top_is_refused(top):
    with pytest.raises(ValueError, match="top must be a whole number"):
        SVC().fit(EIGHT, EIGHT_LABELS).explain(EIGHT, top=top)


def tied_model(**settings):
    """Random labels leave many new rows with tied votes."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(80, 4)), random.permutation(np.arange(80) % 5)
    return SVC(kernel="linear", **settings), X, y, random.normal(size=(200, 4))


@pytest.mark.parametrize("break_ties", [False, True])
def test_many_classes_explain_the_winner_against_the_runner_up(break_ties):
    model, X, y, new = tied_model(break_ties=break_ties)
    names = np.array(list("abcde"))
    table = model.fit(X, names[y]).explain(new, top=4)
    winner, runner_up = np.array(table.groupby("sample")["pair"].first().tolist()).T
    scores = model.decision_function(new)
    assert_array_equal(winner, model.predict(new))
    assert_array_equal(runner_up, names[np.where(names == winner[:, None], -9, scores).argmax(1)])

    values = model.set_params(decision_function_shape="ovo").decision_function(new)
    square = np.zeros((len(new), 5, 5))
    square[:, *np.triu_indices(5, 1)] = values
    square -= square.transpose(0, 2, 1)
    expected = square[np.arange(len(new)), *np.searchsorted(names, [winner, runner_up])]
    assert_allclose(totals(table), expected, atol=1e-12)
    for vote in table[table["term"] == "support_vector"].itertuples():
        assert vote.label == names[y[vote.row]]
        side = {vote.pair[0]: 1, vote.pair[1]: -1}[vote.label]
        assert vote.contribution == pytest.approx(side * vote.alpha * vote.similarity)


def test_pieces_give_the_same_table(monkeypatch):
    X, y = blobs(3)
    model = SVC().fit(X, y)
    whole = model.explain(X)
    monkeypatch.setattr(chunks, "CHUNK_ENTRIES", 1)
    assert_frame_equal(model.explain(X), whole)


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "float32": np.float32,
    "csr": sp.csr_matrix,
    "coo": sp.coo_array,
    "frame": lambda X: pd.DataFrame(X, columns=["a", "b"], index=np.arange(len(X))[::-1]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", [SVC(), SVR(kernel="linear"), SVDD(kernel="poly")], ids=str)
def test_the_form_of_the_input_changes_nothing(model, form):
    X, y = data_for(model, 3)
    X = X.astype(np.float32).astype(float)
    expected = model.fit(X, y).explain(X[:5]), model.diagnose(X, y)
    given = FORMS[form]
    model.fit(given(X), y)
    assert_frame_equal(model.explain(given(X[:5])), expected[0], atol=1e-7)
    assert_frame_equal(model.diagnose(given(X), y), expected[1], atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_precomputed_and_callable_kernels_match_the_formula(kind):
    X, y = data_for(kind(), 3)
    model = kind(gamma=0.5).fit(X, y)
    others = [(kind(kernel=rbf_kernel), X)]
    if kind is not SVDD:
        others.append((kind(kernel="precomputed"), rbf_kernel(X)))
    for other, rows in others:
        assert_frame_equal(other.fit(rows, y).explain(rows[:4]), model.explain(X[:4]), atol=1e-7)
        assert_frame_equal(other.diagnose(rows, y), model.diagnose(X, y), atol=1e-7)


def test_a_kernel_on_strings():
    def shared_letters(left, right):
        return np.array([[len(set(a) & set(b)) for b in right] for a in left])

    words, y = ["abc", "abd", "xyz", "wyz"], [0, 0, 1, 1]
    model = SVC(kernel=shared_letters).fit(words, y)
    votes = model.explain(["ab"], top=2).head(2)
    assert sorted(votes["row"]) == [0, 1]
    assert votes["similarity"].tolist() == [2, 2]
    assert model.diagnose(words, y)["position"].tolist() == ["on"] * 4


def test_a_model_without_support_vectors_is_its_intercept():
    X, y = data_for(SVR())
    model = SVR(epsilon=100).fit(X, y)
    table = model.explain(X[:2])
    assert table["term"].tolist() == ["intercept"] * 2
    assert_allclose(table["contribution"], model.predict(X[:2]))
    assert set(model.diagnose(X, y)["bound"]) == {"zero"}


@pytest.mark.parametrize("kind", KINDS)
def test_stored_models_give_the_same_tables(kind, tmp_path):
    X, y = data_for(kind(), 3)
    model = kind().fit(X, y, sample_weight=np.arange(60) % 3)
    dualsvm.save(model, tmp_path / "model.dsvm")
    for stored in dualsvm.load(tmp_path / "model.dsvm"), pickle.loads(pickle.dumps(model)):
        assert_frame_equal(stored.explain(X[:4]), model.explain(X[:4]))
        assert_frame_equal(stored.diagnose(X, y), model.diagnose(X, y))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("extra_columns", [0, 2])
def test_a_libsvm_file_explains_by_its_own_vectors(kind, extra_columns, tmp_path):
    X, y = data_for(kind())
    dualsvm.save_libsvm_model(kind().fit(X, y), tmp_path / "model")
    model = dualsvm.load_libsvm_model(tmp_path / "model")
    new = np.pad(X[:4], [(0, 0), (0, extra_columns)], constant_values=0.5)
    table = model.explain(new, top=None)
    assert_allclose(totals(table), decisions(model, new), atol=1e-9)
    assert set(table["row"].dropna()) == set(model.support_)
    assert is_regressor(model) == (table["alpha"] < 0).any()
    with pytest.raises(ValueError, match="LIBSVM model file holds neither C"):
        model.diagnose(X, y)


def test_tied_votes_follow_a_libsvm_files_order_of_labels(tmp_path):
    model, X, y, new = tied_model()
    path = tmp_path / "model"
    dualsvm.save_libsvm_model(model.fit(X, y), path)
    path.write_text(path.read_text().replace("label 0 1 2 3 4", "label 4 3 2 1 0"))
    loaded = dualsvm.load_libsvm_model(path)
    pairs = loaded.explain(new, top=0).groupby("sample")["pair"].first()
    assert [winner for winner, _ in pairs] == (4 - model.predict(new)).tolist()


def test_bad_rows_and_unfitted_models_are_refused():
    with pytest.raises(NotFittedError):
        SVC().explain(EIGHT)
    model = SVC().fit(EIGHT, EIGHT_LABELS)
    for rows, message in [([[1, 2, 3]], "3 features"), ([[1, np.nan]], "NaN"), ([1, 2], "2D")]:
        with pytest.raises(ValueError, match=message):
            model.explain(rows)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("kind", "n_classes"), [(SVC, 2), (SVC, 4), (SVR, 2), (SVDD, 2)])
def test_a_side_lists_its_strongest_votes_and_the_sum_holds(kind, n_classes, kernel):
    model = kind(kernel=kernel)
    X, y = blobs(n_classes) if kind is SVC else data_for(model)
    whole = model.fit(X, y).explain(X[:9], top=None)
    is_intercept = whole["term"] == "intercept"
    start = whole.loc[is_intercept, "contribution"].to_numpy() if kind is SVR else 0
    direction = np.where((totals(whole) >= start) | (n_classes > 2), 1, -1)
    for side, sign in ("for", 1), ("against", -1):
        table = model.explain(X[:9], top=3, side=side)
        assert_allclose(totals(table), totals(whole), atol=1e-11)
        for sample in range(9):
            votes = f"sample == {sample} and term == 'support_vector'"
            every = whole.query(votes)
            wanted = every[sign * direction[sample] * every["contribution"] > 0]
            assert table.query(votes)["row"].tolist() == wanted["row"].tolist()[:3]
    with pytest.raises(ValueError, match="side must be"):
        model.explain(X, side="pro")
