"""Pickles and checkpoints of format 2, which a release wrote. The files are never regenerated.

A pickle shares its expected answers with the saved model of the same name in `formats/2`.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

import dualsvm

HERE = Path(__file__).parent
STORED = HERE / "pickles" / "2"
NAMES = sorted(file.stem for file in STORED.glob("*.pickle"))
PREDICTORS = [name for name in NAMES if name.startswith("predictor-")]
MODELS = [name for name in NAMES if name not in PREDICTORS]
ESTIMATORS = [name for name in MODELS if not name.startswith("table-")]
CHECKPOINTS = json.loads((STORED / "checkpoints.json").read_text())


def unpickled(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


def assert_gives_stored_answers(model, name):
    expected = json.loads((HERE / "formats" / "2" / f"{name}.json").read_text())
    rows = pd.DataFrame(expected["X"]) if isinstance(expected["X"], dict) else expected["X"]
    for method, values in expected["results"].items():
        assert getattr(model, method)(rows).ravel().tolist() == pytest.approx(values, abs=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_a_pickled_model_gives_its_answers_and_can_be_saved(name, tmp_path):
    model = unpickled(name)
    assert_gives_stored_answers(model, name)
    assert_gives_stored_answers(pickle.loads(pickle.dumps(model)), name)

    dualsvm.save(model, tmp_path / "model.dsvm")
    loaded = dualsvm.load(tmp_path / "model.dsvm")
    assert_gives_stored_answers(loaded, name)
    assert loaded.certificate_ == model.certificate_


@pytest.mark.parametrize("name", PREDICTORS)
def test_a_pickled_predictor_gives_its_answers(name):
    assert_gives_stored_answers(unpickled(name), name.removeprefix("predictor-"))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_predictor_reads_the_saved_model(name):
    predictor = dualsvm.load_predictor(HERE / "formats" / "2" / f"{name}.dsvm")
    assert_gives_stored_answers(predictor, name)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator_can_be_fitted_again(name):
    labels = np.arange(30) % 3
    X = np.random.default_rng(0).random((30, 4)) + labels[:, None]
    model = unpickled(name)
    fresh = clone(model).fit(X, labels)
    assert model.fit(X, labels).predict(X) == pytest.approx(fresh.predict(X))


@pytest.mark.parametrize("name", ["svc-compressed", "svr-compressed"])
def test_a_compressed_model_keeps_its_agreement(name):
    loaded = dualsvm.load(HERE / "formats" / "2" / f"{name}.dsvm")
    assert 0 < loaded.agreement_ == unpickled(name).agreement_


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_stored_checkpoint_resumes_where_it_stopped(name, tmp_path):
    stored = CHECKPOINTS[name]
    path = shutil.copy(STORED / f"{name}.checkpoint", tmp_path / "checkpoint")
    estimator_class = getattr(dualsvm, stored["estimator"])
    model = estimator_class(checkpoint=path, max_iter=0, **stored["parameters"])
    with np.load(HERE / "pickles" / "1" / "data.npz") as data:
        X = data["X"]
        y = data["t"] if is_regressor(model) else data["y"]

    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    assert model.certificate_.dual == pytest.approx(stored["stopped"], rel=1e-9)
    model.set_params(max_iter=-1, tol=1e-8).fit(X, y)
    assert model.certificate_.dual == pytest.approx(stored["optimum"], rel=1e-6)
