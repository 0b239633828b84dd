"""`help` is the reference, so the docstrings must be complete."""

import doctest
import inspect
import re

import pytest
from oracles import blobs

import dualsvm
from dualsvm._estimators import base, kernel_fitted, linear_base

ESTIMATORS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "SVDD", "LinearSVC", "LinearSVR"]
ESTIMATORS += ["SVCCV", "SVRCV"]


def entries(docstring, title):
    """The names that a numpydoc section lists."""
    section = re.search(rf"^{title}\n-+\n(.*?)(?=\n\n\w[\w ]*\n-+\n|\Z)", docstring, re.S | re.M)
    return re.findall(r"^(\w+) : ", section[1], re.M) if section else []


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_lists_its_parameters_and_attributes(name):
    kind = getattr(dualsvm, name)
    assert entries(kind.__doc__, "Parameters") == list(inspect.signature(kind).parameters)
    assert ">>>" in kind.__doc__

    revealing = {"kernel": "linear", "probability": True}
    model = kind(**{key: revealing[key] for key in revealing.keys() & kind().get_params().keys()})
    model.fit(*blobs(20))
    fitted = {each for each in dir(model) if re.fullmatch(r"[a-z]\w*_", each)}
    fitted |= {"estimators_"} if hasattr(kind, "estimators_") else set()
    assert set(entries(kind.__doc__, "Attributes")) == fitted | {"feature_names_in_"}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_method_lists_its_parameters(name):
    for method_name, method in inspect.getmembers(getattr(dualsvm, name), inspect.isfunction):
        if method_name.startswith("_") or not method.__module__.startswith("dualsvm"):
            continue
        parameters = list(inspect.signature(method).parameters)[1:]
        assert entries(inspect.getdoc(method), "Parameters") == parameters, method_name


@pytest.mark.parametrize(
    "module", [base, kernel_fitted, linear_base], ids=lambda each: each.__name__
)
def test_the_examples_of_inherited_methods_are_true(module):
    assert doctest.testmod(module).failed == 0
