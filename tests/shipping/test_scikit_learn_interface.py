"""What dualsvm relies on in scikit-learn, and where it must match it."""

import re
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sklearn
from oracles import blobs
from sklearn import svm
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.utils import estimator_html_repr

import dualsvm
from dualsvm import SVC, SVCCV
from dualsvm._estimators.parameters import check_parameters

X, Y = blobs(60)


@pytest.mark.parametrize("inner", [GroupKFold(3), 3])
def test_groups_reach_a_nested_search_that_wants_them(inner):
    groups, search = np.arange(len(Y)) // 5, SVCCV(Cs=2, gammas=2, cv=inner)
    with sklearn.config_context(enable_metadata_routing=True):
        given = {"params": {"groups": groups}, "return_estimator": True, "error_score": "raise"}
        found = cross_validate(search, X, Y, cv=GroupKFold(2), **given)["estimator"][0]
    rows, _ = next(GroupKFold(2).split(X, Y, groups))
    search.fit(X[rows], Y[rows], groups=None if inner == 3 else groups[rows])
    assert (found.cv_results_["mean_test_score"] == search.cv_results_["mean_test_score"]).all()


def test_to_sklearn_once_scikit_learn_has_no_probabilities(monkeypatch):
    listed = svm.SVC.get_params

    def get_params(self, deep=True):
        return {key: value for key, value in listed(self).items() if key != "probability"}

    monkeypatch.setattr(svm.SVC, "get_params", get_params)
    model = SVC(probability=True).fit(X, Y)
    with pytest.warns(UserWarning, match="lacks predict_proba"):
        twin = model.to_sklearn()
    assert twin.decision_function(X) == pytest.approx(model.decision_function(X))


def test_no_private_module_of_scikit_learn_is_imported():
    """The notebook's caption may be lost with such a module, since scikit-learn then draws on."""
    for path in Path(dualsvm.__file__).parent.rglob("*.py"):
        if path.name == "notebook.py":
            continue
        private = r"(?:from|import) sklearn[\w.]*\._\w+|\._validate_params\(|_get_param_names"
        assert re.findall(private, path.read_text(encoding="utf-8")) == [], path


def test_a_notebook_shows_the_model_without_that_private_module(monkeypatch):
    model = dualsvm.SVC().fit([[0.0], [1.0]], [0, 1])
    assert "relative gap" in estimator_html_repr(model)
    monkeypatch.setitem(sys.modules, "sklearn.utils._repr_html.estimator", None)
    page = estimator_html_repr(model)
    assert "SVC" in page
    assert "relative gap" not in page


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC"])
@pytest.mark.filterwarnings("ignore")
def test_parameters_are_refused_where_scikit_learn_refuses_them(name):
    """Ours allow a few more values, such as cache_size="auto" and C=inf."""
    values = None, True, -2, 0, 1, 0.5, 2.5, np.nan, -np.inf, "none", "rbf", [1], {}, np.int8(1)
    ours, theirs = getattr(dualsvm, name), getattr(svm, name)

    def refuses(check):
        try:
            check()
        except (ValueError, TypeError) as error:
            return "parameter of" in str(error)
        return False

    for parameter in ours().get_params().keys() & theirs().get_params().keys():
        for value in values:
            expected = refuses(partial(theirs(**{parameter: value}).fit, X[:4], [0, 1, 0, 1]))
            found = refuses(partial(check_parameters, ours(**{parameter: value})))
            assert found == expected, (parameter, value)
