"""What LinearSVC and LinearSVR share: the course of a fit, and what a fitted one offers."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualsvm._estimators.base import Reader, SVMEstimator, Trained
from dualsvm._estimators.constraints import StrOptions
from dualsvm._estimators.inputs import checked_weights, computed, float_rows, is_dask
from dualsvm._estimators.parameters import POSITIVE, SHARED_CONSTRAINTS
from dualsvm._estimators.progress import FitBar, fit_bar, print_plan
from dualsvm._kernels.columns import gather_columns, select_columns, used_columns
from dualsvm._kernels.costs import SMALL
from dualsvm._linear.design import Design, design_of
from dualsvm._linear.problem import LinearProblems, ManyLabels, ws_of
from dualsvm._linear.run import HistoryRow, LinearRun, LinearSettings, certificate_of
from dualsvm._linear.solve import Start, solve
from dualsvm._problems.answers import Answers, decision_values
from dualsvm._problems.model import LinearModel
from dualsvm._problems.outputs import constant_certificate, require_one_output, with_constant_labels
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.containers import csr
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

if TYPE_CHECKING:
    import pandas as pd

_SCIKIT_LEARN_ATTRIBUTES = (
    "coef_",
    "intercept_",
    "n_iter_",
    "classes_",
    "n_features_in_",
    "feature_names_in_",
)
_POLISHED_ENTRIES = 1 << 15  # A fit on so few values goes on until only round-off is left.
# The solvers hold many vectors as long as a row. With fewer values than this to a column, those
# would outweigh a sparse X, so its empty columns are left out.
_FEWEST_VALUES_PER_COLUMN = 4
_ENTRIES_IN_CACHE = 1 << 16


class LinearTask(NamedTuple):
    """Checked training data, and the problems that the parameters pose on them."""

    design: Design
    problems: LinearProblems
    fields: dict[str, Any]  # The fields of the model that come from the data.
    columns: Ints | None  # The columns of X that the design holds, or None if it holds them all.


class Solved(NamedTuple):
    """What solving a `LinearTask` gives."""

    runs: list[LinearRun]
    fields: dict[str, Any]  # The fields of the model that come from further fits.
    advice: Warning | None = None


class LinearEstimator(SVMEstimator):
    """The base of LinearSVC and LinearSVR. A subclass states its problems in `_pose`.

    It predicts from `coef_` and `intercept_` as they stand, because programs set them.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "C": [POSITIVE],
        "dual": ["boolean", StrOptions({"auto"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [POSITIVE],
        "random_state": ["random_state"],
    }
    _model: LinearModel
    # These two are as long as the training data, so neither a pickle nor a file holds them.
    _multipliers: Sequence[Floats] = ()
    _weights: Floats | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {key: state[key] for key in state if key not in ("_multipliers", "_weights")}

    @property
    def history_(self) -> "pd.DataFrame":
        """The steps, seconds, both objectives and their relative gap after each step."""
        from dualsvm._explain.linear_diagnosis import history_table  # It needs pandas.

        return history_table(self._fitted())

    def diagnose(self, X: Any, y: Any, sample_weight: Any = None) -> "pd.DataFrame":
        """Tabulate each training row's multiplier beside where the row lies.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows that the model was fitted on, in the same order.
        y : array-like of shape (n_samples,)
            Their labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the fit. They are needed only once the model has been stored.

        Returns
        -------
        table : DataFrame
            Its columns are row, alpha, slack_multiplier, functional_margin, slack, bound (zero,
            free or upper) and position (beyond, on, inside or misclassified). With a problem for
            each class, a row appears once in each, and there is a class column.

        Examples
        --------
        >>> from dualsvm import LinearSVC
        >>> X, y = [[-1.0], [1.0], [5.0]], [0, 1, 1]
        >>> LinearSVC().fit(X, y).diagnose(X, y)["bound"].tolist()
        ['free', 'free', 'zero']
        """
        from dualsvm._explain.linear_diagnosis import diagnosis_table  # It needs pandas.

        require_one_output(self._fitted(), "diagnose")
        return diagnosis_table(self, X, y, sample_weight)

    def to_sklearn(self) -> BaseEstimator:
        """Put this model into scikit-learn's own estimator, for tools that check the type.

        Returns
        -------
        estimator : `sklearn.svm.LinearSVC` or `sklearn.svm.LinearSVR`
            It is fitted, and has the same decision values, but no probabilities.
        """
        from sklearn import svm  # It is slow to import.

        check_is_fitted(self)
        if hasattr(self, "_model"):
            require_one_output(self._model, "to_sklearn")
        exported = svm.LinearSVC() if hasattr(self, "classes_") else svm.LinearSVR()
        parameters = {name: getattr(self, name) for name in exported.get_params()}
        parameters["dual"] = "auto"
        if self.max_iter == -1:  # scikit-learn has no way to say that there is no limit.
            del parameters["max_iter"]
        exported.set_params(**parameters)
        for name in _SCIKIT_LEARN_ATTRIBUTES:
            if hasattr(self, name):
                setattr(exported, name, copy.deepcopy(getattr(self, name)))
        return exported

    def _pose(
        self, y: Any, n_rows: int, weights: Floats | None
    ) -> tuple[LinearProblems, dict[str, Any]]:
        """The problems, and the model's fields that come from y."""
        raise NotImplementedError

    def _objective_scale(self, problems: LinearProblems) -> float:
        """The estimator's objective over that of the problems that it poses."""
        return 1.0

    def _solve(
        self, task: LinearTask, settings: LinearSettings, pool: ThreadPool, starts: Sequence[Start]
    ) -> Solved:
        return Solved(solve(task.design, task.problems, settings, pool, starts), {})

    @property
    def _constant(self) -> float:
        """The value of the column whose weight gives the intercept."""
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def _train(self, X: Any, y: Any, sample_weight: Any, started: float) -> Trained:
        if is_dask(X):
            from dualsvm._estimators.linear_on_dask import fit_on_cluster  # Dask is optional.

            model = fit_on_cluster(self, X, y, sample_weight, started)
            self._multipliers = []
            self._weights = None
            return Trained(model)

        pool = self._pool()
        task = self._task(X, y, sample_weight, pool)
        rows = task.design.rows
        polish = rows.n_rows <= SMALL and len(rows.values) <= _POLISHED_ENTRIES
        starts = self._starts(task.problems, task.fields["shape_fit"], task.columns)
        with fit_bar(self, task.problems.size) as bar:
            solved = self._solve(task, self._settings(started, bar, polish), pool, starts)
            fields = task.fields | solved.fields
            model = self._model_of(task.problems, solved.runs, fields, task.columns)
            bar.finish(model.certificate)
        multipliers = [run.answer()[1] for run in solved.runs]
        if isinstance(task.problems, ManyLabels):
            model = with_constant_labels(model, _constants_of(task.problems))
            by_label = dict(zip(task.problems.label_ids, multipliers, strict=True))
            zeros = np.zeros(rows.n_rows)
            multipliers = [by_label.get(label, zeros) for label in range(model.n_functions)]
        self._multipliers = multipliers
        self._weights = task.problems.weights
        return Trained(model, solved.advice)

    def _task(
        self, X: Any, y: Any, sample_weight: Any, pool: ThreadPool, coef: Any = None
    ) -> LinearTask:
        """Where empty columns are left out, those in which `coef` has a weight are kept."""
        self._check_parameters()
        # Validation writes to this blank estimator, so that a failed fit leaves the model whole.
        stand_in = BaseEstimator.__new__(type(self))
        (X,) = computed(X)
        X = float_rows(stand_in, X, reset=True, as_given=True)
        problems, fields = self._pose(y, X.shape[0], checked_weights(sample_weight, X.shape[0]))
        fields["shape_fit"] = X.shape
        fields["feature_names"] = getattr(stand_in, "feature_names_in_", None)
        columns = None
        if _is_mostly_empty_columns(X):
            columns = used_columns(X)
            if coef is not None:
                columns = np.union1d(columns, coef.nonzero()[-1])
            X = gather_columns(X, columns)
        return LinearTask(design_of(X, self._constant, pool), problems, fields, columns)

    def _settings(self, started: float, bar: FitBar, polish: bool) -> LinearSettings:
        return LinearSettings(
            tol=float(self.tol),
            max_steps=self._max_steps(),
            started=started,
            deadline=self._deadline(started),
            polish=polish,
            seed=self._seed(),
            observer=bar.observe_linear if self.verbose else None,
            plan_observer=print_plan if self.verbose >= 2 else None,
        )

    def _starts(
        self, problems: LinearProblems, shape: tuple[int, int], columns: Ints | None
    ) -> list[Start]:
        """Any start is correct, and one from a fit of the same shape is likely to be good."""
        n_rows, n_features = shape
        if not (self.warm_start and hasattr(self, "coef_")) or self.coef_.shape[-1] != n_features:
            return []
        functions = self._stacked(columns)
        if functions.shape[1] != problems.n_functions:
            return []
        ws = ws_of(problems, functions)
        betas = self._multipliers
        starts: list[Start] = [(w, None) for w in ws]
        if len(betas) == len(ws) and betas[0].shape == (n_rows, *ws[0].shape[1:]):
            starts = list(zip(ws, betas, strict=True))
        if isinstance(problems, ManyLabels):
            return [starts[label] for label in problems.label_ids]
        return starts

    def _stacked(self, columns: Ints | None) -> Floats:
        """The weights of these columns and then the constant one's, with a column per function."""
        if sp.issparse(self.coef_):
            coef = csr(self.coef_)
            if columns is not None:
                coef = select_columns(coef, columns)
            coef = coef.toarray()
        else:
            coef = np.atleast_2d(self.coef_)
            if columns is not None:
                coef = coef[:, columns]
        constant_weights = np.zeros(len(coef))
        if self._constant > 0:
            constant_weights += np.divide(self.intercept_, self._constant)
        return np.vstack([coef.T, constant_weights])

    def _model_of(
        self,
        problems: LinearProblems,
        runs: Sequence[LinearRun],
        fields: dict[str, Any],
        columns: Ints | None,
    ) -> LinearModel:
        if not runs:  # Every label is constant.
            return LinearModel(
                coef=np.empty((0, fields["shape_fit"][1])),
                intercept=np.empty(0),
                certificate=constant_certificate(),
                n_iter=np.empty(0, np.int64),
                history=np.empty((0, len(HistoryRow._fields))),
                **fields,
            )
        functions = _side_by_side([run.answer()[0] for run in runs])
        by_feature = functions[:-1]
        if columns is not None:
            by_feature = np.zeros((fields["shape_fit"][1], functions.shape[1]))
            by_feature[columns] = functions[:-1]
        scale = self._objective_scale(problems)
        history = np.array([row for run in runs for row in run.history])
        history[:, 3:] *= scale  # These columns are the primal and the dual objective.
        statuses = [run.status for run in runs]
        return LinearModel(
            coef=by_feature.T,  # In this order a sparse row multiplies it without a copy.
            intercept=self._constant * functions[-1] + 0.0,  # Adding 0 turns -0.0 into 0.0.
            certificate=certificate_of(statuses, [run.bounds for run in runs], scale),
            n_iter=np.array([run.steps for run in runs]),
            history=history,
            **fields,
        )

    def _adopt(self, model: LinearModel) -> Self:
        super()._adopt(model)
        self.coef_ = model.coef
        has_intercept = self.fit_intercept or model.intercept.any()
        self.intercept_: Any = model.intercept if has_intercept else 0.0
        self.n_iter_ = int(model.n_iter.max())
        return self

    def _fitted(self) -> LinearModel:
        """The model, with `coef_` and `intercept_` as they stand."""
        check_is_fitted(self, "_model")
        coef = self.coef_ if sp.issparse(self.coef_) else np.atleast_2d(self.coef_)
        return replace(self._model, coef=coef, intercept=np.zeros(coef.shape[0]) + self.intercept_)

    def _fitted_answers(self) -> Answers:
        if not hasattr(self, "coef_"):  # scikit-learn's check takes longer than a tiny prediction.
            check_is_fitted(self, "coef_")
        has_many_outputs = hasattr(self, "_model") and self._model.n_outputs is not None
        return Answers(one_vs_rest=True, by_output=has_many_outputs)

    def _checked_rows(self, X: Any) -> Matrix:
        (X,) = computed(X)
        return float_rows(self, X, reset=False)

    def _read_values(self, X: Any, read: Reader, signs_only: bool) -> Any:
        X = self._checked_rows(X)
        coef = self.coef_
        if sp.issparse(coef) and _is_mostly_empty_columns(X):
            # SciPy's product of two sparse matrices sets memory aside for every column.
            coef = csr(coef)
            columns = used_columns(X, coef)
            X = gather_columns(X, columns)
            coef = gather_columns(coef, columns)
        products = X @ coef.T
        products = products.toarray() if sp.issparse(products) else np.asarray(products)
        return read(decision_values(products.reshape(len(products), -1), self.intercept_))


def _side_by_side(ws: list[Floats]) -> Floats:
    """`np.column_stack`, a block of features at a time, which is far quicker for many columns."""
    if len(ws) == 1:
        return np.column_stack(ws)
    stacked = np.empty((len(ws[0]), len(ws)))
    for features in row_chunks(len(stacked), len(ws), _ENTRIES_IN_CACHE):
        stacked[features] = np.array([w[features] for w in ws]).T
    return stacked


def _constants_of(problems: ManyLabels) -> Floats:
    """+1 for a label that is always present, −1 for one that never is, and 0 for the others."""
    weighted_row = problems.weights.argmax()
    constants = np.where(problems.is_present[:, weighted_row], 1.0, -1.0)
    constants[problems.label_ids] = 0
    return constants


def _is_mostly_empty_columns(X: Matrix) -> bool:
    return sp.issparse(X) and X.nnz < _FEWEST_VALUES_PER_COLUMN * X.shape[1]
