"""`to_sklearn`, on its own and through an exporter."""

import pickle
from contextlib import nullcontext

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from libsvm.svmutil import svm_load_model, svm_predict
from numpy.testing import assert_allclose, assert_array_equal
from oracles import ESTIMATORS, blobs, data_for, values
from skl2onnx import to_onnx
from sklearn import svm
from sklearn.base import is_classifier

from dualsvm import SVC, SVDD, SVR, NuSVC, OneClassSVM, save_libsvm_model

SHAPES = [(kind, 2) for kind in ESTIMATORS] + [(SVC, 4), (NuSVC, 3)]
NEW = blobs(40, seed=1)[0].astype(np.float32)
# scikit-learn is dropping probabilities, and says so whenever an exporter looks for them.
pytestmark = pytest.mark.filterwarnings("ignore:.*prob.*deprecated:FutureWarning")


def run_in_onnx(twin, **options):
    graph = to_onnx(twin, NEW[:1], options=options or None).SerializeToString()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    return session.run(None, {"X": NEW})


@pytest.mark.parametrize(("kind", "classes"), SHAPES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
def test_the_twin_predicts_the_same(kind, classes, form):
    X, y = data_for(kind, 60, classes=classes)
    for kernel in ["rbf"] if kind is SVDD else ["rbf", "linear", "poly"]:
        model = kind(kernel=kernel, coef0=1.0).fit(form(X + 1), y)
        twin = pickle.loads(pickle.dumps(model.to_sklearn()))
        assert type(twin) is getattr(svm, kind.__name__, svm.OneClassSVM)
        assert_allclose(values(twin, form(NEW)), values(model, NEW), atol=1e-9)
        assert_allclose(twin.predict(form(NEW)), model.predict(NEW), atol=1e-9)
        assert_array_equal(twin.n_support_, model.n_support_)


@pytest.mark.parametrize(("kind", "classes"), SHAPES)
def test_through_onnx(kind, classes):
    X, y = data_for(kind, 60, classes=classes)
    model = kind().fit(X, y)
    options = {"zipmap": False} if is_classifier(model) else {}
    outputs = run_in_onnx(model.to_sklearn(), **options)
    assert_allclose(outputs[0].ravel(), model.predict(NEW), atol=1e-4)
    if kind is SVDD:
        assert_allclose(outputs[1].ravel(), model.decision_function(NEW), atol=1e-4)
    else:  # the scores' layout and signs are the exporter's
        theirs = getattr(svm, kind.__name__)(tol=1e-9).fit(X, y)
        assert_allclose(outputs[-1], run_in_onnx(theirs, **options)[-1], atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_exported(classes):
    model = SVC(probability=True).fit(*blobs(90, classes))
    with pytest.warns(UserWarning, match="power") if classes > 2 else nullcontext():
        twin = model.to_sklearn()
    want = model.predict_proba(NEW) ** (1 / (model._model.prob_power or 1))
    want /= want.sum(axis=1, keepdims=True)
    # Their coupling is an iteration that stops at about this error.
    assert_allclose(twin.predict_proba(NEW), want, atol=5e-3)
    assert_allclose(run_in_onnx(twin, zipmap=False)[1], want, atol=5e-3)


def test_a_precomputed_kernel_with_rows_left_out():
    X, y = blobs(40)
    model = SVC(kernel="precomputed").fit(X @ X.T, y, sample_weight=np.arange(40) % 3)
    K = NEW @ X.T
    assert_allclose(model.to_sklearn().decision_function(K), model.decision_function(K), atol=1e-9)


def test_the_twin_has_the_kernel_that_was_fitted():
    model = SVR().fit(*data_for(SVR, 40)).set_params(kernel="poly")
    assert_allclose(model.to_sklearn().predict(NEW), model.predict(NEW), atol=1e-9)


def test_what_scikit_learn_cannot_hold_is_refused():
    X, y = blobs(30)
    with pytest.raises(ValueError, match="only with the RBF kernel"):
        SVDD(kernel="linear").fit(X).to_sklearn()
    with pytest.raises(ValueError, match="callable kernel"):
        SVC(kernel=np.inner).fit(X, y).to_sklearn()


@pytest.mark.filterwarnings("ignore:The rows surround the origin")
def test_a_one_class_function_that_is_0_everywhere_keeps_its_rows_inside(tmp_path):
    X = np.array([[0.0, 0], [0, 0], [0, 0], [1, 2], [0, 3]])
    model = OneClassSVM(kernel="linear", nu=0.2).fit(X)
    assert not model.decision_function(X).any()
    save_libsvm_model(model, path := tmp_path / "model")
    theirs = svm_predict([1] * 5, X.tolist(), svm_load_model(str(path)), "-q")[0]
    assert theirs == model.to_sklearn().predict(X).tolist() == model.predict(X).tolist() == [1] * 5
