"""The steps that take numbers. Each works in the float type that scikit-learn's own code uses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import (
    cluster,
    decomposition,
    discriminant_analysis,
    feature_selection,
    kernel_approximation,
    neighbors,
    preprocessing,
    random_projection,
)
from sklearn.feature_extraction.text import TfidfTransformer

from dualsvm._io.scaling import least_norm, operations_of
from dualsvm._kernels.kernel import Kernel
from dualsvm._onnx.arithmetic import expm1, interpolate, log1p, searchsorted
from dualsvm._onnx.columns import FLOAT64, Block, Unsupported, converted, dense
from dualsvm._onnx.functions import kernel_values, squared_norms
from dualsvm._onnx.graph import Graph

SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
)
SELECTORS = (
    feature_selection.GenericUnivariateSelect,
    feature_selection.RFE,
    feature_selection.RFECV,
    feature_selection.SelectFdr,
    feature_selection.SelectFpr,
    feature_selection.SelectFromModel,
    feature_selection.SelectFwe,
    feature_selection.SelectKBest,
    feature_selection.SelectPercentile,
    feature_selection.SequentialFeatureSelector,
    feature_selection.VarianceThreshold,
)
_KERNELS = ("linear", "poly", "rbf", "sigmoid", "laplacian")
# The functions of a FunctionTransformer that ONNX has, and their operators.
_FUNCTIONS = {np.abs: "Abs", np.log: "Log", np.sqrt: "Sqrt"}


def _in_place(g: Graph, operator: str, X: Block, operand: Any) -> Block:
    """As NumPy's ``X -= operand``: computed in the wider type, and rounded to that of X."""
    operand = np.asarray(operand)
    dtype = np.result_type(X.dtype, operand.dtype)
    result = g(operator, converted(g, X, dtype).name, operand.astype(dtype))
    return converted(g, Block(result, dtype, X.width), X.dtype)


def _times(g: Graph, X: Block, matrix: Any) -> Block:
    matrix = dense(matrix)
    dtype = np.result_type(X.dtype, matrix.dtype)
    product = g("MatMul", converted(g, X, dtype).name, matrix.astype(dtype))
    return Block(product, dtype, matrix.shape[1])


def _centred(g: Graph, X: Block, centre: Any) -> Block:
    return _in_place(g, "Sub", converted(g, X, np.result_type(X.dtype, centre.dtype)), centre)


def _normalized(g: Graph, X: Block, norm: str, least: float) -> Block:
    """Each row over its norm, except where that is below `least`."""
    if norm == "l2":
        norms = g("Sqrt", squared_norms(g, X.name))
    elif norm == "l1":
        norms = g.total(g("Abs", X.name), 1, keep=True)
    else:
        norms = g("ReduceMax", g("Abs", X.name), [1])
    number = X.dtype.type
    divisors = g("Where", g("Less", norms, number(least)), number(1), norms)
    return Block(g("Div", X.name, divisors), X.dtype, X.width)


def _scale(g: Graph, step: Any, X: Block) -> Block:
    for name, operand in operations_of(type(step).__name__, vars(step), X.dtype):
        if name == "Clip":
            X = Block(g("Clip", X.name, operand[0], operand[1]), X.dtype, X.width)
        elif name == "Normalize":
            X = _normalized(g, X, operand, least_norm(X.dtype))
        else:
            X = _in_place(g, name, X, operand)
    return X


def unscale(g: Graph, scaler: Any, X: Block) -> Block:
    """A scaler's `inverse_transform`, which does not clip."""
    inverses = {"Add": "Sub", "Sub": "Add", "Mul": "Div", "Div": "Mul"}
    for name, operand in reversed(operations_of(type(scaler).__name__, vars(scaler), X.dtype)):
        if name != "Clip":
            X = _in_place(g, inverses[name], X, operand)
    return X


def tf_idf(g: Graph, step: Any, counts: Block) -> Block:
    """The weighting of a TfidfTransformer or a TfidfVectorizer."""
    X = counts
    number = X.dtype.type
    if step.sublinear_tf:
        logarithms = g("Add", g("Log", X.name), number(1))
        damped = g("Where", g("Equal", X.name, number(0)), number(0), logarithms)
        X = Block(damped, X.dtype, X.width)
    if step.use_idf:
        X = _in_place(g, "Mul", X, step.idf_)
    if step.norm is not None:
        X = _normalized(g, X, step.norm, float(np.finfo(X.dtype).tiny))
    return X


def _binarize(g: Graph, step: Any, X: Block) -> Block:
    # NumPy rounds a Python number to the type of X before it compares, but not a NumPy number.
    dtype = np.result_type(X.dtype, step.threshold)
    values = g.finite(converted(g, X, dtype).name, "Binarizer")
    is_above = g("Greater", values, dtype.type(step.threshold))
    return Block(g.cast(is_above, X.dtype), X.dtype, X.width)


def _discretize(g: Graph, step: Any, X: Block) -> Block:
    X = converted(g, X, step.dtype or X.dtype)
    values = g.finite(g.cast(X.name), "KBinsDiscretizer")
    bins = searchsorted(g, [edges[1:-1] for edges in step.bin_edges_], values)
    if step.encode == "ordinal":
        return Block(g.cast(bins, X.dtype), X.dtype, X.width)
    source_columns = np.arange(X.width).repeat(step.n_bins_)
    bin_numbers = np.concatenate([np.arange(count, dtype=np.int64) for count in step.n_bins_])
    is_in_bin = g("Equal", g.columns(bins, source_columns), bin_numbers)
    return Block(g.cast(is_in_bin, X.dtype), X.dtype, len(bin_numbers))


def _polynomial(g: Graph, step: Any, X: Block) -> Block:
    """Each product has the same number of factors, where a column of ones fills up."""
    ones_column = X.width
    padded = g("Pad", X.name, [0, 0, 0, 1], X.dtype.type(1))
    powers = step.powers_
    factors = np.full((len(powers), max(1, powers.sum(axis=1).max())), ones_column)
    for own_factors, own_powers in zip(factors, powers, strict=True):
        own_factors[: own_powers.sum()] = np.arange(X.width).repeat(own_powers)
    product = g.columns(padded, factors[:, 0])
    for columns in factors.T[1:]:
        product = g("Mul", product, g.columns(padded, columns))
    return Block(product, X.dtype, len(powers))


def _power(g: Graph, step: Any, X: Block) -> Block:
    def box_cox(logarithms: str, exponents: Any) -> str:
        is_logarithm = np.abs(exponents) < np.spacing(1.0)
        powers = g("Div", expm1(g, g("Mul", logarithms, exponents)), exponents)
        return g("Where", is_logarithm, logarithms, powers)

    values = g.cast(X.name)
    exponents = step.lambdas_.astype(float)
    if step.method == "box-cox":
        message = "PowerTransformer was given a value that is not positive"
        values = g.unless(g("LessOrEqual", values, 0.0), message, values)
        result = box_cox(g("Log", values), exponents)
    else:
        logarithms = log1p(g, g("Abs", values))
        if_negative = g("Neg", box_cox(logarithms, 2 - exponents))
        result = g("Where", g("Less", values, 0.0), if_negative, box_cox(logarithms, exponents))
    X = converted(g, Block(result, FLOAT64, X.width), X.dtype)
    return _scale(g, step._scaler, X) if step.standardize else X


def _quantiles(g: Graph, step: Any, X: Block) -> Block:
    if step.output_distribution != "uniform":
        raise Unsupported("ONNX lacks the function for output_distribution='normal'")
    if step.ignore_implicit_zeros:
        raise Unsupported("ignore_implicit_zeros needs sparse rows, and ONNX's are dense")
    values = g.cast(X.name)
    knots = step.quantiles_.T.astype(float)
    ranks = np.tile(step.references_, (X.width, 1))
    # A value that several quantiles share gets the mean of its highest and its lowest rank.
    highest = interpolate(g, values, knots, ranks)
    lowest = interpolate(g, g("Neg", values), -knots[:, ::-1], ranks[:, ::-1])
    result = g("Mul", g("Add", highest, lowest), 0.5)
    result = g("Where", g("Equal", values, knots[:, -1]), 1.0, result)
    result = g("Where", g("Equal", values, knots[:, 0]), 0.0, result)
    return converted(g, Block(result, FLOAT64, X.width), X.dtype)


def _function(g: Graph, step: Any, X: Block) -> Block:
    if step.kw_args:
        raise Unsupported("it has kw_args")
    if step.func is np.log1p:
        return converted(g, Block(log1p(g, g.cast(X.name)), FLOAT64, X.width), X.dtype)
    for function, operator in _FUNCTIONS.items():
        if step.func is function:
            return Block(g(operator, X.name), X.dtype, X.width)
    raise Unsupported("ONNX holds no Python, so func must be NumPy's abs, log, log1p or sqrt")


def _project(g: Graph, step: Any, X: Block) -> Block:
    return _times(g, X, step.components_.T)


def _principal_components(g: Graph, step: Any, X: Block) -> Block:
    dtype = np.result_type(X.dtype, step.components_.dtype)
    X = _project(g, step, converted(g, _centred(g, X, step.mean_), dtype))
    if not step.whiten:
        return X
    spreads = np.sqrt(step.explained_variance_)
    return _in_place(g, "Div", X, np.maximum(spreads, np.finfo(spreads.dtype).eps))


def _discriminants(g: Graph, step: Any, X: Block) -> Block:
    if step.solver == "svd":
        X = _centred(g, X, step.xbar_)
    return _times(g, X, step.scalings_[:, : len(step.explained_variance_ratio_)])


def _distances_to_centres(g: Graph, step: Any, X: Block) -> Block:
    centres = g.constant(step.cluster_centers_.astype(float))

    def distances(row: str) -> str:
        differences = g("Sub", centres, row)
        return g("Sqrt", g.total(g("Mul", differences, differences), 1))

    result = Block(g.by_row(g.cast(X.name), distances), FLOAT64, len(step.cluster_centers_))
    return converted(g, result, X.dtype)


def _random_fourier_features(g: Graph, step: Any, X: Block) -> Block:
    angles = _in_place(g, "Add", _times(g, X, step.random_weights_), step.random_offset_)
    # ONNX Runtime has Sin in float64, but not every version has Cos.
    cosines = g("Sin", g("Add", g.cast(angles.name), np.pi / 2))
    features = g("Mul", cosines, np.sqrt(2 / angles.width))
    return converted(g, Block(features, FLOAT64, angles.width), angles.dtype)


def _kernel_matrix(g: Graph, step: Any, X: Block, rows: Any) -> Block:
    """`pairwise_kernels` of X and `rows`, with the defaults that it has."""
    if step.kernel not in _KERNELS or step.kernel_params:
        raise Unsupported(f"its kernel must be one of {', '.join(_KERNELS)}, without kernel_params")
    rows = dense(rows).astype(float)
    if step.kernel == "linear":
        return _times(g, X, rows.T)
    degree = 3 if step.degree is None else step.degree
    if degree != int(degree):
        raise Unsupported("its degree must be a whole number")
    kernel = Kernel(
        step.kernel,
        gamma=1 / X.width if step.gamma is None else float(step.gamma),
        degree=int(degree),
        coef0=1.0 if step.coef0 is None else float(step.coef0),
    )
    return Block(kernel_values(g, kernel, rows, g.cast(X.name)), FLOAT64, len(rows))


def _nystroem(g: Graph, step: Any, X: Block) -> Block:
    return _times(g, _kernel_matrix(g, step, X, step.components_), step.normalization_.T)


def _centre_kernel(g: Graph, step: Any, K: Block) -> Block:
    row_means = g("ReduceMean", K.name, [1])
    K = Block(g("Sub", K.name, row_means), K.dtype, K.width)
    return _in_place(g, "Sub", K, step.K_fit_rows_ - step.K_fit_all_)


def _kernel_components(g: Graph, step: Any, X: Block) -> Block:
    K = _centre_kernel(g, step._centerer, _kernel_matrix(g, step, X, step.X_fit_))
    spreads = np.sqrt(step.eigenvalues_)
    return _times(g, K, step.eigenvectors_ / np.where(spreads > 0, spreads, np.inf))


NUMBER_STEPS: dict[type, Callable[[Graph, Any, Block], Block]] = {
    **dict.fromkeys(SCALERS, _scale),
    preprocessing.Normalizer: _scale,
    preprocessing.Binarizer: _binarize,
    preprocessing.FunctionTransformer: _function,
    preprocessing.KBinsDiscretizer: _discretize,
    preprocessing.KernelCenterer: _centre_kernel,
    preprocessing.PolynomialFeatures: _polynomial,
    preprocessing.PowerTransformer: _power,
    preprocessing.QuantileTransformer: _quantiles,
    decomposition.PCA: _principal_components,
    decomposition.IncrementalPCA: _principal_components,
    decomposition.KernelPCA: _kernel_components,
    decomposition.TruncatedSVD: _project,
    random_projection.GaussianRandomProjection: _project,
    random_projection.SparseRandomProjection: _project,
    neighbors.NeighborhoodComponentsAnalysis: _project,
    discriminant_analysis.LinearDiscriminantAnalysis: _discriminants,
    cluster.KMeans: _distances_to_centres,
    cluster.MiniBatchKMeans: _distances_to_centres,
    kernel_approximation.Nystroem: _nystroem,
    kernel_approximation.RBFSampler: _random_fourier_features,
    TfidfTransformer: tf_idf,
}
