"""The recipes of docs/deployment.md."""

import re
from pathlib import Path

import numpy as np
import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text(encoding="utf-8")
PROGRAMS = re.findall(r"```python\n(.*?)```", PAGE, re.S)


def test_the_recipes_name_no_private_module():
    assert not re.search(r"dualsvm\._[a-z]", PAGE)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::mlflow", "ignore:::pydantic")
def test_the_pages_programs_run_as_they_stand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    names = {}
    exec("\n".join(PROGRAMS), names)
    expected = names["pipeline"].predict_proba(names["X"])
    assert (names["restored"].predict_proba(names["X"]) == expected).all()
    assert names["restored"][-1].certificate_ == names["model"].certificate_
    assert names["probabilities"] == pytest.approx(expected)
    served = names["mlflow"].pyfunc.load_model("mlflow-model").predict(names["X"])
    assert (served == names["labels"]).all()


def test_skops_keeps_every_kind_of_model(fitted):
    model, rows = fitted
    (recipe,) = [each for each in PROGRAMS if "skops.io.loads" in each]
    names = {"pipeline": model}
    exec(recipe, names)
    assert np.array_equal(names["restored"].predict(rows), model.predict(rows))
    assert names["restored"].certificate_ == model.certificate_
