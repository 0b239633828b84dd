"""What is particular to device="cuda"."""

import pickle
import sys
from itertools import count, product

import emulator.torch
import numpy as np
import pytest
import scipy.sparse as sp
from devices import open_device
from emulator.arrays import Traffic, ndarray
from numpy.testing import assert_allclose, assert_array_equal
from oracles import blobs, values
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

import dualsvm
import dualsvm.model_selection
from dualsvm import SVC
from dualsvm._backends.cuda import pacing, rounds, sums
from dualsvm._backends.cuda.dense import DenseRows, DenseValues
from dualsvm._backends.cuda.launches import DeviceFormula, Jobs
from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.threads import ThreadPool

X, y = make_classification(700, 9, random_state=0)


def rbf_values(gpu, rows, gamma, memory=1 << 30):
    both = DenseRows(gpu, gpu.upload(rows, float))
    values = DenseValues(DeviceFormula.of(Kernel("rbf", gamma)), both, both, memory)
    return values, np.exp(-gamma * cdist(rows, rows, "sqeuclidean"))


@pytest.fixture(params=product(["emulated", "real"], [75, 86, 90]), ids=str)
def any_gpu(request, monkeypatch):
    name, architecture = request.param
    return open_device(name, monkeypatch, request.config, architecture)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "roughly", "error"), [(3, True, 3e-6), (201, False, 3e-6), (201, True, 1e-3)]
)
def test_each_grade_of_arithmetic_is_as_accurate_as_it_claims(any_gpu, width, roughly, error):
    gpu, generator = any_gpu, np.random.default_rng(0)
    values, K = rbf_values(gpu, 1e3 * generator.normal(size=(300, width)), 3e-7 / width)
    ids, weights = gpu.upload(np.arange(300), np.int32), generator.normal(size=300)
    spans = gpu.upload([[0, 300, 0, 300]], np.int64)
    jobs = Jobs(ids, ids, gpu.upload(weights, float), spans, max_rows=300, max_columns=300)
    gram, added = gpu.xp.full((300, 300), np.nan, np.float32), gpu.xp.ones(300)
    values.rounded(roughly).fill(jobs, gram)
    values.rounded(roughly).add(jobs, added)
    assert_allclose(gpu.download(gram), K, atol=error)
    assert_allclose(gpu.download(added), 1 + K @ weights, atol=20 * error)
    assert_allclose(gpu.download(values.kernel_rows(ids)), K, atol=1e-14)


@pytest.mark.parametrize("is_float16", [False, True])
def test_truncating_tensor_cores_leave_no_bias_in_wide_rows(gpu, is_float16):
    """A running sum inside the tensor cores would make these values about 1e-4 too small."""
    rows = np.random.default_rng(0).random((16, 3072))
    if is_float16:
        rows = np.floor(256 * rows)
    values, K = rbf_values(gpu, rows, gamma=1 / (3072 * rows.var()))
    ids = gpu.upload(np.arange(16), np.int32)
    jobs = Jobs(ids, ids, None, gpu.upload([[0, 16, 0, 16]], np.int64), max_rows=16, max_columns=16)
    gram = gpu.xp.zeros((16, 16), np.float32)
    values.rounded(roughly=False).fill(jobs, gram)
    assert abs(np.mean(gpu.download(gram) / K) - 1) < 2e-6


def test_the_emulated_tensor_cores_truncate(monkeypatch, request):
    """The rows' product is 1 + 1.75 × 2^-23. Rounding to nearest would give 1 + 2 × 2^-23."""
    gpu = open_device("emulated", monkeypatch, request.config)
    rows = DenseRows(gpu, gpu.upload([[1, 1.75 * 2.0**-10], [1, 2.0**-13]], float))
    values = DenseValues(DeviceFormula.of(Kernel("linear")), rows, rows, 1 << 20).rounded(
        roughly=False
    )
    ids = gpu.upload([0, 1], np.int32)
    jobs = Jobs(ids, ids, None, gpu.upload([[0, 2, 0, 2]], np.int64), max_rows=2, max_columns=2)
    gram = gpu.xp.zeros((2, 2), np.float32)
    values.fill(jobs, gram)
    assert float(gpu.download(gram)[0, 1]) == 1 + 2.0**-23


class TimedDevice:
    """A device of 10 multiprocessors, whose clock moves only while it is waited for."""

    n_multiprocessors = 10

    def __init__(self):
        self.now = 0.0
        self.queued_seconds = 0.0

    def wait(self):
        self.now += self.queued_seconds
        self.queued_seconds = 0.0


@pytest.mark.parametrize("speed", [0.2, 1, 100])
def test_launches_settle_at_the_wanted_time_on_any_gpu(monkeypatch, speed):
    """`speed` is relative to the GPU that the first launch is sized for."""
    device = TimedDevice()
    monkeypatch.setattr(pacing, "perf_counter", lambda: device.now)
    block_seconds = 0.001 / speed / device.n_multiprocessors
    n_blocks = int(2 / block_seconds)
    launched = []
    for blocks in pacing.Pacer(device, slowest_block_seconds=0.001).launches(n_blocks):
        device.queued_seconds += len(blocks) * block_seconds
        launched.append(blocks)
    assert [each.start for each in launched] == [0] + [each.stop for each in launched[:-1]]
    assert launched[-1].stop == n_blocks
    seconds = block_seconds * np.array([len(each) for each in launched])
    assert seconds[1:].max() < 1.01 * pacing.LAUNCH_SECONDS
    assert np.median(seconds) == pytest.approx(pacing.LAUNCH_SECONDS, rel=0.01)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_clock_changes_no_bit_of_a_sum(gpu, monkeypatch, form):
    """A clock that races makes the launches shrink, and one that stands still makes them grow."""
    rows = form(np.pad(X, ((0, 0), (0, 600))) if form is sp.csr_array else X)
    model = SVC().fit(rows, y)
    expected = model.decision_function(rows)
    model.set_params(device="cuda")
    monkeypatch.setattr(gpu, "n_multiprocessors", 1)
    monkeypatch.setattr(pacing, "LAUNCH_SECONDS", 1e-6)
    found = []
    for clock in (count().__next__, lambda: 0.0):
        monkeypatch.setattr(pacing, "perf_counter", clock)
        found.append(model.decision_function(rows))
    assert_array_equal(found[0], found[1])
    assert_allclose(found[0], expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_small_prediction_uses_many_multiprocessors(gpu, monkeypatch, n_classes):
    model = SVC().fit(X, np.arange(700) % n_classes)
    expected = model.decision_function(X[:3])
    n_blocks = {}
    launch = gpu.launch

    def recorded(program, name, grid, *arguments, **options):
        n_blocks[name] = np.prod(grid)
        launch(program, name, grid, *arguments, **options)

    monkeypatch.setattr(gpu, "n_multiprocessors", 9)
    monkeypatch.setattr(gpu, "launch", recorded)
    assert_allclose(model.set_params(device="cuda").decision_function(X[:3]), expected, atol=1e-12)
    assert n_blocks["add_tiles"] >= 9


@pytest.mark.parametrize("shares", [False, True])
def test_sums_in_portions(gpu, monkeypatch, shares):
    monkeypatch.setattr(sums, "is_worth_sharing", lambda *sizes: shares)
    monkeypatch.setattr(pacing, "LAUNCH_SECONDS", 1e-6)
    values, K = rbf_values(gpu, X, 0.1, memory=8 * 700 * 50)
    generator = np.random.default_rng(0)
    row_counts = np.array([200, 50, 300])
    term_counts = np.array([170, 0, 333])
    rows = [generator.permutation(700)[:size] for size in row_counts]
    columns = [generator.permutation(700)[:size] for size in term_counts]
    weights = [generator.normal(size=size) for size in term_counts]

    terms = sums.Terms(term_counts, np.concatenate(columns), np.concatenate(weights))
    found = sums.kernel_sums(values, np.concatenate(rows), row_counts, terms)
    expected = [K[rows[k]][:, columns[k]] @ weights[k] for k in range(3)]
    assert_allclose(found, np.concatenate(expected), atol=1e-12)


def test_prediction_in_pieces_on_a_small_device(gpu, monkeypatch):
    model = SVC().fit(X, y)
    expected = model.decision_function(X)
    monkeypatch.setattr(gpu, "memory", 128 * 1000)
    assert_allclose(model.set_params(device="cuda").decision_function(X), expected, atol=1e-12)


def test_float32_is_widened_on_the_device(gpu):
    narrow = np.asfortranarray(X, np.float32)
    ours, wide = (SVC(device="cuda").fit(each, y) for each in (narrow, narrow.astype(float)))
    assert_array_equal(ours.dual_coef_, wide.dual_coef_)
    assert ours.support_vectors_.dtype == np.float64


def test_a_model_outlives_its_gpu(gpu, monkeypatch, tmp_path):
    model = SVC(device="cuda").fit(X, y)
    expected, pickled = model.predict(X), pickle.dumps(model)
    dualsvm.save(model, tmp_path / "model")
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_array_equal(dualsvm.load(tmp_path / "model").predict(X), expected)
    with pytest.warns(UserWarning, match="predicts on the CPU"):
        assert_array_equal(pickle.loads(pickled).predict(X), expected)


def test_without_cupy_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    model = SVC().fit(X, y).set_params(device="cuda")
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(RuntimeError, match=r"Install the extra dualsvm\[cuda\]"):
            call()


def test_a_given_kernel_must_be_symmetric_and_fit(gpu, monkeypatch):
    model = SVC(kernel="precomputed", device="cuda")
    with pytest.raises(ValueError, match="not symmetric"):
        model.fit(np.triu(X @ X.T), y)
    monkeypatch.setattr(gpu, "memory", 1 << 20)
    with pytest.raises(MemoryError, match="device='cpu'"):
        model.fit(X @ X.T, y)


def test_a_full_device_says_what_to_change(gpu):
    pool = gpu.xp.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=1 << 14)
    try:
        with pytest.raises(MemoryError, match="cache_size"):
            SVC(device="cuda").fit(X, y)
    finally:
        pool.set_limit(size=0)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_arrays_on_the_gpu_are_used_where_they_lie(gpu, library):
    rows, labels = gpu.xp.asarray(X), gpu.xp.asarray(y)
    if library == "torch":
        torch = emulator.torch if gpu.xp.ndarray is ndarray else pytest.importorskip("torch")
        rows, labels = torch.from_dlpack(rows).requires_grad_(), torch.from_dlpack(labels)
    model, expected = SVC(device="cuda").fit(rows, labels), SVC(device="cuda").fit(X, y)
    assert_array_equal(model.dual_coef_, expected.dual_coef_)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_array_equal(model.decision_function(rows), expected.decision_function(X))
    assert_array_equal(model.set_params(device="cpu").predict(rows), expected.predict(X))


@pytest.mark.slow
def test_only_the_support_vectors_of_rows_on_the_device_reach_the_host(monkeypatch, request):
    gpu = open_device("emulated", monkeypatch, request.config)
    wide = np.random.default_rng(0).normal(size=(2600, 300)) + 2 * (np.arange(2600) % 2)[:, None]
    rows, before = gpu.xp.asarray(wide), Traffic.bytes_up + Traffic.bytes_down
    model = SVC(device="cuda").fit(rows, np.arange(2600) % 2)
    model.predict(rows)
    moved = Traffic.bytes_up + Traffic.bytes_down - before
    assert moved - 2 * model.support_vectors_.nbytes < wide.nbytes / 4


def test_a_round_of_a_whole_batch_waits_for_the_device_once(monkeypatch, request):
    open_device("emulated", monkeypatch, request.config)
    monkeypatch.setattr(rounds, "LARGEST_WORKING_SET", 128)
    counts, apply = [], rounds.DeviceRounds.update

    def counted(*arguments):
        counts.append((Traffic.waits, Traffic.launches))
        return apply(*arguments)

    monkeypatch.setattr(rounds.DeviceRounds, "update", counted)
    SVC(device="cuda").fit(np.tile(X, (2, 1)), np.arange(1400) % 3)
    assert np.median(np.diff(counts, axis=0), axis=0).tolist() == [1, 6]


def test_a_large_array_arrives_whole(gpu):
    array = np.random.default_rng(0).normal(size=(70_001, 66))[:, ::2]
    assert_array_equal(gpu.download(gpu.upload(array, float, ThreadPool(3))), array)


@pytest.mark.parametrize("kind", [SVC, dualsvm.NuSVC, dualsvm.SVR, dualsvm.NuSVR, dualsvm.SVDD])
def test_a_well_scaled_problem_is_solved_on_the_device_alone(gpu, n_rows, monkeypatch, kind):
    """Otherwise the host would quietly make up for any fault in the device's rounds."""
    monkeypatch.delattr("dualsvm._backends.cuda.backend.open_batch")
    rows, labels = make_classification(n_rows, 9, random_state=0)
    assert kind(device="cuda").fit(rows, labels).certificate_.status == "optimal"


def test_many_small_pairs_are_solved_on_the_device_in_one_batch(gpu, monkeypatch):
    monkeypatch.delattr("dualsvm._backends.cuda.backend.open_batch")
    opened, real = [], rounds.DeviceRounds.__init__
    monkeypatch.setattr(
        rounds.DeviceRounds, "__init__", lambda *given: opened.append(1) or real(*given)
    )
    labels = np.arange(700) % 12
    ours, theirs = (SVC(device=each).fit(X, labels).certificate_ for each in ("cuda", "cpu"))
    assert (ours.status, len(opened)) == ("optimal", 1)
    assert ours.dual <= theirs.primal and theirs.dual <= ours.primal


def test_the_folds_of_small_pairs_are_one_batch_too(gpu, monkeypatch):
    monkeypatch.delattr("dualsvm._backends.cuda.backend.open_batch")
    sizes, real = [], rounds.DeviceRounds.__init__

    def counted(self, values, state):
        sizes.append(len(state.problems))
        real(self, values, state)

    monkeypatch.setattr(rounds.DeviceRounds, "__init__", counted)
    dualsvm.SVCCV(Cs=[0.5, 1], gammas=[0.1], cv=2, device="cuda").fit(X, np.arange(700) % 4)
    assert sizes == [2 * 2 * 6, 6]  # values of C × folds × pairs, and then the refit


@pytest.mark.parametrize("start", ["cold", "warm"])
@pytest.mark.parametrize("seed", range(3))
def test_the_devices_round_off_is_snapped_to_the_bounds(gpu, n_rows, monkeypatch, seed, start):
    """The classes' weights balance only to within rounding, and every α belongs on its bound."""
    monkeypatch.delattr("dualsvm._backends.cuda.backend.open_batch")
    random, half = np.random.default_rng(seed), n_rows // 2
    rows, signs = random.normal(size=(n_rows, 2)), np.repeat([-1.0, 1.0], half)
    weights = random.choice([0.1, 0.3, 0.7], half)
    weights = np.concatenate([weights, random.permutation(weights)])
    model = SVC(gamma=1.0, warm_start=True, device="cuda")
    if start == "warm":
        model.fit(rows + signs[:, None], signs, weights)
    model.set_params(C=1e-4).fit(rows, signs, weights)
    assert_array_equal(model.alpha_, 1e-4 * weights)
    residuals = signs - np.exp(-cdist(rows, rows, "sqeuclidean")) @ (1e-4 * weights * signs)
    middle = (residuals[:half].max() + residuals[half:].min()) / 2
    assert model.intercept_[0] == pytest.approx(middle, abs=1e-12)


@pytest.mark.skipif(np.finfo(np.longdouble).eps == np.finfo(float).eps, reason="no long double")
def test_a_linear_fit_at_large_c_is_finished_in_extended_precision(gpu):
    rows, labels = blobs(1500, features=6)
    model = SVC(kernel="linear", C=1e4, tol=1e-8, device="cuda")
    assert model.fit(gpu.xp.asarray(rows), labels).certificate_.status == "optimal"


@pytest.mark.parametrize("kernel", ["laplacian", "chi2", "tanimoto", "minmax"])
def test_a_kernel_that_the_device_lacks_is_refused_by_name(kernel):
    model = SVC(kernel=kernel).fit(abs(X[:30]), y[:30]).set_params(device="cuda")
    for call in (lambda: model.predict(abs(X)), lambda: model.fit(abs(X), y)):
        with pytest.raises(ValueError, match=f"{kernel}.*device='cpu'"):
            call()
    with pytest.raises(ValueError, match=f"{kernel}.*device='cpu'"):
        dualsvm.model_selection.cross_val_score(model, abs(X), y)


@pytest.mark.parametrize("model", [SVC(), dualsvm.SVR(quantile=0.8)], ids=repr)
def test_many_labels_and_the_quantiles_of_many_targets(model, monkeypatch, request):
    open_device("emulated", monkeypatch, request.config)
    X, _ = blobs(40)
    Y = np.column_stack([X[:, :2] > 1, np.zeros(len(X))])
    expected = values(model.set_params(device="cpu").fit(X, Y), X)
    model.set_params(device="cuda").fit(X, Y)
    assert model.certificate_.status == "optimal"
    assert_allclose(values(model, X), expected, atol=1e-4)
