"""From options to an unfitted estimator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import dualsvm
from dualsvm._kernels.kernel import Kernel, family_of
from dualsvm._runtime.wording import quote, quoted
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.columns.target import Labels, label_indices
from dualsvm._tables.commands.options import MachineOptions, ModelOptions
from dualsvm._tables.features.scaling import Scaling
from dualsvm._tables.learning.anomalies import NU
from dualsvm._tables.learning.class_weights import weights_for_metric
from dualsvm._tables.learning.training import Recipe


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


@dataclass(frozen=True)
class ModelSettings:
    """What the options say about the model. `nu`, `cost` and `gamma` are None unless given."""

    model: ModelOptions
    machine: MachineOptions
    scales: bool
    nu: float | None = None
    cost: float | None = None
    gamma: float | str | None = None
    has_gamma_grid: bool = False

    @property
    def needs_kernel(self) -> bool:
        """Whether an option was given that LinearSVC and LinearSVR lack."""
        given = (self.model.kernel, self.nu, self.gamma)
        is_on_cpu = self.machine.device == "cpu"
        return self.has_gamma_grid or not is_on_cpu or any(each is not None for each in given)

    def recipe(
        self,
        examples: TableExamples,
        metric: str,
        columns: tuple[str, ...] | None,
        wants_linear: bool,
    ) -> Recipe:
        is_linear = wants_linear and not self.needs_kernel and examples.task != "anomaly"
        kernel = None if is_linear else self.model.kernel or "rbf"
        estimator = self._estimator(examples, metric, kernel)
        if self.cost is not None:
            estimator.set_params(C=self.cost)
        if self.gamma is not None:
            estimator.set_params(gamma=self.gamma)
        return Recipe(columns, estimator, self._scaling(examples, kernel))

    def _scaling(self, examples: TableExamples, kernel: str | None) -> Scaling:
        centres = kernel is None or not family_of(kernel).needs_nonnegative
        if examples.task == "anomaly":
            return Scaling(self.scales, centres, trend="none")
        is_linear = kernel in (None, "linear")
        return Scaling(self.scales, centres, trend="open" if is_linear else "bounded")

    def _estimator(self, examples: TableExamples, metric: str, kernel: str | None) -> Any:
        """The estimator that suits the task. Without a kernel it is LinearSVC or LinearSVR."""
        model = self.model
        settings = machine_settings(self.machine, has_kernel=kernel is not None)
        settings |= {"tol": positive_number(model.tol, "--tol"), "max_iter": model.max_iter or -1}
        if kernel is not None:
            settings |= {"kernel": kernel, "degree": model.degree, "coef0": model.coef0}
        if model.max_time is not None:
            settings["max_time"] = positive_number(model.max_time, "--max-time")
        if examples.task == "classification":
            return self._classifier(examples, metric, settings)
        _refuse(examples, "--class-weight", bool(model.class_weight))
        _refuse(examples, "--probability", model.probability)
        if examples.task == "regression":
            return self._regressor(metric, settings)
        _refuse(examples, "--epsilon", model.epsilon is not None)
        if not Kernel(str(kernel)).is_normalised:
            raise ValueError(
                f"Under the {kernel} kernel a distant row need not score low, so it cannot find "
                "anomalies. Use --kernel rbf, laplacian, chi2, tanimoto or minmax"
            )
        return dualsvm.OneClassSVM(nu=NU if self.nu is None else self.nu, **settings)

    def _classifier(self, examples: TableExamples, metric: str, settings: dict[str, Any]) -> Any:
        _refuse(examples, "--epsilon", self.model.epsilon is not None)
        if self.model.class_weight:
            weights = _class_weights(self.model.class_weight, np.unique(examples.y))
        else:
            weights = weights_for_metric(metric, examples.y)[0]
        if self.nu is not None and self.cost is not None:
            raise ValueError("For classes, --nu takes the place of --C. Give only one of them")
        if self.nu is not None:
            return dualsvm.NuSVC(nu=self.nu, class_weight=weights, **settings)
        if "kernel" in settings:
            return dualsvm.SVC(class_weight=weights, **settings)
        return dualsvm.LinearSVC(class_weight=weights, **settings)

    def _regressor(self, metric: str, settings: dict[str, Any]) -> Any:
        if self.nu is not None and self.model.epsilon is not None:
            raise ValueError("--nu takes the place of --epsilon. Give only one of them")
        if self.nu is not None:
            return dualsvm.NuSVR(nu=self.nu, **settings)
        epsilon = 0.1 if self.model.epsilon is None else self.model.epsilon
        if "kernel" in settings:
            return dualsvm.SVR(epsilon=epsilon, **settings)
        loss = "epsilon_insensitive" if metric == "mae" else "squared_epsilon_insensitive"
        return dualsvm.LinearSVR(epsilon=epsilon, loss=loss, **settings)


def _refuse(examples: TableExamples, option: str, is_given: bool) -> None:
    if is_given and examples.task == "anomaly":
        raise ValueError(f"{option} does not apply to anomalies. Leave it out")
    if is_given:
        raise ValueError(
            f"{option} does not apply to {examples.task}. Leave it out, or use --task if "
            f"{quote(examples.target)} was mistaken"
        )


def _class_weights(texts: Sequence[str], classes: Labels) -> str | dict[Any, float] | None:
    words = [text.strip().lower() for text in texts]
    if words == ["balanced"]:
        return "balanced"
    if words == ["none"]:
        return None
    weights = {}
    for text in texts:
        # A label may itself hold a comma or an equals sign, so try the whole text first.
        is_single = label_indices([text.rpartition("=")[0]], classes)[0] >= 0
        for pair in [text] if is_single else text.split(","):
            label, _, weight = pair.rpartition("=")
            (code,) = label_indices([label], classes)
            if code < 0:
                raise ValueError(
                    f"--class-weight takes balanced, none or CLASS=WEIGHT, not {pair!r}. The "
                    f"classes are {quoted(classes)}"
                )
            weights[classes.tolist()[code]] = positive_number(weight, "--class-weight")
    return weights or None
