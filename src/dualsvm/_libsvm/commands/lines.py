"""The lines that LIBSVM's programs print. Scripts parse them, so their wording is fixed."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dualsvm._libsvm.class_pairs import class_blocks, libsvm_sign
from dualsvm._libsvm.model_file import CLASSIFIERS, REGRESSORS
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats, Ints


class _BinaryProblem(NamedTuple):
    """One pair of classes. A regression or a one-class SVM counts as having a single class."""

    coefficients: list[Floats]  # for each class, those of its support vectors
    bounds: list[float]  # for each class, the upper bound on its multipliers
    n_rows: int


def training_lines(svm_type: str, model: Model, class_sizes: Ints) -> Iterator[str]:
    """What svm-train prints: a few lines for each pair of classes, and then the totals."""
    assert model.certificate and model.n_iter is not None and model.squared_norm is not None
    rho = -libsvm_sign(model.n_support) * model.intercept + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    for pair, problem in enumerate(_binary_problems(model, class_sizes)):
        part = model.certificate.parts[pair]
        # The certificate stands where LIBSVM prints its row of dots.
        if part.convex is False:
            yield f"certificate: {part.status}, no duality gap since the kernel is indefinite"
        else:
            yield f"certificate: {part.status}, relative duality gap {part.relative_gap:.1e}"
        yield f"optimization finished, #iter = {model.n_iter[pair]}"

        alphas = [np.abs(of_class[of_class != 0]) for of_class in problem.coefficients]
        alpha_sum = sum(alpha.sum() for alpha in alphas)
        if svm_type in ("c_svc", "epsilon_svr") and len(set(problem.bounds)) == 1:
            yield f"nu = {alpha_sum / (problem.bounds[0] * problem.n_rows):f}"
        elif svm_type == "nu_svc":
            yield f"C = {problem.bounds[0]:f}"
        elif svm_type == "nu_svr":
            yield f"epsilon = {model.epsilon:f}"
        objective = model.squared_norm[pair] / 2 + _linear_term(svm_type, model, alpha_sum)
        yield f"obj = {objective:f}, rho = {rho[pair]:f}"

        n_vectors = sum(len(alpha) for alpha in alphas)
        n_bounded = sum(
            np.count_nonzero(alpha >= bound * (1 - 1e-12))
            for alpha, bound in zip(alphas, problem.bounds, strict=True)
        )
        yield f"nSV = {n_vectors}, nBSV = {n_bounded}"
    if svm_type in CLASSIFIERS:
        yield f"Total nSV = {len(model.support)}"
    if model.laplace_scale is not None:
        # svm-train has a space before the number, and svm-predict has none.
        yield from laplace_lines(f" {model.laplace_scale:g}")


def _binary_problems(model: Model, class_sizes: Ints) -> Iterator[_BinaryProblem]:
    assert model.cost is not None
    if model.classes is None:
        yield _BinaryProblem([model.dual_coef[0]], [model.cost[0]], model.shape_fit[0])
        return
    blocks = class_blocks(model)
    weights = np.ones(len(blocks)) if model.class_weight is None else model.class_weight
    for cost, (i, j) in zip(model.cost, combinations(range(len(blocks)), 2), strict=True):
        coefficients = [model.dual_coef[j - 1, blocks[i]], model.dual_coef[i, blocks[j]]]
        bounds = [cost * weights[i], cost * weights[j]]
        yield _BinaryProblem(coefficients, bounds, class_sizes[i] + class_sizes[j])


def _linear_term(svm_type: str, model: Model, alpha_sum: float) -> float:
    """The linear term of the dual objective that LIBSVM minimises."""
    if svm_type in REGRESSORS:
        assert model.epsilon is not None and model.targets is not None
        tube = model.epsilon * alpha_sum if svm_type == "epsilon_svr" else 0.0
        return tube - float(model.dual_coef[0] @ model.targets)
    return -alpha_sum if svm_type == "c_svc" else 0.0


def laplace_lines(sigma: str) -> Iterator[str]:
    yield "Prob. model for test data: target value = predicted value + z,"
    yield f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={sigma}"


def validation_lines(svm_type: str, predicted: Floats, truth: Floats) -> Iterator[str]:
    """The score that svm-train prints under -v."""
    if svm_type in REGRESSORS:
        for line in _regression_lines(predicted, truth):
            yield f"Cross Validation {line}"
    else:
        yield f"Cross Validation Accuracy = {100 * np.mean(predicted == truth):g}%"


def score_lines(svm_type: str, predicted: Floats, truth: Floats) -> Iterator[str]:
    """The score that svm-predict prints."""
    if svm_type in REGRESSORS:
        for line in _regression_lines(predicted, truth):
            yield f"{line} (regression)"
    else:
        n_right = np.count_nonzero(predicted == truth)
        n_rows = len(truth)
        yield f"Accuracy = {n_right / n_rows * 100:g}% ({n_right}/{n_rows}) (classification)"


def _regression_lines(predicted: Floats, truth: Floats) -> list[str]:
    with np.errstate(all="ignore"):  # Constant values have no correlation, which prints as nan.
        u = predicted - predicted.mean()
        v = truth - truth.mean()
        return [
            f"Mean squared error = {np.mean((predicted - truth) ** 2):g}",
            f"Squared correlation coefficient = {(u @ v) ** 2 / ((u @ u) * (v @ v)):g}",
        ]
