"""Files that are cut short or changed, or that ask for much memory."""

import tracemalloc
import zipfile

import numpy as np
import pytest
from oracles import blobs
from scipy import sparse

import dualsvm
from dualsvm import SVC, SVCCV
from dualsvm._io import limits

X, Y = blobs(60)


def test_a_libsvm_model_cut_anywhere_is_refused(tmp_path):
    dualsvm.save_libsvm_model(SVC().fit(X[:6], [0, 1] * 3), path := tmp_path / "model")
    whole = path.read_text()
    for end in range(len(whole)):
        path.write_text(whole[:end])
        with pytest.raises(ValueError):
            dualsvm.load_libsvm_model(path)
    path.write_text(whole + "  ")
    assert dualsvm.load_libsvm_model(path).n_features_in_ == 4


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("index", [2**20, 2**28])
def test_a_large_index_costs_no_memory(tmp_path, kernel, container, index):
    text = "svm_type epsilon_svr\nkernel_type {}\ngamma 1\nnr_class 2\ntotal_sv 2\nrho 0\nSV\n"
    text = text.format(kernel) + "1 1:1 {}:1\n-1 2:1\n"
    (far := tmp_path / "far").write_text(text.format(index))
    (near := tmp_path / "near").write_text(text.format(5))
    expected = dualsvm.load_libsvm_model(near).predict(container(X))
    dualsvm.load_libsvm_model(far).predict(container(X))  # whatever has to be compiled
    tracemalloc.start()
    found = dualsvm.load_libsvm_model(far).predict(container(X))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx(expected, abs=1e-12)
    assert peak < 2**25


@pytest.mark.parametrize("value", ["{}", "[]", "1.5", '"ab"'])
def test_a_small_file_cannot_swell_in_the_parser(tmp_path, value):
    with zipfile.ZipFile(path := tmp_path / "m.dsvm", "w", zipfile.ZIP_DEFLATED) as file:
        values = f"{value}," * 2_000_000
        file.writestr("model.json", f'{{"format":"dualsvm","version":1,"x":[{values}0]}}')
    with pytest.raises(ValueError, match=r"values in its model\.json, above the limit"):
        dualsvm.load(path)


def test_a_model_of_many_values_is_saved_so_that_it_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 10)
    weights = dict.fromkeys(range(2), 1)
    model = SVCCV(Cs=[1], gammas=[1], cv=[([0, 1, 2, 3] * 5000, [4, 5])], class_weight=weights)
    cv = model.cv
    model.set_params(cv=2).fit(X, Y).set_params(cv=cv)
    dualsvm.save(model, tmp_path / "m.dsvm")
    assert dualsvm.load(tmp_path / "m.dsvm").cv == cv


def test_a_changed_byte_of_a_checkpoint_is_refused_or_harmless(tmp_path):
    model = SVC(checkpoint=(path := tmp_path / "checkpoint")).fit(X, Y)
    sound, expected, refused = path.read_bytes(), model.certificate_.dual, 0
    directory = sound.index(b"PK\x01\x02")
    changes = [(directory + 10, method) for method in (2, 8, 12, 14)]
    changes += [(at, sound[at] ^ 1 << at % 8) for at in range(0, len(sound), 7)]
    for at, byte in changes:
        path.write_bytes(sound[:at] + bytes([byte]) + sound[at + 1 :])
        try:
            assert model.fit(X, Y).certificate_.dual == pytest.approx(expected)
        except ValueError as error:
            refused += 1
            assert "Delete the file" in str(error)
    assert refused > len(changes) / 2
