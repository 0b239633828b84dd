"""What a notebook shows of a model, and where the progress bar ends."""

import pytest
import sklearn
from oracles import blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr

from dualsvm import SVC, SVCCV, SVDD, LinearSVC, NuSVC, compress
from dualsvm.model_selection import GridSearchCV

HAS_TOOLTIPS = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8)


def test_a_fitted_model_shows_its_proof_also_inside_a_pipeline():
    X, y = blobs(60, classes=3)
    pipeline = make_pipeline(StandardScaler(), SVC())
    assert "relative gap" not in estimator_html_repr(pipeline[-1]).split("<details>")[0]

    model = pipeline.fit(X, y)[-1]
    gap = model.certificate_.relative_gap
    caption = f"optimal, relative gap {gap:.1e}, {len(model.support_)} support vectors"
    assert caption in estimator_html_repr(model)
    assert caption in estimator_html_repr(pipeline)


def test_a_model_shows_only_the_facts_that_it_has():
    X, y = blobs(60)
    linear = LinearSVC().fit(X, y)
    gap = linear.certificate_.relative_gap
    assert f">optimal, relative gap {gap:.1e}<" in estimator_html_repr(linear)
    assert ">3 support vectors<" in estimator_html_repr(compress(SVC().fit(X, y), 3, X))


@pytest.mark.skipif(not HAS_TOOLTIPS, reason="tooltips came with scikit-learn 1.8")
@pytest.mark.parametrize("model", [SVC(), SVDD(), SVCCV(), LinearSVC(), GridSearchCV(SVC(), {})])
def test_each_parameter_has_a_tooltip(model):
    page = estimator_html_repr(model)
    assert [name for name in model.get_params(deep=False) if f"{name}: " not in page] == []


@pytest.mark.parametrize("kind", [SVC, NuSVC, LinearSVC])
def test_a_many_class_bar_ends_at_the_certificates_figures(kind, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    proof = kind(verbose=True).fit(*blobs(800, classes=4)).certificate_
    shown = capsys.readouterr().err
    assert "100%" in shown
    assert f"violation {proof.kkt_violation:.1e}, relative gap {proof.relative_gap:.1e}" in shown
