import io
import xml.etree.ElementTree as ET

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from explaining_helpers import AWKWARD, EIGHT, EIGHT_LABELS, NINE, NINE_LABELS, blobs, data_for
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import dualsvm
from dualsvm import SVC, SVCCV, SVDD, SVR, NuSVC, NuSVR, OneClassSVM, plot
from dualsvm._tables.commands.app import app

KINDS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD]


@pytest.fixture
def ax():
    return Figure().add_subplot()


def drawn(ax, name):
    return [artist for artist in ax.get_children() if artist.get_gid() == name]


def spots(ax, name):
    return np.concatenate([np.empty((0, 2)), *(each.get_offsets() for each in drawn(ax, name))])


def traced(ax, name):
    return np.concatenate([path.vertices for line in drawn(ax, name) for path in line.get_paths()])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def nine(C):
    return SVC(kernel="linear", C=C).fit(NINE, NINE_LABELS)


def test_boundary_of_the_nine_points(ax):
    assert plot.boundary(nine(5), NINE, NINE_LABELS, ax=ax) is ax
    assert_allclose(traced(ax, "boundary")[:, 0], 2)
    assert set(traced(ax, "margin")[:, 0].round(9)) == {1, 3}
    assert_array_equal(spots(ax, "class-1"), NINE[:4])
    assert_array_equal(spots(ax, "free"), NINE[[4, 0, 1]])
    assert_array_equal(spots(ax, "bounded"), NINE[[8]])
    (free,), (bounded,) = drawn(ax, "free"), drawn(ax, "bounded")
    assert_allclose(5 * free.get_sizes() / bounded.get_sizes(), [17 / 4, 37 / 8, 37 / 8])
    assert not plt.get_fignums()


def test_classes_and_rings_differ_without_colour(ax):
    X, y = blobs(5)
    plot.boundary(SVC().fit(X, y), X, y, ax=ax)
    shapes = {drawn(ax, f"class-{code}")[0].get_paths()[0].vertices.tobytes() for code in range(5)}
    assert len(shapes) == 5
    assert drawn(ax, "free")[0].get_linestyle() != drawn(ax, "bounded")[0].get_linestyle()


def test_many_classes_meet_where_the_prediction_changes(ax):
    X, y = blobs(3)
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    plot.boundary(model, X, y, ax=ax)
    assert np.abs(model.decision_function(traced(ax, "boundary"))).min(axis=1).max() < 0.03


@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator_has_every_plot(kind):
    X, y = data_for(kind())
    X = sp.csr_array(X)
    model = kind().fit(X, y)
    plane, step, votes = Figure().subplots(3)
    plot.boundary(model, X, y, ax=plane)
    assert len(spots(plane, "free")) + len(spots(plane, "bounded")) == len(model.support_)

    plot.kkt(model, X, y, ax=step)
    rows = np.concatenate([spots(step, name) for name in ("zero", "free", "upper", "corner")])
    guide = drawn(step, "kkt")[0].get_xydata()
    low, high = np.minimum(guide[:-1], guide[1:]) - 1e-8, np.maximum(guide[:-1], guide[1:]) + 1e-8
    assert len(rows) == 60
    assert ((rows[:, None] >= low) & (rows[:, None] <= high)).all(axis=2).any(axis=1).all()

    plot.contributions(model, X[[3]], ax=votes)
    decide = model.predict if is_regressor(model) else model.decision_function
    assert_allclose(drawn(votes, "total")[0].get_xdata(), decide(X[[3]]), atol=1e-9)


def test_regression_on_one_feature_shows_the_tube(ax):
    X, y = data_for(SVR(), n_features=1)
    model = SVR(epsilon=0.2).fit(X, y)
    plot.boundary(model, X, y, ax=ax)
    for line, offset in zip(drawn(ax, "tube"), [-0.2, 0.2], strict=True):
        assert_allclose(line.get_ydata(), model.predict(line.get_xdata()[:, None]) + offset)
    x, target = spots(ax, "free").T
    assert_allclose(np.abs(target - model.predict(x[:, None])), 0.2)


def test_a_search_over_a_pipeline_is_drawn_in_the_users_units():
    X, y = blobs()
    X = pd.DataFrame(X * [1, 1000] + 50, columns=["length", "mass"])
    pipeline = make_pipeline(StandardScaler(), SVC(kernel="linear"))
    search = GridSearchCV(pipeline, {"svc__C": [1, 2]}, cv=2).fit(X, y)
    plane, step, votes = Figure().subplots(3)
    plot.boundary(search, X, y, ax=plane)
    line = pd.DataFrame(traced(plane, "boundary"), columns=X.columns)
    assert_allclose(search.decision_function(line), 0, atol=1e-9)
    assert (plane.get_xlabel(), plane.get_ylabel()) == ("length", "mass")
    assert np.isin(spots(plane, "free"), X).all() and len(spots(plane, "free"))
    assert_allclose(spots(plot.kkt(search, X, y, ax=step), "free")[:, 0], 1)
    total = drawn(plot.contributions(search, X.iloc[5], ax=votes), "total")[0].get_xdata()
    assert_allclose(total, search.decision_function(X.iloc[[5]]))


def test_other_rows_keep_the_models_rings_and_may_have_new_labels(ax):
    plot.boundary(nine(5), [[0, 0], [5, 5]], [-1, 7], ax=ax)
    assert_array_equal(spots(ax, "class-unknown"), [[5, 5]])
    assert_array_equal(spots(ax, "bounded"), NINE[[8]])


def test_a_libsvm_model_has_rings_of_one_kind(ax, tmp_path):
    dualsvm.save_libsvm_model(nine(5), tmp_path / "model")
    model = dualsvm.load_libsvm_model(tmp_path / "model")
    plot.boundary(model, NINE, NINE_LABELS, ax=ax)
    assert len(spots(ax, "free")) == 4
    assert legend(ax)[-1] == "support vector, area ∝ α"
    with pytest.raises(ValueError, match="has no history"):
        plot.convergence(model)


def test_a_table_model_is_drawn_in_the_files_units(tmp_path):
    X, y = data_for(SVR(), n_features=1)
    table = pd.DataFrame({"size": 10 * X[:, 0], "price": 1000 * y})
    data, stored = tmp_path / "data.csv", tmp_path / "model.dsvm"
    table.to_csv(data, index=False)
    arguments = ["fit", str(data), "--target", "price", "-o", str(stored)]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    model, table = dualsvm.load(stored), pd.read_csv(data)
    curve, step, votes = Figure().subplots(3)
    plot.boundary(model, table[["size"]], table["price"], ax=curve)
    size, price = drawn(curve, "fit")[0].get_data()
    assert_allclose(price, model.predict(pd.DataFrame({"size": size})))
    assert (curve.get_xlabel(), curve.get_ylabel()) == ("size", "price")
    assert set(spots(curve, "bounded")[:, 0]) & set(table["size"])
    residuals, alphas = spots(plot.kkt(model, table, table["price"], ax=step), "upper").T
    assert alphas.max() == pytest.approx(model.explain(table[:1], top=None)["alpha"].max())
    assert residuals.max() == pytest.approx((table["price"] - model.predict(table)).max())
    plot.contributions(model, table.iloc[0], ax=votes)
    assert_allclose(drawn(votes, "total")[0].get_xdata(), model.predict(table[:1]))


def test_a_flat_model_has_no_lines(ax):
    X, y = np.ones((4, 2)), [0, 0, 1, 1]
    plot.boundary(SVC(kernel="linear").fit(X, y), X, y, ax=ax)
    assert not drawn(ax, "boundary") and len(spots(ax, "bounded")) == 4


def test_compare_c_gives_each_margin_and_count():
    estimator = SVC(kernel="linear", C=7)
    axes = plot.compare_c(estimator, EIGHT, EIGHT_LABELS, [0.2, 1, 5, np.inf])
    assert axes[0].get_title().startswith("C = 0.2\nmargin 1.5, ")
    assert axes[3].get_title() == "C = ∞\nmargin 1, 3 support vectors"
    assert_allclose(traced(axes[0], "boundary")[:, 0], 1.5)
    assert estimator.C == 7 and not hasattr(estimator, "support_")
    given = Figure().subplots(1, 2)
    assert list(plot.compare_c(estimator, NINE, NINE_LABELS, [1, 2], axes=given)) == list(given)
    assert "margin 2, 4 support vectors" in given[0].get_title()


def test_kkt_marks_the_rows_on_the_margin_with_alpha_at_c():
    ax = plot.kkt(nine(2), NINE, NINE_LABELS)
    assert_allclose(spots(ax, "corner"), [[1, 2]] * 3)
    assert_allclose(spots(ax, "upper"), [[-2.5, 2]])
    assert "α = C, on the margin (3)" in legend(ax)


@pytest.mark.parametrize("C", [1e6, np.inf])
def test_a_distant_bound_does_not_flatten_the_multipliers(C, ax):
    plot.kkt(SVC(kernel="linear", C=C).fit(EIGHT, EIGHT_LABELS), EIGHT, EIGHT_LABELS, ax=ax)
    assert 0.5 < ax.get_ylim()[1] < 1


def test_kkt_shows_one_pair_and_weighted_rows_as_shares(ax):
    X, y = blobs(3)
    weights = np.arange(60) % 4
    plot.kkt(SVC().fit(X, y, sample_weight=weights), X, y, pair=(2, 0), ax=ax)
    shown = sum(len(spots(ax, name)) for name in ("zero", "free", "upper", "corner"))
    assert shown == ((y != 1) & (weights > 0)).sum()
    assert_allclose(spots(ax, "upper")[:, 1], 1)
    assert ax.get_title() == "class 0 against class 2"


def test_a_crowd_is_thinned_but_keeps_its_extremes(ax):
    X, y = blobs(n_rows=8000)
    X[:, 0] += 4 - 8 * y
    model = SVC(kernel="linear").fit(X, y)
    margins = spots(plot.kkt(model, X, y, ax=ax), "zero")[:, 0]
    assert len(margins) < 1000
    assert margins.max() == pytest.approx(np.abs(model.decision_function(X)).max(), rel=0.01)


def test_convergence_follows_the_history_of_one_pair():
    X, y = blobs(3)
    model = SVC().fit(X, y)
    history = model.history_[model.history_["pair"].isin([(1, 2)])]
    violation, shortfall, _ = plot.convergence(model, pair=(1, 2)).get_lines()
    assert_array_equal(violation.get_xdata(), history["steps"])
    assert_allclose(violation.get_ydata(), history["violation"], atol=1e-15)
    expected = 1 - history["dual"] / model.certificate_.parts[2].primal
    assert_allclose(shortfall.get_ydata(), expected, atol=1e-14)
    assert plot.convergence(model).get_lines()[0].get_xdata()[-1] == model.n_iter_.max()


def test_convergence_of_a_fit_without_a_finite_primal(ax):
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=np.inf, max_iter=3).fit(*blobs())
    plot.convergence(model, ax=ax)
    assert ax.get_title() == "max_iter, relative gap ∞"
    assert np.isfinite(ax.get_lines()[1].get_ydata()).all()


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.parametrize(
    "search",
    [
        SVCCV(Cs=[10, 0.1, 1], gammas=[5, "scale"], cv=2),
        GridSearchCV(SVC(), {"C": [10, 0.1, 1], "gamma": [5, "scale"]}, cv=2),
    ],
    ids=["SVCCV", "GridSearchCV"],
)
def test_grid_puts_each_score_in_its_cell(search):
    results = search.fit(*blobs()).cv_results_
    for given in search, results, pd.DataFrame(results):
        ax = plot.grid(given, ax=Figure().add_subplot())
        assert (ticks(ax.xaxis), ticks(ax.yaxis)) == (["0.1", "1", "10"], ["scale", "5"])
        places = [([0.1, 1, 10].index(p["C"]), int(p["gamma"] == 5)) for p in results["params"]]
        shown = [ax.images[0].get_array()[line, column] for column, line in places]
        assert_array_equal(shown, results["mean_test_score"])
        assert_array_equal(drawn(ax, "best")[0].get_center(), places[search.best_index_])


def test_grid_of_several_metrics_more_parameters_and_failed_fits(ax):
    points = [
        {"svr__epsilon": e, "svr__C": C, "svr__gamma": g}
        for e in (0, 1)
        for C in (1, 2)
        for g in (3, 4)
    ]
    scores = [1, 2, 3, np.nan, 4, np.nan, 0, np.nan]
    results = {"params": points, "mean_test_a": np.zeros(8), "mean_test_b": scores}
    with pytest.raises(ValueError, match="one of the search's scores: a, b"):
        plot.grid(results)
    plot.grid(results, metric="b", ax=ax)
    assert_array_equal(ax.images[0].get_array().filled(-1), [[4, 3], [2, -1]])
    assert "C = 1, gamma = 3, epsilon = 1" in ax.get_title()


def test_grid_of_a_linear_search_is_one_line():
    ax = plot.grid(SVCCV(kernel="linear", Cs=[1, 2], cv=2).fit(*blobs()))
    assert ax.images[0].get_array().shape == (1, 2) and ax.get_ylabel() == ""


@pytest.mark.parametrize("row", [[4, 2], [[4, 2]], sp.csr_array([[4, 2]]), sp.coo_array([4, 2])])
def test_contributions_lead_from_the_intercept_to_the_decision(row, ax):
    plot.contributions(SVC(kernel="linear").fit(EIGHT, EIGHT_LABELS), row, top=2, ax=ax)
    bars = sorted(ax.patches, key=lambda bar: bar.get_y())
    assert_allclose([bar.get_x() for bar in bars], [-2, 1.5, 4])
    assert_allclose([bar.get_width() for bar in bars], [3.5, 2.5, -2])
    assert [bool(bar.get_hatch()) for bar in bars] == [False, False, True]
    assert ticks(ax.yaxis)[1:3] == ["row 0 (class 1)", "row 1 (class 1)"]
    assert ax.get_title() == "Predicted: class 1"


def test_users_words_stay_text():
    X, y = blobs(2)
    X, y = pd.DataFrame(X, columns=["$x_1$", "cost\x00in $ or US$"]), AWKWARD[y + 1]
    model, figure, svg = SVC().fit(X, y), Figure(), io.BytesIO()
    plane, step, votes, cells = figure.subplots(4)
    plot.boundary(model, X, y, ax=plane)
    plot.kkt(model, X, y, pair=AWKWARD[1:], ax=step)
    plot.contributions(model, X.iloc[0], ax=votes)
    plot.grid({"params": [{"$k$": "$^$"}, {"$k$": "b"}], "mean_test_$_$": [1, 2]}, ax=cells)
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    words = {text.text for text in ET.fromstring(svg.getvalue()).iterfind(".//{*}text")}
    assert {*AWKWARD[1:], "$x_1$", "cost in $ or US$", "$k$", "$^$", "mean test $_$"} <= words


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.boundary(SVC(), NINE), NotFittedError, "not fitted"),
        (lambda: plot.boundary(Ridge(), NINE), TypeError, "fitted dualsvm estimator"),
        (lambda: plot.boundary(nine(1), np.eye(3)), ValueError, "two features.*kkt"),
        (lambda: plot.boundary(nine(1), [["a", "b"]]), ValueError, "finite numbers"),
        (lambda: plot.boundary(nine(1), NINE, EIGHT_LABELS), ValueError, "9 rows and y has 8"),
        (lambda: plot.compare_c(NuSVC(), NINE, NINE_LABELS), TypeError, "got NuSVC"),
        (lambda: plot.compare_c(SVC(), NINE, NINE_LABELS, []), ValueError, "one or more"),
        (lambda: plot.compare_c(SVC(), NINE, NINE_LABELS, axes=[]), ValueError, "one Axes for"),
        (lambda: plot.kkt(nine(1), EIGHT, EIGHT_LABELS), ValueError, "the 9 rows"),
        (lambda: plot.convergence(nine(1), pair=(0, 1)), ValueError, r"such as \(-1, 1\)"),
        (lambda: plot.grid(SVCCV()), TypeError, "Expected a fitted SVCCV"),
        (lambda: plot.contributions(nine(1), NINE), ValueError, "one row"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not plt.get_fignums()
