"""docs/api.md keeps up with the code."""

import dataclasses
import re
from pathlib import Path

import pandas as pd
import pytest
from oracles import ESTIMATORS, blobs
from sklearn.base import BaseEstimator

import dualsvm

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
ROWS = [line.split(" | ") for line in PAGE.splitlines() if line.startswith("| `")]
LISTED = {name for row in ROWS for name in re.findall(r"`(\w+)", row[0])}


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_parameter_is_listed_with_its_default(kind):
    defaults = {row[0].strip("| `"): row[1].strip("`").replace('"', "'") for row in ROWS}
    want = {name: repr(value) for name, value in kind().get_params().items()}
    assert {name: defaults.get(name) for name in want} == want


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_method_and_attribute_is_listed(kind):
    X, y = blobs(20)
    model = kind().fit(pd.DataFrame(X, columns=list("abcd")), y)
    fields = [field.name for field in dataclasses.fields(model.certificate_)]
    names = {*dir(model), *fields} - set(dir(BaseEstimator))
    public = {name for name in names if not re.fullmatch(r"_.*|set_\w+_request", name)}
    assert public - LISTED == set()


def test_every_public_name_is_listed():
    assert set(dualsvm.__all__) <= LISTED


def test_the_example_runs():
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
