"""dualsvm-train's flags, as values."""

import math
from dataclasses import dataclass

from dualsvm._libsvm.commands.shell import Arguments
from dualsvm._libsvm.text import parse_integer, parse_number

# These are the values of -s, and then those of -t.
_C_SVC, _NU_SVC, _ONE_CLASS, _EPSILON_SVR, _NU_SVR = range(5)
_LINEAR, _POLYNOMIAL, _RBF, _SIGMOID, _PRECOMPUTED = range(5)


@dataclass(frozen=True)
class TrainOptions:
    """The value of each flag, which `check` has yet to hold to its range."""

    svm_type: int  # -s
    kernel: int  # -t
    degree: int  # -d
    gamma: float  # -g; 0 asks for the default
    coef0: float  # -r
    cost: float  # -c
    nu: float  # -n
    epsilon: float  # -p
    cache_size: float | None  # -m
    tol: float  # -e
    shrinking: int  # -h
    probability: int  # -b
    weights: dict[int, float]  # -w, by class label
    device: str

    @property
    def uses_cost(self) -> bool:
        return self.svm_type in (_C_SVC, _EPSILON_SVR, _NU_SVR)

    @property
    def uses_nu(self) -> bool:
        return self.svm_type in (_NU_SVC, _ONE_CLASS, _NU_SVR)

    @property
    def uses_epsilon(self) -> bool:
        return self.svm_type == _EPSILON_SVR

    def check(self) -> None:
        """Refuse what LIBSVM refuses, in its order and its words."""
        faults = {
            "unknown svm type": self.svm_type not in range(5),
            "unknown kernel type": self.kernel not in range(5),
            "gamma < 0": self.kernel in (_POLYNOMIAL, _RBF, _SIGMOID) and self.gamma < 0,
            "degree of polynomial kernel < 0": self.kernel == _POLYNOMIAL and self.degree < 0,
            "cache_size <= 0": self.cache_size is not None and self.cache_size <= 0,
            "eps <= 0": self.tol <= 0,
            "C <= 0": self.uses_cost and self.cost <= 0,
            "nu <= 0 or nu > 1": self.uses_nu and not 0 < self.nu <= 1,
            "p < 0": self.uses_epsilon and self.epsilon < 0,
            "shrinking != 0 and shrinking != 1": self.shrinking not in (0, 1),
            "probability != 0 and probability != 1": self.probability not in (0, 1),
            "class weight < 0": any(weight < 0 for weight in self.weights.values()),
        }
        for message, holds in faults.items():
            if holds:
                raise ValueError(message)


def read_options(arguments: Arguments) -> TrainOptions:
    weights = _class_weights(arguments)
    cost_text = arguments.text("-c") or ""
    is_hard_margin = cost_text.lower() in ("inf", "infinity")
    return TrainOptions(
        svm_type=arguments.integer("-s", _C_SVC),
        kernel=arguments.integer("-t", _RBF),
        degree=arguments.integer("-d", 3),
        gamma=arguments.number("-g", 0.0),
        coef0=arguments.number("-r", 0.0),
        cost=math.inf if is_hard_margin else arguments.number("-c", 1.0),
        nu=arguments.number("-n", 0.5),
        epsilon=arguments.number("-p", 0.1),
        cache_size=arguments.number("-m", 0.0) if arguments.has("-m") else None,
        tol=arguments.number("-e", 0.001),
        shrinking=arguments.integer("-h", 1),
        probability=arguments.integer("-b", 0),
        weights=weights,
        device=arguments.device,
    )


def _class_weights(arguments: Arguments) -> dict[int, float]:
    """As in LIBSVM, the weights of a class that is named twice are multiplied."""
    weights: dict[int, float] = {}
    for option in arguments.options:
        if option.flag == "-w":
            label = parse_integer(option.word.removeprefix("-w"), "the class label after -w")
            weight = parse_number(option.values[0], f"the value of {option.word}")
            weights[label] = weights.get(label, 1) * weight
    return weights
