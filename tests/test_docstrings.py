"""The docstrings are the reference. They agree with the code, and their examples run."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from oracles import blobs
from sklearn.base import BaseEstimator

import dualsvm
from dualsvm._io.predictor import Predictor
from dualsvm._solvers.certificate import Certificate
from dualsvm._tables.model import TableModel

MODULES = (dualsvm, dualsvm.model_selection, dualsvm.plot)
PUBLIC = {
    f"{home.__name__}.{name}": getattr(home, name) for home in MODULES for name in home.__all__
}
RETURNED = [Certificate, Predictor, TableModel]
CLASSES = [each for each in PUBLIC.values() if inspect.isclass(each)]
ESTIMATORS = [kind for kind in CLASSES if kind.__name__ in dualsvm.__all__]
# With these, an estimator shows every attribute that it can have.
REVEALING = {"kernel": "linear", "probability": True, "Cs": 1}


def own_methods(kind):
    """The public methods that dualsvm defines, apart from scikit-learn's hooks."""
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        is_ours = method.__module__.startswith("dualsvm")
        if is_ours and not name.startswith("_") and not hasattr(BaseEstimator, name):
            yield method


def entries(owner, section):
    """The name and the type of each entry that has a description, in a numpydoc section."""
    found = re.search(
        rf"^{section}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", inspect.getdoc(owner), re.M | re.S
    )
    return dict(re.findall(r"^\**(\w+) : (.+)\n    \S", found[1], re.M)) if found else {}


def name_of(owner):
    return owner.__qualname__


METHODS = {name_of(each): each for kind in CLASSES + RETURNED for each in own_methods(kind)}
CALLABLES = [*PUBLIC.values(), *METHODS.values()]
FUNCTIONS = [each for each in CALLABLES if not inspect.isclass(each)]
EXAMPLES = {
    example.docstring: example
    for owner in CALLABLES + RETURNED
    for example in doctest.DocTestFinder(recurse=False).find(owner)
    if example.examples
}


@pytest.mark.parametrize("owner", CALLABLES, ids=name_of)
def test_the_parameters_and_their_defaults_are_those_of_the_signature(owner, request):
    if request.config.getoption("--device"):
        pytest.skip("--device changes the default of device")
    parameters = dict(inspect.signature(owner).parameters)
    parameters.pop("self", None)
    described = entries(owner, "Parameters")
    assert list(described) == list(parameters)
    for name, parameter in parameters.items():
        _, _, stated = described[name].partition(", default=")
        default = "" if parameter.default is parameter.empty else repr(parameter.default)
        assert stated.replace('"', "'").removeprefix("np.") == default, name


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_a_function_says_what_it_returns(function):
    returns_nothing = inspect.signature(function).return_annotation is None
    assert bool(entries(function, "Returns")) != returns_nothing


@pytest.mark.parametrize("kind", ESTIMATORS, ids=name_of)
def test_the_attributes_are_those_of_a_fitted_estimator(kind):
    X, y = blobs(20)
    known = REVEALING.keys() & kind().get_params().keys()
    model = kind(**{name: REVEALING[name] for name in known})
    model.fit(pd.DataFrame(X, columns=list("abcd")), y)
    fitted = {name for name in dir(model) if re.fullmatch(r"[a-z]\w*_", name)}
    if hasattr(kind, "estimators_"):  # It exists only after a fit to a matrix y.
        fitted.add("estimators_")
    assert set(entries(kind, "Attributes")) == fitted


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_and_a_page(name):
    assert ">>> " in PUBLIC[name].__doc__
    assert f"~{name}\n" in (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=lambda example: example.name)
def test_an_example_prints_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    result = runner.run(example)
    plt.close("all")
    assert result.failed == 0
