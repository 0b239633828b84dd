"""Each fast way to a kernel value against its definition."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import chi2_kernel, rbf_kernel

from dualsvm import SVC
from dualsvm._kernels.choice import formula_matrix
from dualsvm._kernels.few_rows import FewRows
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.given import CalledMatrix, GivenMatrix
from dualsvm._kernels.kernel import EXPONENTIAL, Kernel
from dualsvm._kernels.matrix import Products
from dualsvm._kernels.products import InvertedMatrix
from dualsvm._kernels.rows import as_rows
from dualsvm._kernels.wide import wide_gram
from dualsvm._runtime.buffers import padded, stride
from dualsvm._runtime.threads import ThreadPool

KERNELS = [
    Kernel("linear"),
    Kernel("poly", 0.3, 3, 1.5),
    Kernel("poly", 0.3, 0, -1.0),
    Kernel("rbf", 0.2),
    Kernel("rbf", 30.0),
    Kernel("sigmoid", 0.4, coef0=-0.7),
    Kernel("tanimoto"),
]
OTHER_INNER_SUMS = [Kernel("laplacian", 0.2), Kernel("laplacian", 90.0), Kernel("chi2", 0.3)]
KINDS = [
    (True, formula_matrix),
    (False, formula_matrix),
    (False, InvertedMatrix),
]


def by_definition(kernel, A, B):
    if kernel.name == "rbf":
        return np.exp(-kernel.gamma * ((A[:, None] - B[None]) ** 2).sum(axis=2))
    if kernel.name == "laplacian":
        return np.exp(-kernel.gamma * np.abs(A[:, None] - B[None]).sum(axis=2))
    if kernel.name == "chi2":
        return chi2_kernel(A, B, gamma=kernel.gamma)
    if kernel.name == "tanimoto":
        union = (A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - A @ B.T
        return np.divide(A @ B.T, union, out=np.ones(union.shape), where=union > 0)
    if kernel.name == "linear":
        return A @ B.T
    argument = kernel.gamma * A @ B.T + kernel.coef0
    return np.tanh(argument) if kernel.name == "sigmoid" else argument**kernel.degree


def matrix_of(kernel, A, B, dense, kind=formula_matrix):
    left, right = as_rows(A, ThreadPool(), dense), as_rows(B, ThreadPool(), dense)
    return kind(kernel, left, right)


def filled(matrix, rows, columns, precision=np.float64):
    out = np.full((len(columns), stride(len(rows))), np.nan, precision)
    matrix.fill(rows, columns, out, np.arange(len(columns))[::-1].copy(), ThreadPool(2))
    return out[::-1, : len(rows)].T


@st.composite
def cases(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    width, density = draw(st.integers(1, 40)), draw(st.sampled_from([0.1, 1.0]))
    A, B = (
        random.normal(size=(count, width)) * (random.random((count, width)) < density)
        for count in (draw(st.integers(1, 150)), draw(st.integers(1, 80)))
    )
    rows, columns = random.integers(len(A), size=len(A)), random.permutation(len(B))
    kernel = draw(st.sampled_from(KERNELS + OTHER_INNER_SUMS))
    A, B = (np.abs(A), np.abs(B)) if kernel.family.needs_nonnegative else (A, B)
    return kernel, A, B, rows, columns, random.normal(size=len(B))


@pytest.mark.parametrize(("dense", "kind"), KINDS)
@settings(max_examples=60)
@given(case=cases())
def test_values_and_sums_match_the_definition(dense, kind, case):
    kernel, A, B, rows, columns, weights = case
    kind = formula_matrix if kernel in OTHER_INNER_SUMS else kind  # an index makes only products
    matrix, K = matrix_of(kernel, A, B, dense, kind), by_definition(kernel, A[rows], B[columns])
    size = max(1, np.abs(K).max())
    np.testing.assert_allclose(filled(matrix, rows, columns), K, rtol=0, atol=1e-12 * size)
    np.testing.assert_allclose(
        filled(matrix, rows, columns, np.float32), K, rtol=0, atol=2e-4 * size
    )
    sums = matrix.matvec(rows, columns, weights, np.float64, ThreadPool(2))
    np.testing.assert_allclose(sums, K @ weights, rtol=0, atol=1e-11 * size)
    several = sp.csr_array(np.outer(weights, [1, 0, -2]) * (weights[:, None] > -0.5))
    sums = matrix.matmat(rows, columns, several, ThreadPool())
    np.testing.assert_allclose(sums.T, K @ several, rtol=0, atol=1e-11 * size)
    np.testing.assert_allclose(matrix.diagonal(), by_definition(kernel, A, A).diagonal(), 1e-12)


@pytest.mark.parametrize(("dense", "kind"), KINDS)
@pytest.mark.parametrize(("count", "width"), [(1, 3), (37, 70), (331, 1100), (1219, 5)])
def test_symmetric_sweeps_match_the_definition(dense, kind, count, width, monkeypatch):
    monkeypatch.setattr("dualsvm._kernels.formula._MOST_COLUMNS", 320)
    monkeypatch.setattr("dualsvm._kernels.costs.SMALLEST_TASK", 1)
    random = np.random.default_rng(count)
    X = random.normal(size=(count, width)) * (random.random((count, width)) < 0.5)
    rows, weights, gamma = random.permutation(count), random.normal(size=count), 1 / width
    matrix, K = matrix_of(Kernel("rbf", gamma), X, X, dense, kind), rbf_kernel(X[rows], gamma=gamma)
    sums = [matrix.gram_matvec(rows, weights, ThreadPool(size)) for size in (1, 3)]
    np.testing.assert_allclose(sums[0], K @ weights, rtol=0, atol=1e-11)
    assert (sums[0] == sums[1]).all()
    for precision, error in (np.float64, 1e-13), (np.float32, 1e-5):
        out = np.full((count, stride(count)), np.nan, precision)
        matrix.fill_gram(rows, out, ThreadPool(2))
        np.testing.assert_allclose(out[:, :count], K, rtol=0, atol=error)
    rounded = matrix.matvec(rows, rows, weights, np.float32, ThreadPool())
    assert (np.abs(rounded - K @ weights) <= matrix.float32_error(rows, rows, weights)).all()
    left, first = count // 3 + 1, padded(count // 3 + 1)
    out = np.full((first + count, stride(first + count)), np.nan)
    matrix.fill_mirrored(rows[:left], rows, out, first, ThreadPool(2))
    for block in out[:left, first : first + count], out[first:, :left].T:
        np.testing.assert_allclose(block, K[:left], rtol=0, atol=1e-13)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("count", "shift"), [(1, 0), (70, 0), (70, 50), (900, 50), (1100, 0)])
def test_the_whole_matrix_from_blas_matches_the_definition(kernel, count, shift):
    X = np.random.default_rng(count).normal(size=(count, 13)) + shift
    X = np.abs(X) if kernel.family.needs_nonnegative else X
    X[-1] = X[0]
    matrix = matrix_of(kernel, X, X, True, FormulaMatrix)
    K = by_definition(kernel, X, X)
    alone, shared = (wide_gram(matrix, ThreadPool(size))[:, :count] for size in (1, 3))
    np.testing.assert_allclose(alone, K, rtol=0, atol=1e-12 * np.abs(K).max())
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("dense", [True, False])
def test_products_on_the_same_rows_share_a_sweep_and_get_their_own_sums(dense):
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 5))
    K = rbf_kernel(X, gamma=0.2)
    first_rows = [0, 0, 0, 10, 0, 0]
    n_columns = [30, 0, 30, 30, 30, 5]
    spans = np.array([[first_rows[p], 80, 30 * p, n_columns[p], 80 * p] for p in range(6)])
    columns = np.concatenate([random.permutation(90)[:30] for _ in spans])
    products = Products(np.arange(90), columns, random.normal(size=180), spans, np.ones(480))
    matrix_of(Kernel("rbf", 0.2), X, X, dense).add_products(products, np.float64, ThreadPool(2))
    for rows, own_columns, weights, out in products.each():
        np.testing.assert_allclose(out, 1 + K[np.ix_(rows, own_columns)] @ weights, atol=1e-13)


def test_tanimoto_against_nothing_but_zeros():
    matrix = matrix_of(Kernel("tanimoto"), np.array([[3.0], [0.0]]), np.zeros((1, 1)), True)
    np.testing.assert_allclose(filled(matrix, np.arange(2), np.arange(1)), [[0], [1]], atol=1e-300)


@pytest.mark.parametrize("dense", [True, False])
@settings(max_examples=100)
@given(case=cases(), shift=st.sampled_from([0, 3, 1e3]))
def test_the_float32_error_bound_holds(dense, case, shift):
    kernel, A, B, rows, columns, weights = case
    A, B = A + shift * (A != 0), B + shift * (B != 0)
    matrix = matrix_of(kernel, A, B, dense, FormulaMatrix)
    error = matrix.matvec(rows, columns, weights, np.float32, ThreadPool())
    error -= by_definition(kernel, A[rows], B[columns]) @ weights
    assert (np.abs(error) <= matrix.float32_error(rows, columns, weights)).all()
    if kernel.family.outer_function == EXPONENTIAL:
        sums, bounds = matrix.rounded_matvec(rows, columns, weights, ThreadPool())
        assert (np.abs(sums - by_definition(kernel, A[rows], B[columns]) @ weights) <= bounds).all()


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("distance", [1e3, 1e9, 1e25])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "chi2"])
def test_distances_keep_their_digits_in_clusters_far_apart(dense, distance, name):
    X = np.abs(np.random.default_rng(0).normal(size=(90, 3)))
    X[::2, 0] += distance
    kernel, rows = Kernel(name, 0.5), np.arange(90)
    matrix, K = matrix_of(kernel, X, X, dense), by_definition(kernel, X, X)
    np.testing.assert_allclose(filled(matrix, rows, rows), K, rtol=0, atol=1e-13)
    np.testing.assert_allclose(filled(matrix, rows, rows, np.float32), K, rtol=0, atol=1e-4)


def test_the_exponential_is_good_to_a_few_roundings():
    X, kernel = np.linspace(0, 15, 4001)[:, None], Kernel("rbf", np.log(2) / 2)  # 2^(−x²/2)
    values = filled(matrix_of(kernel, X, np.zeros((1, 1)), True), np.arange(len(X)), np.arange(1))
    np.testing.assert_allclose(values, np.exp2(-(X**2) / 2), rtol=1e-15)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_few_rows_match_the_definition(kernel, dense):
    X = np.random.default_rng(1).normal(size=(50, 5)).clip(0) / 2
    few_rows = FewRows(matrix_of(kernel, X, X, dense, FormulaMatrix))
    values = few_rows.values(sp.csr_array(X[:3]), ThreadPool())
    np.testing.assert_allclose(values, by_definition(kernel, X[:3], X), rtol=0, atol=1e-13)


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_a_few_rows_keep_their_digits_or_decline(name, monkeypatch):
    monkeypatch.setattr("dualsvm._runtime.chunks.CHUNK_ENTRIES", 2)
    X = np.array([[0.0], [1e9], [1e9 + 1]])
    dense, compressed = (FewRows(matrix_of(Kernel(name), X, X, form)) for form in (True, False))
    np.testing.assert_allclose(dense.values(X[1:2], ThreadPool(2)), [[0, 1, np.exp(-1)]])
    assert compressed.values(X[1:2], ThreadPool()) is None


@pytest.mark.parametrize("rows", [np.arange(5, 60), np.arange(60)[::-2].copy()])
def test_stored_and_called_matrices_give_their_values(rows):
    X, columns = np.random.default_rng(2).normal(size=(60, 3)), np.array([7, 3, 59])
    K, weights = X @ X.T, np.array([1.0, -2.0, 0.5])
    for matrix in GivenMatrix(K, ThreadPool()), CalledMatrix(lambda A, B: A @ B.T, X, X):
        np.testing.assert_allclose(filled(matrix, rows, columns), K[rows][:, columns])
        sums = matrix.matvec(rows, columns, weights, np.float64, ThreadPool())
        np.testing.assert_allclose(sums, K[rows][:, columns] @ weights)


@pytest.mark.parametrize("density", [0.05, 0.9])
def test_both_forms_of_the_data_become_the_same_rows(density):
    X = sp.random_array((70, 30), density=density, format="csr", rng=0)
    for ours, theirs in zip(
        as_rows(X, ThreadPool()), as_rows(X.toarray(), ThreadPool(2)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    assert as_rows(X, ThreadPool()).is_dense == (density > 0.5)


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table])
def test_a_kernel_function_takes_any_table(kind):
    X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    table = kind({"a": X[:, 0], "b": X[:, 1]})
    model = SVC(kernel=lambda A, B: np.asarray(A) @ np.asarray(B).T).fit(table, y)
    expected = SVC(kernel="linear").fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(table), expected, atol=1e-9)
