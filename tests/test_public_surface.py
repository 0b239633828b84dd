"""The released names, signatures and defaults, as public_surface.txt lists them.

A line that goes missing or changes breaks users' programs. A new one is a promise for good: add it
to the list and to the manual, or give the name an underscore.
"""

import inspect
from pathlib import Path
from types import MethodType

import pandas as pd
import pytest
from oracles import blobs
from sklearn.base import BaseEstimator

import dualsvm
import dualsvm.model_selection
import dualsvm.plot

HERE = Path(__file__).parent
# With these, an estimator shows every attribute that it can have.
REVEALING = {"kernel": "linear", "probability": True, "Cs": 1}


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature(bare))


def public_names(owner):
    return sorted(name for name in dir(owner) if not name.startswith("_"))


def member(owner, name):
    """Also a method that only some instances offer, such as a table model's `predict_proba`."""
    if hasattr(owner, name):
        return getattr(owner, name)
    return MethodType(getattr(type(owner), name), owner)


def members(title, owner):
    """What scikit-learn adds to every estimator changes with its versions."""
    names = [name for name in public_names(owner) if not hasattr(BaseEstimator, name)]
    names = [name for name in names if not name.endswith("_request")]
    methods = [name for name in names if inspect.isroutine(member(owner, name))]
    parameters = owner.get_params() if isinstance(owner, BaseEstimator) else {}
    attributes = [name for name in names if name not in (*methods, *parameters)]
    yield from (f"{title}.{name}{signature(member(owner, name))}" for name in methods)
    if attributes:
        yield f"{title} has {', '.join(attributes)}"


def surface():
    X, y = blobs(20)
    X = pd.DataFrame(X, columns=list("abcd"))
    yield from members("dualsvm", dualsvm)
    yield from members("plot", dualsvm.plot)
    for name in dualsvm.model_selection.__all__:
        yield f"model_selection.{name}{signature(getattr(dualsvm.model_selection, name))}"
    for name in sorted(dualsvm.__all__):
        if inspect.isclass(kind := getattr(dualsvm, name)):
            yield f"{name}{signature(kind)}"
            known = REVEALING.keys() & kind().get_params().keys()
            yield from members(name, kind(**{key: REVEALING[key] for key in known}).fit(X, y))

    model = dualsvm.SVC().fit(X, y)
    yield from members("certificate_", model.certificate_)
    yield f"history_ has {', '.join(model.history_)}"
    yield f"diagnose has {', '.join(model.diagnose(X, y))}"
    yield f"explain has {', '.join(model.explain(X))}"
    many = dualsvm.SVC().fit(X, pd.get_dummies(y))
    added = sorted(set(public_names(many)) - set(public_names(model)))
    yield f"a model of many outputs also has {', '.join(added)}"
    yield f"its history_ has {', '.join(many.history_)}"
    yield from members("table model", dualsvm.load(HERE / "io" / "formats" / "1" / "table.dsvm"))


def test_the_surface_is_the_released_one(request):
    if request.config.getoption("--device"):
        pytest.skip("--device changes the default of device")
    released = (HERE / "public_surface.txt").read_text(encoding="utf-8").splitlines()
    assert list(surface()) == released


def test_all_lists_every_public_name():
    assert sorted([*dualsvm.__all__, "model_selection", "plot"]) == public_names(dualsvm)
    assert sorted(dualsvm.plot.__all__) == public_names(dualsvm.plot)
    assert dualsvm.model_selection.__all__ == public_names(dualsvm.model_selection)
