"""Everything that a fit leaves behind, as plain data."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.certificate import Certificate


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted SVM. Signs and layouts are those of scikit-learn's public attributes.

    With k classes there are P = k(k - 1)/2 decision functions; otherwise there is one. Fields
    that default to None are absent where they have no meaning, or where the model came from a
    file that does not hold them.
    """

    kernel: Kernel
    shape_fit: tuple[int, int]
    support: Ints  # the support vectors' training rows, grouped by class
    vectors: Matrix  # dense or CSR, as the training data were; (0, 0) for a precomputed kernel
    n_support: Ints  # (k,), or (1,) without classes
    dual_coef: Floats  # (k - 1, support vectors), or one row without classes; always dense
    intercept: Floats  # (P,)

    classes: NDArray[Any] | None = None
    feature_names: NDArray[Any] | None = None
    # The linear kernel's w, (P, features), dense or CSR. Summing it again from the support
    # vectors would cancel badly on data far from the origin. Otherwise many classes go without.
    coef: Matrix | None = None
    prob_a: Floats | None = None  # (P,), as scikit-learn's probA_
    prob_b: Floats | None = None
    # Beyond two classes, the coupled probabilities are raised to this power and scaled to sum to 1.
    prob_power: float | None = None

    certificate: Certificate | None = None
    # A row per round: pair, steps, seconds, dual, violation. `history_of` adds the pairs left out.
    history: Floats | None = None
    n_iter: Ints | None = None  # (P,) SMO and Newton steps
    squared_norm: Floats | None = None  # (P,) |w|² in feature space
    # A multiplier's upper bound is cost × class_weight × sample_weight.
    cost: Floats | None = None  # (P,): C, or for NuSVC the C that gives the same model
    class_weight: Floats | None = None  # (k,)
    sample_weight: Floats | None = None  # (training rows,)
    epsilon: float | None = None  # regression: the tube's half-width, which NuSVR solves for
    targets: Floats | None = None  # regression: the support vectors' y
    squared_radius: float | None = None  # SVDD: R², which also marks the model as a ball
    agreement: float | None = None  # after `compress`, with the model that it imitates

    # What LIBSVM's model files hold beyond scikit-learn's attributes.
    laplace_scale: float | None = None  # regression: the spread of held-out residuals
    density_marks: Floats | None = None  # one class: (10,) decision values that bound deciles
    label_order: Ints | None = None  # (k,) positions in `classes`; a tied vote goes to the earliest
    open_width: bool = False  # the number of features is unknown: shape_fit is a lower bound
