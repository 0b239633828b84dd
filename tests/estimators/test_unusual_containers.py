"""Rows and labels that come in other libraries' containers."""

from types import SimpleNamespace

import numpy as np
import pytest
from oracles import blobs

from dualsvm import SVC

X, Y = blobs(60)


@pytest.mark.parametrize("base", [list, tuple])
def test_a_kernel_function_gets_the_callers_objects(base):
    class Row(base):
        def times(self, other):
            return float(np.dot(self, other))

    rows = [Row(each) for each in X.tolist()]
    model = SVC(kernel=lambda A, B: np.array([[a.times(b) for b in B] for a in A])).fit(rows, Y)
    assert (model.predict(rows) == SVC(kernel="linear").fit(X, Y).predict(X)).all()


def test_an_array_that_can_copy_itself_from_a_gpu_needs_no_cupy():
    class Tensor(SimpleNamespace):
        def __dlpack_device__(self):
            return 2, 0

        def __array__(self, dtype=None, copy=None):
            return self.values

    model = SVC().fit(Tensor(values=X), Tensor(values=Y))
    assert (model.decision_function(Tensor(values=X)) == SVC().fit(X, Y).decision_function(X)).all()


def test_labels_that_dlpack_cannot_describe():
    class Strings(list):
        def __dlpack_device__(self):
            raise TypeError("DataType is not compatible with DLPack spec")  # as pyarrow 16 does

    assert SVC().fit(X, Strings("ab"[code] for code in Y)).classes_.tolist() == ["a", "b"]
