"""From options to an unfitted estimator."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import dualsvm
from dualsvm._kernels.kernel import Kernel, family_of
from dualsvm._runtime.wording import quote, quoted
from dualsvm._tables.columns.examples import Examples
from dualsvm._tables.columns.target import Labels, place_labels
from dualsvm._tables.commands.options import MachineOptions, ModelOptions
from dualsvm._tables.features.scaling import Scaling
from dualsvm._tables.learning.anomalies import NU


def positive_number(text: str | float, option: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not value > 0:
        raise ValueError(f"{option} takes a number above 0, not {text!r}")
    return value


def machine_settings(machine: MachineOptions, has_kernel: bool = True) -> dict[str, Any]:
    if machine.jobs == 0:
        raise ValueError("--jobs takes a number of threads, or -1 for every core, and not 0")
    if not has_kernel:
        if machine.device != "cpu":
            raise ValueError(
                "A linear model runs on the CPU. Leave out --device, or fit with a --kernel"
            )
        return {"n_jobs": machine.jobs}
    settings: dict[str, Any] = {"device": machine.device, "n_jobs": machine.jobs}
    if machine.cache_size is not None:
        settings["cache_size"] = positive_number(machine.cache_size, "--cache-size")
    return settings


def choose_kernel(examples: Examples, model: ModelOptions, needs_one: bool) -> str | None:
    """None is LinearSVC or LinearSVR. `needs_one` if an option that they lack was given."""
    is_linear = examples.has_text and examples.task != "anomaly" and not needs_one
    return model.kernel or (None if is_linear else "rbf")


def choose_scaling(examples: Examples, kernel: str | None, scales: bool) -> Scaling:
    centres = kernel is None or not family_of(kernel).needs_nonnegative
    if examples.task == "anomaly":
        return Scaling(scales, centres, "none")
    return Scaling(scales, centres, "open" if kernel in (None, "linear") else "bounded")


def build_estimator(
    examples: Examples,
    kernel: str | None,
    model: ModelOptions,
    machine: MachineOptions,
    nu: float | None = None,
) -> Any:
    """The estimator that suits the task, with every setting but C and gamma."""
    settings = machine_settings(machine, kernel is not None)
    settings |= {"tol": positive_number(model.tol, "--tol"), "max_iter": model.max_iter or -1}
    if kernel is not None:
        settings |= {"kernel": kernel, "degree": model.degree, "coef0": model.coef0}
    if model.max_time is not None:
        settings["max_time"] = positive_number(model.max_time, "--max-time")
    if examples.task != "regression":
        _refuse(examples, "--epsilon", model.epsilon is not None)
    if examples.task == "classification":
        settings["class_weight"] = _class_weights(model.class_weight or [], np.unique(examples.y))
        if nu is not None:
            return dualsvm.NuSVC(nu=nu, **settings)
        return (dualsvm.SVC if kernel else dualsvm.LinearSVC)(**settings)
    _refuse(examples, "--class-weight", bool(model.class_weight))
    _refuse(examples, "--probability", model.probability)
    if examples.task == "anomaly":
        if not Kernel(str(kernel)).is_normalised:
            raise ValueError(
                f"Under the {kernel} kernel a distant row need not score low, so it cannot find "
                "anomalies. Use --kernel rbf, laplacian, chi2 or tanimoto"
            )
        return dualsvm.OneClassSVM(nu=NU if nu is None else nu, **settings)
    if nu is None:
        settings["epsilon"] = 0.1 if model.epsilon is None else model.epsilon
        return (dualsvm.SVR if kernel else dualsvm.LinearSVR)(**settings)
    if model.epsilon is not None:
        raise ValueError("--nu takes the place of --epsilon. Give only one of them")
    return dualsvm.NuSVR(nu=nu, **settings)


def _refuse(examples: Examples, option: str, is_given: bool) -> None:
    if is_given and examples.task == "anomaly":
        raise ValueError(f"{option} does not apply to anomalies. Leave it out")
    if is_given:
        raise ValueError(
            f"{option} does not apply to {examples.task}. Leave it out, or use --task if "
            f"{quote(examples.target)} was mistaken"
        )


def _class_weights(texts: Sequence[str], classes: Labels) -> str | dict[Any, float] | None:
    if [text.strip().lower() for text in texts] == ["balanced"]:
        return "balanced"
    weights = {}
    for text in texts:
        # A label may itself hold a comma or an equals sign, so try the whole text first.
        is_single = place_labels([text.rpartition("=")[0]], classes)[0] >= 0
        for pair in [text] if is_single else text.split(","):
            label, _, weight = pair.rpartition("=")
            (place,) = place_labels([label], classes)
            if place < 0:
                raise ValueError(
                    f"--class-weight takes 'balanced' or CLASS=WEIGHT, not {pair!r}. The classes "
                    f"are {quoted(classes)}"
                )
            weights[classes.tolist()[place]] = positive_number(weight, "--class-weight")
    return weights or None
