"""Each step and setting that `to_onnx` accepts is held to scikit-learn's own, on new rows."""

import numpy as np
import pandas as pd
import pytest
from graphs import assert_same, run
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from oracles import blobs
from scipy import sparse
from sklearn import (
    cluster,
    decomposition,
    discriminant_analysis,
    feature_selection,
    kernel_approximation,
    neighbors,
    preprocessing,
    random_projection,
)
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)

from dualsvm import SVR, to_onnx
from dualsvm._onnx import steps

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")

X, Y = blobs(120, classes=3)
N_FITTED = 60


def exported(before, rows, n_fitted=N_FITTED):
    """A model of these steps, and its graph. A regressor shows any change in its features."""
    model = make_pipeline(*[clone(step) for step in before], SVR(C=0.1))
    model.fit(rows[:n_fitted], Y[:n_fitted])
    return model, to_onnx(model, rows[:1])


def assert_equal_on_new_rows(before, rows, tolerance=1e-9):
    model, graph = exported(before, rows)
    assert np.ptp(model.predict(rows)) > 1e-3
    assert_same(graph, model, rows, tolerance=tolerance)


NUMBER_STEPS = [
    preprocessing.StandardScaler(),
    preprocessing.StandardScaler(with_mean=False),
    preprocessing.StandardScaler(with_std=False),
    preprocessing.RobustScaler(unit_variance=True),
    preprocessing.RobustScaler(with_centering=False, with_scaling=False),
    preprocessing.MinMaxScaler((-1, 2), clip=True),
    preprocessing.MaxAbsScaler(),
    preprocessing.Normalizer("l1"),
    preprocessing.Normalizer("l2"),
    preprocessing.Normalizer("max"),
    preprocessing.Binarizer(threshold=0.1),
    preprocessing.KBinsDiscretizer(4, quantile_method="linear"),
    preprocessing.KBinsDiscretizer([2, 3, 8, 9], encode="ordinal", strategy="uniform"),
    preprocessing.PolynomialFeatures(3),
    preprocessing.PolynomialFeatures((2, 3), interaction_only=True, include_bias=False),
    preprocessing.PowerTransformer(),
    preprocessing.QuantileTransformer(n_quantiles=50),
    FunctionTransformer(),
    FunctionTransformer(np.abs),
    decomposition.PCA(3),
    decomposition.PCA(2, whiten=True),
    decomposition.IncrementalPCA(2),
    decomposition.TruncatedSVD(2),
    decomposition.KernelPCA(3),
    decomposition.KernelPCA(3, kernel="rbf"),
    decomposition.KernelPCA(3, kernel="poly", degree=2),
    random_projection.GaussianRandomProjection(3, random_state=0),
    random_projection.SparseRandomProjection(3, random_state=0),
    neighbors.NeighborhoodComponentsAnalysis(2, max_iter=2),
    discriminant_analysis.LinearDiscriminantAnalysis(),
    discriminant_analysis.LinearDiscriminantAnalysis(solver="eigen", n_components=1),
    cluster.KMeans(3, random_state=0),
    cluster.MiniBatchKMeans(3, random_state=0),
    kernel_approximation.Nystroem(n_components=5, random_state=0),
    kernel_approximation.Nystroem("laplacian", gamma=0.1, n_components=5, random_state=0),
    kernel_approximation.Nystroem("sigmoid", n_components=3, random_state=0),
    kernel_approximation.RBFSampler(n_components=5, random_state=0),
    feature_selection.GenericUnivariateSelect(mode="k_best", param=2),
    feature_selection.RFE(RidgeClassifier()),
    feature_selection.RFECV(RidgeClassifier(), cv=2, step=3),
    feature_selection.SelectFdr(),
    feature_selection.SelectFpr(),
    feature_selection.SelectFromModel(RidgeClassifier()),
    feature_selection.SelectFwe(),
    feature_selection.SelectKBest(k=2),
    feature_selection.SelectPercentile(percentile=50),
    feature_selection.SequentialFeatureSelector(RidgeClassifier(), n_features_to_select=1, cv=2),
    feature_selection.VarianceThreshold(),
]
POSITIVE_STEPS = [
    preprocessing.PowerTransformer("box-cox", standardize=False),
    FunctionTransformer(np.log),
    FunctionTransformer(np.log1p),
    FunctionTransformer(np.sqrt),
    TfidfTransformer(sublinear_tf=True, norm="l1"),
]
PRECISIONS = [(np.float64, 1e-9), pytest.param(np.float32, 1e-5, marks=pytest.mark.slow)]


def test_every_accepted_class_is_tried_in_this_file():
    tried_elsewhere = {
        preprocessing.KernelCenterer,
        OneHotEncoder,
        OrdinalEncoder,
        TargetEncoder,
        SimpleImputer,
        MissingIndicator,
        CountVectorizer,
        TfidfVectorizer,
        ColumnTransformer,
        FeatureUnion,
    }
    tried_in_lists = {type(step) for step in NUMBER_STEPS + POSITIVE_STEPS}
    assert set(steps._CONVERTERS) == tried_in_lists | tried_elsewhere


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("step", NUMBER_STEPS, ids=repr)
def test_a_step_on_numbers(step, dtype, tolerance):
    # Rounding puts many rows exactly on thresholds, bin edges and quantiles.
    rows = X.round(1).astype(dtype)
    rows[-1] = 0
    assert_equal_on_new_rows([step], rows, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("step", POSITIVE_STEPS, ids=repr)
def test_a_step_on_positive_numbers(step, dtype, tolerance):
    assert_equal_on_new_rows([step], np.exp(X).astype(dtype), tolerance)


def test_a_kernel_centerer():
    assert_equal_on_new_rows([preprocessing.KernelCenterer()], X @ X[:N_FITTED].T)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_timestamps_keep_their_last_digits(dtype):
    rows = (1.7e12 + 1000 * X).astype(dtype)
    bins = preprocessing.KBinsDiscretizer(strategy="uniform")
    assert_equal_on_new_rows([FeatureUnion([("a", StandardScaler()), ("b", bins)])], rows)


def test_float32_is_rounded_as_scikit_learn_rounds_it():
    """A scaler in float64 would put many of these rows on the other side of a bin's edge."""
    rows = (1000 + X.round(1)).astype(np.float32)
    bins = preprocessing.KBinsDiscretizer(8, quantile_method="inverted_cdf")
    assert_equal_on_new_rows([StandardScaler(), bins], rows, tolerance=1e-6)
    binarizer = preprocessing.Binarizer(threshold=0.1)
    assert_equal_on_new_rows([binarizer], X.round(1).astype(np.float32))


def test_probe_rows_that_overflow_a_step_do_not_count_against_it():
    rows = load_breast_cancer().data[::2].astype(np.float32)
    model, graph = exported([preprocessing.PowerTransformer()], rows, n_fitted=len(Y))
    with pytest.raises(ValueError, match="infinity"), np.errstate(over="ignore"):
        model[0].transform(np.full_like(rows, -100))
    assert_same(graph, model, rows, tolerance=1e-4)


def test_sparse_rows():
    rows = sparse.csr_array(X * (X > 0.5))
    before = [preprocessing.MaxAbsScaler(), TfidfTransformer(), decomposition.TruncatedSVD(3)]
    assert_equal_on_new_rows(before, rows)


def test_a_step_that_works_in_place_leaves_the_example_alone():
    model = make_pipeline(StandardScaler(copy=False), SVR()).fit(X.copy(), Y)
    example = X.copy()
    to_onnx(model, example)
    assert (example == X).all()


@pytest.fixture(scope="module")
def table():
    """The first rows train. Only the others have the categories "Ely", 77 and 0.7."""
    generator = np.random.default_rng(0)

    def column(common, unseen):
        shares = np.arange(len(common), 0, -1) ** 2
        cells = generator.choice(np.array(common, object), len(X), p=shares / shares.sum())
        cells[: len(common)] = common
        cells[-5:] = unseen
        return cells

    frame = pd.DataFrame(
        {
            "town": column(["Ayr", "Bath", np.nan, "Åre", "None"], "Ely"),
            "code": column([2**60, 2**60 + 1, -1, 3], 77).astype(np.int64),
            "share": column([0.1, np.nan, 0.2, 0.3], 0.7).astype(np.float32),
            "flag": X[:, 0] > 0,
            "mass (g)": X[:, 1],
            "label": X[:, 2],
        }
    )
    frame.loc[::7, "mass (g)"] = np.nan
    return frame


CATEGORIES = ["town", "code", "share", "flag"]


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="ignore", drop="first", sparse_output=False),
        OneHotEncoder(handle_unknown="ignore", drop="if_binary", dtype=np.float32),
        OneHotEncoder(handle_unknown="ignore", min_frequency=10),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, drop="first"),
        OneHotEncoder(handle_unknown="warn", min_frequency=0.1),
        OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=9
        ),
        make_pipeline(
            OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=3
            ),
            SimpleImputer(),
        ),
        TargetEncoder(cv=2),
        TargetEncoder(cv=2, target_type="continuous"),
    ],
    ids=repr,
)
def test_missing_rare_and_unseen_categories(table, encoder):
    assert_equal_on_new_rows([encoder], table[CATEGORIES], tolerance=1e-7)


@pytest.mark.parametrize("marker", [np.nan, None])
@pytest.mark.parametrize("imputes", [False, True])
def test_an_empty_text_stands_for_a_missing_one(marker, imputes):
    rows = np.array(["a", marker, "b", "a"], object)[np.arange(len(X)) % 4, None]
    before = [OneHotEncoder()]
    if imputes:
        before.insert(0, SimpleImputer(missing_values=marker, strategy="most_frequent"))
    model, graph = exported(before, rows)
    assert_same(graph, model, rows)
    assert_same(graph, model, rows, fed=np.where(pd.isna(rows), "", rows))


def test_an_empty_text_that_was_learnt_stays_a_category():
    rows = np.array(["a", np.nan, "", "a"], object)[np.arange(len(X)) % 4, None]
    assert_equal_on_new_rows([OneHotEncoder()], rows)
    with pytest.raises(ValueError, match=r"OneHotEncoder.*category ''"):
        exported([SimpleImputer(strategy="most_frequent"), OneHotEncoder()], rows)


def test_an_example_whose_only_cell_is_missing(table):
    model, _ = exported([OneHotEncoder(handle_unknown="ignore")], table[["town"]])
    assert_same(to_onnx(model, table[["town"]][2:3]), model, table[["town"]])


@pytest.mark.parametrize("name", ["town", "code", "share"])
def test_the_graph_fails_on_an_unseen_category_where_the_encoder_does(table, name):
    rows = table[[name]]
    model, graph = exported([OneHotEncoder()], rows)
    assert_same(graph, model, rows[:N_FITTED])
    with pytest.raises(InvalidArgument, match=f"unknown category in column {name}"):
        run(graph, rows)


@pytest.mark.parametrize("step", [StandardScaler(), preprocessing.Binarizer()])
def test_the_graph_fails_on_nan_where_the_model_does(step):
    _, graph = exported([step], X)
    with pytest.raises(InvalidArgument, match="NaN or infinity"):
        run(graph, np.where(X > 2, np.nan, X))


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize(
    "imputer",
    [
        SimpleImputer(),
        SimpleImputer(strategy="median", add_indicator=True),
        SimpleImputer(strategy="constant", fill_value=5, keep_empty_features=True),
        SimpleImputer(strategy="most_frequent", missing_values=-0.1, keep_empty_features=True),
        MissingIndicator(features="all"),
        MissingIndicator(),
    ],
    ids=repr,
)
def test_an_imputer_of_numbers(imputer, dtype, tolerance):
    rows = X.astype(dtype)
    rows[::3, 0] = imputer.missing_values
    rows[:N_FITTED, 1] = imputer.missing_values
    assert_equal_on_new_rows([imputer], rows, tolerance)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_nested_pipelines_and_column_transformers(table, output):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    categories = make_pipeline(SimpleImputer(strategy="most_frequent", add_indicator=True), encoder)
    inner = make_column_transformer((StandardScaler(), [1]), remainder="passthrough")
    numbers = make_pipeline(SimpleImputer(), inner)
    columns = ColumnTransformer(
        [
            ("categories", categories, ["town", "share"]),
            ("numbers", numbers, make_column_selector(dtype_include=np.float64)),
            ("none", StandardScaler(), []),
            ("unused", "drop", ["code"]),
        ],
        remainder="passthrough",
        transformer_weights={"numbers": 0.5},
    )
    union = FeatureUnion(
        [("pca", decomposition.PCA(2)), ("all", "passthrough"), ("unused", "drop")],
        transformer_weights={"pca": 3},
    )
    model, graph = exported([columns.set_output(transform=output), union], table)
    assert_same(graph, model, table)
    reordered = table[table.columns[::-1]]
    assert_same(to_onnx(model, reordered[:1]), model, reordered)


SPELLINGS = """the of and a I It's café CAFÉ cafe cafe\u0301 Straße STRASSE İstanbul ıi ΟΔΟΣ οδός
οδοσ ΣΑΣ Σ ΑΣ'Α Α'Σ Москва МОСКВА ﬁne fine 東京 한글 ½ x² a_b e-mail 3.14 1st Good GOOD bad 🙂
Ǆx ẞ \u0378 don’t"""
SEPARATORS = [" ", " ", " ", "  ", ", ", "\n", "\t ", "\u00a0", "\x1c", "\0", "", "."]


@pytest.fixture(scope="module")
def texts():
    generator = np.random.default_rng(0)
    separators = np.array(SEPARATORS, object)
    pieces = generator.choice(np.array(SPELLINGS.split(), object), (len(X), 9))
    pieces += generator.choice(separators, pieces.shape)
    texts = pieces.sum(axis=1)
    texts[-4:] = ["", " ", "a", "unseen words only"]
    return texts


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(),
        TfidfVectorizer(ngram_range=(1, 2), stop_words="english", sublinear_tf=True),
        TfidfVectorizer(ngram_range=(2, 3), stop_words=["café", "οδος"], norm="l1"),
        TfidfVectorizer(strip_accents="unicode", use_idf=False, min_df=2),
        TfidfVectorizer(strip_accents="ascii", binary=True, norm=None, smooth_idf=False),
        TfidfVectorizer(strip_accents="unicode", lowercase=False, dtype=np.float32),
        TfidfVectorizer(analyzer="char", ngram_range=(1, 3)),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 5)),
        CountVectorizer(analyzer="char_wb", ngram_range=(1, 2)),
        CountVectorizer(token_pattern=r"\S+", max_features=20),
        CountVectorizer(token_pattern=r"(?u)\b\w+\b", vocabulary=["a", "the", "a the", "never"]),
        CountVectorizer(token_pattern=r"\b[^\d\W]{3,}\b"),
        CountVectorizer(token_pattern=r"[a-z'][a-z']+", ngram_range=(1, 2)),
        make_pipeline(CountVectorizer(), TfidfTransformer(), feature_selection.SelectKBest()),
    ],
    ids=repr,
)
def test_text(texts, vectorizer):
    assert_equal_on_new_rows([vectorizer], texts, tolerance=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("accents", [None, "unicode"])
def test_any_text_is_read_as_python_reads_it(texts, accents):
    vectorizer = CountVectorizer(analyzer="char", ngram_range=(1, 2), strip_accents=accents)
    model, graph = exported([vectorizer], texts)
    characters = (
        st.sampled_from(SPELLINGS) | st.sampled_from("ΑΣ'.\u0301 ") | st.characters(codec="utf-8")
    )

    @settings(max_examples=10, deadline=None)
    @given(st.lists(st.text(characters, max_size=12), min_size=20, max_size=20))
    def check(new_texts):
        assert_same(graph, model, np.array(new_texts, object))

    check()


def test_text_beside_numbers(texts):
    rows = pd.DataFrame({"note": texts, "title": texts[::-1], "size": X[:, 0]})
    rows.loc[::5, "title"] = np.nan
    imputer = SimpleImputer(strategy="constant", fill_value="")
    title = make_pipeline(imputer, FunctionTransformer(np.ravel), CountVectorizer())
    columns = make_column_transformer(
        (TfidfVectorizer(), "note"), (title, ["title"]), remainder=StandardScaler()
    )
    assert_equal_on_new_rows([columns], rows)
    imputer.set_params(fill_value="untitled")
    with pytest.raises(ValueError, match=r"CountVectorizer.*empty texts"):
        exported([columns], rows)


def test_a_graph_of_text_names_no_locale(texts):
    """Windows lacks C.UTF-8, and most containers lack the default, en_US.UTF-8."""
    _, graph = exported([TfidfVectorizer()], texts)
    assert b"StringNormalizer" not in graph.SerializeToString()


@pytest.mark.parametrize(
    ("vectorizer", "message"),
    [
        (TfidfVectorizer(preprocessor=str.upper), "TfidfVectorizer.*preprocessor"),
        (CountVectorizer(analyzer=str.split), "CountVectorizer.*analyzer"),
        (CountVectorizer(tokenizer=str.split), "CountVectorizer.*tokenizer"),
        (CountVectorizer(token_pattern=r"\w+|\S"), "CountVectorizer.*token_pattern"),
        (CountVectorizer(token_pattern=r"\b\S+\b"), "CountVectorizer.*token_pattern"),
        (CountVectorizer(analyzer="char_wb", vocabulary=["a"]), "CountVectorizer.*vocabulary"),
        (HashingVectorizer(n_features=8), "HashingVectorizer"),
    ],
)
def test_text_that_is_refused_by_name(texts, vectorizer, message):
    with pytest.raises(ValueError, match=message):
        exported([vectorizer], texts)


class OwnScaler(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (KNNImputer(), "KNNImputer"),
        (OwnScaler(), "OwnScaler"),
        (FunctionTransformer(np.sin), "FunctionTransformer.*func"),
        (preprocessing.QuantileTransformer(output_distribution="normal"), "Quantile.*normal"),
        (decomposition.KernelPCA(2, kernel="cosine"), "KernelPCA.*kernel"),
        (make_column_transformer((make_pipeline(KNNImputer()), [0])), "'knnimputer'"),
    ],
)
def test_steps_that_are_refused_by_name(step, message):
    with pytest.raises(ValueError, match=message):
        exported([StandardScaler(), step], X)


def test_probes_find_a_fault_that_the_example_does_not_show(monkeypatch, table, texts):
    """Each step below is changed, as another version of scikit-learn might change it."""
    bins, _ = exported([preprocessing.Binarizer(threshold=0.3)], X)
    with monkeypatch.context() as patch:
        patch.setattr(preprocessing.Binarizer, "transform", lambda _, rows: 1.0 * (rows >= 0.3))
        with pytest.raises(ValueError, match=r"Binarizer.*other values"):
            to_onnx(bins, X[:1])

    imputed, _ = exported([SimpleImputer()], table[["mass (g)"]])
    with monkeypatch.context() as patch:
        patch.setattr(SimpleImputer, "transform", lambda _, rows: np.nan_to_num(rows))
        with pytest.raises(ValueError, match=r"SimpleImputer.*other values"):
            to_onnx(imputed, table[["mass (g)"]][1:2])

    words, _ = exported([CountVectorizer()], texts)
    with monkeypatch.context() as patch:
        patch.setattr(CountVectorizer, "build_preprocessor", lambda _: str)
        with pytest.raises(ValueError, match=r"CountVectorizer.*other values"):
            to_onnx(words, ["good cafe"])
