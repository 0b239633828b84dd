"""The text that the estimators' docstrings share, so that each entry is written once.

An entry's first line is its type, and the rest is its description, as in numpydoc.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

_PARAMETERS = {
    "class_weight": """dict or "balanced"
        A factor of C for each label. "balanced" gives each class the same total weight. With a
        matrix of labels it applies within each column, whose classes are 0 and 1. As in
        scikit-learn, the key 7 also names the label "7".""",
    "n_jobs": """int
        The number of threads. None means all the cores that affinity, the container and
        `OMP_NUM_THREADS` allow. A negative number counts back from those, as in joblib.""",
    "random_state": """int or RandomState instance
        It seeds the folds behind `probability=True`. None is a fixed seed too.""",
}

KERNEL_PARAMETERS = _PARAMETERS | {
    "C": """float
        The cost of one unit of error. A larger C fits the training rows more closely.
        `float("inf")` allows no error at all, and `fit` raises ValueError if that is
        impossible.""",
    "epsilon": """float
        Errors up to this size, in the units of y, cost nothing.""",
    "kernel": """str or callable
        How alike two rows are: "rbf", "linear", "poly", "sigmoid" or "laplacian", or for data
        that are not negative, "chi2" (histograms), "tanimoto" (sets and fingerprints) or "minmax"
        (counts). With "precomputed", X is the kernel matrix. A function `k(A, B)` returns a matrix
        with a row for each item of A and a column for each item of B.""",
    "degree": """int
        The degree of the "poly" kernel.""",
    "gamma": """{"scale", "auto"} or float
        The factor of the distance or the inner product in "rbf", "poly", "sigmoid", "laplacian"
        and "chi2". A larger gamma gives a more detailed boundary. "auto" is 1 / n_features.
        "scale" makes the model independent of the unit of X: for "rbf" it is
        1 / (n_features * X.var()).""",
    "coef0": """float
        The constant in the "poly" and "sigmoid" kernels.""",
    "tol": """float
        The limit on both the violation of the optimality conditions and the relative duality gap.
        Below 1e-12 it counts as 1e-12. A fit of up to 512 rows goes on until only round-off is
        left, whatever `tol` is.""",
    "shrinking": """bool
        Whether to leave out the rows that look settled, until the next check of all rows.""",
    "cache_size": """{"auto"} or float
        The most memory, in MB, to spend on kernel values. "auto" is a quarter of what this process
        may use, given the machine's memory and the limits of its container or shell. joblib's
        workers share a half between them. It applies to prediction too, and about 7 MB are allowed
        whatever the value.""",
    "verbose": """bool or int
        Whether to show a progress bar on stderr. 2 also prints how the fit is planned.""",
    "max_iter": """int
        The most steps for each problem, or -1 for no limit. A step is mostly one pair of
        multipliers.""",
    "probability": """bool
        Whether to offer `predict_proba`. It is fitted to held-out decision values from five folds,
        which makes `fit` a few times slower.""",
    "decision_function_shape": """{"ovr", "ovo"}
        Beyond two classes, whether `decision_function` has a column for each class or for each
        pair of classes. Training is always by pairs.""",
    "break_ties": """bool
        Whether `predict` settles a tied vote by the decision values, and not by the order of
        `classes_`. It needs `decision_function_shape="ovr"`.""",
    "device": """{"cpu", "cuda"}
        Where to fit and predict. "cuda" needs CuPy and an NVIDIA GPU.""",
    "warm_start": """bool
        Whether to start from the last fit's multipliers, if the data have the same shape. It pays
        after a change of `C`, `nu` or `tol`. The result is correct whatever has changed.""",
    "max_time": """float
        The most seconds for the whole fit. The final check of all rows comes on top. With several
        classes, the time is divided equally among the class pairs. Time that a pair does not use
        goes to those that have not converged.""",
    "checkpoint": """str or path-like
        A file in which the fit saves its progress, and from which it resumes.""",
}

LINEAR_PARAMETERS = _PARAMETERS | {
    "C": """float
        The cost of one unit of loss. A larger C fits the training rows more closely.""",
    "epsilon": KERNEL_PARAMETERS["epsilon"],
    "dual": """{"auto"} or bool
        It is accepted for scikit-learn's sake, and has no effect: the data choose the method.""",
    "tol": """float
        The limit on each problem's relative duality gap. Below 1e-12 it counts as 1e-12. A fit of
        up to 512 rows and 32,768 values goes on until only round-off is left.""",
    "fit_intercept": """bool
        Whether the model has an intercept.""",
    "intercept_scaling": """float
        The intercept is the weight of a constant column with this value, so the penalty applies to
        it. A larger value weakens that penalty.""",
    "verbose": """int
        Whether to show a progress bar on stderr. 2 also prints how the fit is planned.""",
    "random_state": """int or RandomState instance
        It seeds the order of the rows and the folds. None is a fixed seed too.""",
    "max_iter": """int
        The most steps for each problem, or -1 for no limit. A step is a Newton step, or one or two
        passes over the rows.""",
    "probability": """bool
        Whether to offer `predict_proba`, at the cost of five more fits.""",
    "warm_start": """bool
        Whether to start from the last fit, if it had as many features and classes. The result is
        correct whatever has changed.""",
    "max_time": """float
        The most seconds for the whole fit. They are divided equally among its problems, and with
        `probability=True` among its folds too. The last step and the final check come on top.""",
}

_ATTRIBUTES = {
    "certificate_": """Certificate
        The proof of the fit, computed in float64 on the training data. Its `status` is "optimal"
        if `tol` was met. The optimal objective lies between its `dual` and its `primal`. It also
        has `gap`, `relative_gap`, `kkt_violation` and `convex`, and in `parts` a certificate for
        each problem.""",
    "n_features_in_": """int
        The number of columns of X.""",
    "feature_names_in_": """ndarray of shape (n_features,)
        The names of the columns, if X had names that are all strings.""",
}

KERNEL_ATTRIBUTES = _ATTRIBUTES | {
    "support_": """ndarray of shape (n_SV,)
        The rows of X that are support vectors. A classifier's are grouped by class.""",
    "support_vectors_": """ndarray or sparse matrix of shape (n_SV, n_features)
        Those rows, sparse if X was. It is empty for a precomputed kernel.""",
    "n_support_": """ndarray of shape (n_classes,) or (1,)
        The number of support vectors, for each class if there are classes.""",
    "dual_coef_": """ndarray or sparse matrix of shape (n_classes - 1, n_SV) or (n_outputs, n_SV)
        The support vectors' signed multipliers, in scikit-learn's layout.""",
    "intercept_": """ndarray of shape (n_functions,)
        The constant of each decision function. There is a function for each pair of classes, or
        for each column of a matrix y, and otherwise there is one. The pairs are in the order
        (0, 1), (0, 2), ..., (1, 2), and so on.""",
    "coef_": """ndarray or sparse matrix of shape (n_functions, n_features)
        Each function's weight vector, for the linear kernel only. For SVDD it is the centre. It is
        read-only.""",
    "alpha_": """ndarray of shape (n_samples,), or sparse matrix of shape (n_functions, n_samples)
        Each training row's multiplier. In regression it has the sign of the row's residual.""",
    "margin_": """float or ndarray of shape (n_functions,)
        1 / ‖w‖ in the kernel's feature space, which is half the width of the margin's band.""",
    "gamma_": """float
        The value of `gamma` that was used.""",
    "history_": """DataFrame
        The `steps`, `seconds`, `dual` objective and `violation` after each round of the solver.
        Beyond two classes it has a `pair` column. A large fit may start from a guess, whose `dual`
        can be far off.""",
    "n_iter_": """int or ndarray of shape (n_functions,)
        The steps that the solver took. It is an array for a classifier and for many outputs.""",
    "fit_status_": """int
        0 if the fit converged, and otherwise 1.""",
    "shape_fit_": """tuple of int
        The shape of X.""",
}

CLASSES = {
    "classes_": """ndarray of shape (n_classes,)
        The sorted labels. A class without weight is left out. For a matrix of labels, the numbers
        of its columns.""",
}

LINEAR_ATTRIBUTES = _ATTRIBUTES | {
    "n_iter_": """int
        The most steps that any problem took.""",
    "history_": """DataFrame
        The `steps`, `seconds`, `primal`, `dual` and `relative_gap` after each step, with a `class`
        column if there are several problems. A problem's last row is from its certificate, and the
        earlier ones are estimates.""",
}


def documented(
    parameters: Mapping[str, str], attributes: Mapping[str, str]
) -> Callable[[Estimator], Estimator]:
    """A class decorator that puts the Parameters and Attributes sections in place of {reference}.

    The order of the parameters, and their defaults, come from the class's signature.
    """

    def fill_in(kind: Estimator) -> Estimator:
        if kind.__doc__ is None:  # `python -OO` drops docstrings.
            return kind
        parameter_entries = (
            _entry(name, parameters[name], f", default={parameter.default!r}".replace("'", '"'))
            for name, parameter in inspect.signature(kind).parameters.items()
        )
        attribute_entries = (_entry(name, text) for name, text in attributes.items())
        sections = [
            _section("Parameters", parameter_entries),
            _section("Attributes", attribute_entries),
        ]
        kind.__doc__ = inspect.cleandoc(kind.__doc__).replace("{reference}", "\n\n".join(sections))
        return kind

    return fill_in


def _entry(name: str, text: str, default: str = "") -> str:
    type_name, _, description = text.partition("\n")
    return f"{name} : {type_name}{default}\n{textwrap.indent(textwrap.dedent(description), '    ')}"


def _section(title: str, entries: Iterable[str]) -> str:
    return "\n".join([title, "-" * len(title), *entries])
