"""dualsvm-train's flags, as values."""

import math
from dataclasses import dataclass

from dualsvm._libsvm.commands.shell import Arguments
from dualsvm._libsvm.text import parse_integer, parse_number


@dataclass(frozen=True)
class Settings:
    svm_type: int
    kernel: int
    degree: int
    gamma: float
    coef0: float
    cost: float
    nu: float
    epsilon: float
    cache_size: float | None
    tol: float
    shrinking: int
    probability: int
    weights: dict[int, float]
    device: str

    def check(self) -> None:
        """Refuse what LIBSVM refuses, in its order and its words."""
        faults = {
            "unknown svm type": self.svm_type not in range(5),
            "unknown kernel type": self.kernel not in range(5),
            "gamma < 0": self.kernel in (1, 2, 3) and self.gamma < 0,
            "degree of polynomial kernel < 0": self.kernel == 1 and self.degree < 0,
            "cache_size <= 0": self.cache_size is not None and self.cache_size <= 0,
            "eps <= 0": self.tol <= 0,
            "C <= 0": self.svm_type in (0, 3, 4) and self.cost <= 0,
            "nu <= 0 or nu > 1": self.svm_type in (1, 2, 4) and not 0 < self.nu <= 1,
            "p < 0": self.svm_type == 3 and self.epsilon < 0,
            "shrinking != 0 and shrinking != 1": self.shrinking not in (0, 1),
            "probability != 0 and probability != 1": self.probability not in (0, 1),
            "class weight < 0": any(weight < 0 for weight in self.weights.values()),
        }
        for message, holds in faults.items():
            if holds:
                raise ValueError(message)


def read_settings(arguments: Arguments) -> Settings:
    weights: dict[int, float] = {}
    for flag, word, values in arguments.options:
        if flag == "-w":
            label = parse_integer(word[2:], "the class label after -w")
            weights[label] = weights.get(label, 1) * parse_number(values[0], f"the value of {word}")
    is_hard = (arguments.get("-c") or [""])[0].lower() in ("inf", "infinity")
    return Settings(
        svm_type=arguments.integer("-s", 0),
        kernel=arguments.integer("-t", 2),
        degree=arguments.integer("-d", 3),
        gamma=arguments.number("-g", 0.0),
        coef0=arguments.number("-r", 0.0),
        cost=math.inf if is_hard else arguments.number("-c", 1.0),
        nu=arguments.number("-n", 0.5),
        epsilon=arguments.number("-p", 0.1),
        cache_size=arguments.number("-m", 0.0) if arguments.has("-m") else None,
        tol=arguments.number("-e", 0.001),
        shrinking=arguments.integer("-h", 1),
        probability=arguments.integer("-b", 0),
        weights=weights,
        device=arguments.device,
    )
