"""What the plan decides from a shape, and that no plan changes an answer."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm

from dualsvm import SVC, LinearSVC
from dualsvm._backends.cpu.backend import CpuBackend
from dualsvm._backends.moments import moments
from dualsvm._backends.protocol import Workload
from dualsvm._kernels.class_blocks import ClassBlocks
from dualsvm._kernels.kernel import Kernel
from dualsvm._plan import NEVER, forced_plan
from dualsvm._runtime.threads import ThreadPool


def clouds(n_rows, n_features, n_classes=2, apart=1.0):
    random = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    centres = random.normal(size=(n_classes, n_features)) * apart / n_features**0.5
    return centres[y] + random.normal(size=(n_rows, n_features)), y


@pytest.mark.parametrize(
    ("shape", "gamma", "n_fits", "megabytes", "cache"),
    [
        ((300, 4), 0.2, 1, 0, "whole matrix"),
        ((900, 30), 0.02, 1, 100, "nothing"),
        ((900, 30), 2.0, 1, 100, "whole matrix"),
        ((900, 30), 2.0, 1, 1, "nothing"),
        ((900, 30), 0.02, 6, 100, "whole matrix"),
        ((900, 30), 0.02, 6, 1, "nothing"),
        ((900, 30), 0.02, 50, 100, "shared rows"),
        ((900, 30, 9), 0.02, 1, 100, "class blocks"),
        ((3000, 150), 0.005, 1, 100, "recent rows"),
    ],
)
def test_the_cache_follows_cost_reuse_and_memory(shape, gamma, n_fits, megabytes, cache):
    X, y = clouds(*shape)
    backend = CpuBackend(X, 1, megabytes << 20, Workload(y, uses=n_fits))
    backend.use(Kernel("rbf", gamma), shift_invariant=True)
    assert backend.plan.cache == cache


@pytest.mark.parametrize(
    ("n_features", "megabytes", "cache"),
    [
        (4, 100, "nothing"),
        (30, 100, "rounded rows"),
        (30, 1, "nothing"),
        (400, 100, "whole matrix"),
    ],
)
def test_the_cache_of_many_outputs(n_features, megabytes, cache):
    X, _ = clouds(900, n_features)
    backend = CpuBackend(X, 1, megabytes << 20, Workload(uses=20, n_outputs=20))
    backend.use(Kernel("rbf", 1 / n_features), shift_invariant=True)
    assert backend.plan.cache == cache


PLANS = [
    {"cache": "nothing", "batching": True},
    {"cache": "nothing", "batching": False, "screening_from": 0, "working_set": 64},
    {"cache": "nothing", "float32_rounds": False},
    {"cache": "whole matrix"},
    {"cache": "whole matrix", "working_set": 64, "working_set_follows_steps": True},
    {"cache": "whole matrix", "blas_products": True},
    {"cache": "shared rows", "product_cache": True},
    {"cache": "rounded rows"},
    {"cache": "rounded rows", "float32_rounds": False},
    {"cache": "class blocks", "class_blocks_from": 0},
    {"cache": "class blocks", "class_blocks_from": NEVER},
    {"cache": "recent rows", "batching": False, "working_set": 64},
]


@pytest.mark.parametrize("plan", PLANS, ids=str)
def test_every_plan_gives_libsvms_model_and_the_same_probabilities(plan):
    X, y = clouds(900, 6, n_classes=3, apart=2)
    settings = {"gamma": 0.2, "tol": 1e-6, "decision_function_shape": "ovo"}
    model = SVC(probability=True, device="cpu", n_jobs=2, **settings)
    usual = model.fit(X, y).predict_proba(X)
    with forced_plan(**plan):
        model.fit(X, y)
    assert model.certificate_.status == "optimal"
    expected = sklearn.svm.SVC(**settings).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X), usual, atol=2e-3)


@pytest.mark.parametrize(("apart", "n_blocks"), [(1, 4), (100, 0)])
def test_class_blocks_are_used_only_if_support_vectors_are_many(apart, n_blocks, monkeypatch):
    X, y = clouds(2200, 4, n_classes=4, apart=apart)
    calls = []
    between = ClassBlocks.between
    monkeypatch.setattr(ClassBlocks, "between", lambda *given: calls.append(1) or between(*given))
    with forced_plan(cache="class blocks", class_blocks_from=0.1):
        assert SVC(device="cpu").fit(X, y).certificate_.status == "optimal"
    assert len(calls) == n_blocks


@pytest.mark.parametrize("verbose", [True, 2])
@pytest.mark.parametrize(
    ("model", "line"),
    [(SVC(device="cpu"), "cache: whole matrix"), (LinearSVC(), "first_stage: none")],
)
def test_verbose_two_prints_the_plan(verbose, model, line, capsys):
    model.set_params(verbose=verbose).fit(*clouds(40, 2))
    assert (line in capsys.readouterr().err) == (verbose == 2)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("width", "shift"), [(1, 0), (37, 0), (37, 1e8)])
def test_moments_are_those_of_the_repeated_rows(form, width, shift, monkeypatch):
    monkeypatch.setattr("dualsvm._runtime.chunks.CHUNK_ENTRIES", 100)
    X, _ = clouds(150, width)
    X += shift
    weights = np.arange(150) % 4
    found = moments(form(X), weights.astype(float), ThreadPool(2))
    repeated = X.repeat(weights, axis=0)
    assert found.mean == pytest.approx(repeated.mean(), rel=1e-12)
    assert found.variance == pytest.approx(repeated.var(), rel=1e-7 if shift else 1e-12)
