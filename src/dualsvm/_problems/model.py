"""Everything that a fit leaves behind, as plain data.

Signs and layouts are those of scikit-learn's public attributes. A field that defaults to None is
absent where it has no meaning, or where the model came from a file that does not hold it.
"""

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from dualsvm._kernels.kernel import Kernel
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.certificate import Certificate


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel:
    """The fields that kernel models and linear models share."""

    shape_fit: tuple[int, int]
    intercept: Floats  # (n_functions,)
    classes: NDArray[Any] | None = None  # (n_classes,)
    class_weight: Floats | None = None  # (n_classes,)
    feature_names: NDArray[Any] | None = None  # (n_features,)
    prob_a: Floats | None = None  # (n_functions,), as scikit-learn's probA_
    prob_b: Floats | None = None  # (n_functions,), as scikit-learn's probB_
    # After a fit to a matrix y, its number of columns. Each column then has a function. For labels,
    # `classes` numbers the columns, and `class_weight` is (n_outputs, 2), for absent and present.
    n_outputs: int | None = None

    @property
    def n_functions(self) -> int:
        """The number of decision functions."""
        return len(self.intercept)

    def with_fields(self, **fields: Any) -> Self:
        """A copy with other values in these fields.

        A fit adds fields in several layers, where `dataclasses.replace` would slow a tiny one.
        """
        assert fields.keys() <= vars(self).keys()
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **fields)
        return copy


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel(FittedModel):
    """A fitted LinearSVC or LinearSVR. Nothing in it grows with the training rows.

    Beyond two classes there is a decision function for each class, and otherwise there is one
    for each output.
    """

    coef: Matrix  # (n_functions, n_features)
    certificate: Certificate
    n_iter: Ints  # (n_problems,)
    history: Floats  # A row for each step: problem id, steps, seconds, primal and dual.


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(FittedModel):
    """A fitted kernel SVM.

    With k classes there is a decision function for each of the k(k − 1)/2 pairs of classes, and
    otherwise there is one for each output. The outputs share one group of support vectors, and
    `dual_coef` and `targets` have a row for each.
    """

    kernel: Kernel
    support: Ints  # (n_vectors,) The support vectors' training rows, grouped by class.
    vectors: Matrix  # Dense or CSR, as the training data were. (0, 0) for a precomputed kernel.
    n_support: Ints  # (n_classes,), or (1,) without classes
    dual_coef: Floats  # (n_classes − 1, n_vectors), or one row without classes. It is dense.

    # The linear kernel's w, of shape (n_functions, n_features), dense or CSR. It is stored because
    # summing it again from the support vectors would cancel badly on data far from the origin.
    # Where that is no risk, a model of many classes goes without.
    coef: Matrix | None = None
    # Beyond two classes, the coupled probabilities are raised to this power and scaled to sum to 1.
    prob_power: float | None = None

    certificate: Certificate | None = None
    # A row for each round: problem id, steps, seconds, dual objective and violation. Problems that
    # needed only one round may be left out, and `history_of` adds them.
    history: Floats | None = None
    n_iter: Ints | None = None  # (n_functions,) SMO and Newton steps
    squared_norm: Floats | None = None  # (n_functions,) |w|² in feature space
    # A multiplier's upper bound is cost × class_weight × sample_weight.
    cost: Floats | None = None  # (n_functions,) C, or for NuSVC the C that gives the same model
    sample_weight: Floats | None = None  # (n_training_rows,)
    epsilon: float | None = None  # In regression, the tube's half-width, which NuSVR solves for.
    epsilons: Floats | None = None  # (n_outputs,) It takes the place of `epsilon` for many targets.
    quantile: float | None = None  # SVR's, which makes the two sides of the tube cost differently.
    targets: Floats | None = None  # (n_vectors,) In regression, the support vectors' y.
    squared_radius: float | None = None  # SVDD's R². No other model has one.
    agreement: float | None = None  # After `compress`, how well it imitates the original model.

    # LIBSVM's model files hold the fields below, which scikit-learn's attributes do not.
    laplace_scale: float | None = None  # In regression, the spread of held-out residuals.
    density_marks: Floats | None = None  # (10,) One-class decision values that bound the deciles.
    label_order: Ints | None = None  # (n_classes,) Indices in `classes`. The earliest wins a tie.
    open_width: bool = False  # The number of features is unknown, so shape_fit is a lower bound.

    @property
    def is_binary(self) -> bool:
        """Whether it has two classes. Its function then has the opposite sign of its QP's."""
        return len(self.n_support) == 2

    @property
    def is_regression(self) -> bool:
        return self.epsilon is not None or self.epsilons is not None

    @property
    def is_svdd(self) -> bool:
        return self.squared_radius is not None
