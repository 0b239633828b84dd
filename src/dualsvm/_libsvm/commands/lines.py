"""The lines that LIBSVM's programs print. Scripts parse them, so their wording is fixed."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dualsvm._libsvm.class_pairs import class_blocks, libsvm_sign
from dualsvm._libsvm.model_file import CLASSIFIERS, REGRESSORS
from dualsvm._problems.model import Model
from dualsvm._runtime.types import Floats, Ints


class _Problem(NamedTuple):
    """One binary problem, by class. A regression or a one-class SVM has a single class."""

    coefficients: list[Floats]
    bounds: list[float]
    rows: int


def training_lines(svm_type: str, model: Model, class_sizes: Ints) -> Iterator[str]:
    assert model.certificate and model.n_iter is not None and model.squared_norm is not None
    rho = -libsvm_sign(model.n_support) * model.intercept + 0.0
    for pair, problem in enumerate(_problems(model, class_sizes)):
        part = model.certificate.parts[pair]
        # This stands where LIBSVM prints its row of dots.
        if part.convex is False:
            yield f"certificate: {part.status}, no duality gap since the kernel is indefinite"
        else:
            yield f"certificate: {part.status}, relative duality gap {part.relative_gap:.1e}"
        yield f"optimization finished, #iter = {model.n_iter[pair]}"
        sizes = [np.abs(side[side != 0]) for side in problem.coefficients]
        total = sum(side.sum() for side in sizes)
        if svm_type in ("c_svc", "epsilon_svr") and len(set(problem.bounds)) == 1:
            yield f"nu = {total / (problem.bounds[0] * problem.rows):f}"
        elif svm_type == "nu_svc":
            yield f"C = {problem.bounds[0]:f}"
        elif svm_type == "nu_svr":
            yield f"epsilon = {model.epsilon:f}"
        objective = model.squared_norm[pair] / 2 + _linear_term(svm_type, model, total)
        yield f"obj = {objective:f}, rho = {rho[pair]:f}"
        at_bound = sum(
            np.count_nonzero(side >= bound * (1 - 1e-12))
            for side, bound in zip(sizes, problem.bounds, strict=True)
        )
        yield f"nSV = {sum(map(len, sizes))}, nBSV = {at_bound}"
    if svm_type in CLASSIFIERS:
        yield f"Total nSV = {len(model.support)}"
    if model.laplace_scale is not None:
        yield from laplace_lines(f" {model.laplace_scale:g}")


def _problems(model: Model, class_sizes: Ints) -> Iterator[_Problem]:
    assert model.cost is not None
    if model.classes is None:
        yield _Problem([model.dual_coef[0]], [model.cost[0]], model.shape_fit[0])
        return
    blocks = class_blocks(model)
    weights = np.ones(len(blocks)) if model.class_weight is None else model.class_weight
    for cost, (i, j) in zip(model.cost, combinations(range(len(blocks)), 2), strict=True):
        coefficients = [model.dual_coef[j - 1, blocks[i]], model.dual_coef[i, blocks[j]]]
        bounds = [cost * weights[i], cost * weights[j]]
        yield _Problem(coefficients, bounds, class_sizes[i] + class_sizes[j])


def _linear_term(svm_type: str, model: Model, total: float) -> float:
    """Of the dual that LIBSVM minimises. `total` is the sum of the multipliers."""
    if svm_type in REGRESSORS:
        assert model.epsilon is not None and model.targets is not None
        tube = model.epsilon * total if svm_type == "epsilon_svr" else 0.0
        return tube - float(model.dual_coef[0] @ model.targets)
    return -total if svm_type == "c_svc" else 0.0


def laplace_lines(sigma: str) -> Iterator[str]:
    yield "Prob. model for test data: target value = predicted value + z,"
    yield f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={sigma}"


def validation_lines(svm_type: str, predicted: Floats, truth: Floats) -> Iterator[str]:
    if svm_type in REGRESSORS:
        yield from (f"Cross Validation {line}" for line in _regression_lines(predicted, truth))
    else:
        yield f"Cross Validation Accuracy = {100 * np.mean(predicted == truth):g}%"


def score_lines(svm_type: str, predicted: Floats, truth: Floats) -> Iterator[str]:
    if svm_type in REGRESSORS:
        yield from (f"{line} (regression)" for line in _regression_lines(predicted, truth))
    else:
        right, rows = np.count_nonzero(predicted == truth), len(truth)
        yield f"Accuracy = {right / rows * 100:g}% ({right}/{rows}) (classification)"


def _regression_lines(predicted: Floats, truth: Floats) -> list[str]:
    with np.errstate(all="ignore"):  # a constant column has no correlation, and prints nan
        u, v = predicted - predicted.mean(), truth - truth.mean()
        return [
            f"Mean squared error = {np.mean((predicted - truth) ** 2):g}",
            f"Squared correlation coefficient = {(u @ v) ** 2 / ((u @ u) * (v @ v)):g}",
        ]
