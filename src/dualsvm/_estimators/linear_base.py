"""What LinearSVC and LinearSVR share: the course of a fit, and what a fitted one offers."""

import copy
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualsvm._estimators.advice import warn_if_short
from dualsvm._estimators.inputs import checked_weights, computed, float_rows, is_dask
from dualsvm._estimators.parameters import (
    SHARED_CONSTRAINTS,
    Interval,
    StrOptions,
    check_parameters,
)
from dualsvm._kernels.columns import gather_columns, select_columns, used_columns
from dualsvm._kernels.costs import SMALL
from dualsvm._linear.design import Design, design_of
from dualsvm._linear.problem import LinearProblems
from dualsvm._linear.run import LinearRun, LinearSettings, certificate_of
from dualsvm._linear.solve import Start, solve
from dualsvm._problems.model import LinearModel
from dualsvm._runtime.containers import csr
from dualsvm._runtime.machine import thread_count
from dualsvm._runtime.threads import ThreadPool
from dualsvm._runtime.types import Floats, Ints, Matrix

if TYPE_CHECKING:
    import pandas as pd

_POSITIVE = Interval(Real, 0, None, closed="neither")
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


class Task(NamedTuple):
    """Checked training data, and the problems that the parameters pose on them."""

    design: Design
    problems: LinearProblems
    fields: dict[str, Any]  # The fields of the model that come from the data.
    columns: Ints | None  # The columns of X that the design holds, or None if it holds them all.


class Training(NamedTuple):
    """What solving a `Task` gives."""

    runs: list[LinearRun]
    fields: dict[str, Any]  # The fields of the model that come from further fits.
    advice: Warning | None = None


class BaseLinear(BaseEstimator):
    """It predicts from `coef_` and `intercept_` as they stand, since programs set them."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [_POSITIVE],
        "dual": ["boolean", StrOptions({"auto"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [_POSITIVE],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "random_state": ["random_state"],
        **{
            name: SHARED_CONSTRAINTS[name]
            for name in ("tol", "verbose", "n_jobs", "warm_start", "max_time")
        },
    }
    # These two are as long as the training data, so neither a pickle nor a file holds them.
    _multipliers: Sequence[Floats] = ()
    _weights: Floats | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {key: state[key] for key in state if key not in ("_multipliers", "_weights")}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A weight of k counts a row k times."""
        started = time.perf_counter()
        pool = self._pool()
        runs: list[LinearRun] = []
        weights = None
        advice = None
        if is_dask(X):
            from dualsvm._estimators.linear_on_dask import fit_on_cluster  # Dask is optional.

            model = fit_on_cluster(self, X, y, sample_weight, started)
        else:
            task = self._task(X, y, sample_weight, pool)
            rows = task.design.rows
            weights = task.problems.weights
            polish = rows.n_rows <= SMALL and len(rows.values) <= _POLISHED_ENTRIES
            starts = self._starts(task.problems, task.fields["shape_fit"], task.columns)
            with self._settings(started, task.problems.size, polish) as settings:
                runs, fields, advice = self._train(task, settings, pool, starts)
            model = self._model_of(runs, task.fields | fields, task.columns)
        self._adopt(model)
        self._multipliers = [run.answer()[1] for run in runs]
        self._weights = weights
        warn_if_short(type(self).__name__, model.certificate, self.tol, stacklevel=2)
        if advice is not None:
            warnings.warn(advice, stacklevel=2)
        return self

    @property
    def history_(self) -> "pd.DataFrame":
        """Steps, seconds, primal and dual objectives and their relative gap after each step."""
        from dualsvm._explain.linear_diagnosis import history_table

        return history_table(self._fitted())

    def diagnose(self, X: Any, y: Any, sample_weight: Any = None) -> "pd.DataFrame":
        """Tabulate each training row's multiplier beside where the row lies.

        Parameters
        ----------
        X, y : the data that the model was fitted on.
        sample_weight : that of the fit. It is needed only once the model has been stored.

        Returns
        -------
        DataFrame with columns row, alpha, slack_multiplier, functional_margin, slack, bound
        (zero, free, upper) and position (beyond, on, inside, misclassified). With a problem for
        each class, a row appears once in each, and there is a class column.
        """
        from dualsvm._explain.linear_diagnosis import diagnosis_table

        return diagnosis_table(self, X, y, sample_weight)

    def shapley_values(self, X_new: Any, background: Any) -> Floats:
        """Split each decision value among the features: w × (x − the background's mean).

        Beyond two classes the value is that of the predicted class less the runner-up's.
        """
        from dualsvm._explain.shapley import shapley_array

        X_new, background = computed(X_new, background)
        return shapley_array(self, X_new, background)

    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's own estimator, fitted with this model, for tools that check the type."""
        from sklearn import svm

        check_is_fitted(self)
        twin = svm.LinearSVC() if hasattr(self, "classes_") else svm.LinearSVR()
        twin.set_params(**{name: getattr(self, name) for name in twin.get_params()})
        twin.set_params(dual="auto", max_iter=1000 if self.max_iter == -1 else self.max_iter)
        for name in _SCIKIT_LEARN_ATTRIBUTES:
            if hasattr(self, name):
                setattr(twin, name, copy.deepcopy(getattr(self, name)))
        return twin

    def _pose(
        self, y: Any, n_rows: int, weights: Floats | None
    ) -> tuple[LinearProblems, dict[str, Any]]:
        """The problems, and the model's fields that come from y."""
        raise NotImplementedError

    def _ws(self, functions: Floats) -> list[Floats]:
        """Each problem's w, from a matrix with a column for each function."""
        return list(functions.T.copy())

    def _train(
        self, task: Task, settings: LinearSettings, pool: ThreadPool, starts: Sequence[Start]
    ) -> Training:
        return Training(solve(task.design, task.problems, settings, pool, starts), {})

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _pool(self) -> ThreadPool:
        if not isinstance(self.n_jobs, Integral | None) or self.n_jobs == 0:
            check_parameters(self)
        return ThreadPool(thread_count(self.n_jobs))

    @property
    def _constant(self) -> float:
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def _task(self, X: Any, y: Any, sample_weight: Any, pool: ThreadPool, coef: Any = None) -> Task:
        """Where empty columns are left out, those in which `coef` has a weight are kept."""
        self._check_parameters()
        # Validation writes to this blank estimator, so that a failed fit leaves the model whole.
        stand_in = BaseEstimator.__new__(type(self))
        (X,) = computed(X)
        X = float_rows(stand_in, X, reset=True, as_given=True)
        problems, fields = self._pose(y, X.shape[0], checked_weights(sample_weight, X.shape[0]))
        fields |= {"shape_fit": X.shape, "feature_names": vars(stand_in).get("feature_names_in_")}
        columns = None
        if _is_mostly_empty_columns(X):
            columns = used_columns(X)
            if coef is not None:
                columns = np.union1d(columns, coef.nonzero()[-1])
            X = gather_columns(X, columns)
        return Task(design_of(X, self._constant, pool), problems, fields, columns)

    @contextmanager
    def _settings(self, started: float, n_problems: int, polish: bool) -> Iterator[LinearSettings]:
        # None is a fixed seed too, so that a fit depends on no global state.
        seed = self.random_state or 0
        settings = LinearSettings(
            tol=float(self.tol),
            max_steps=2**62 if self.max_iter == -1 else int(self.max_iter),
            started=started,
            deadline=started + (math.inf if self.max_time is None else float(self.max_time)),
            polish=polish,
            seed=seed.randint(2**31) if isinstance(seed, np.random.RandomState) else int(seed),
        )
        if not self.verbose:
            yield settings
            return
        from dualsvm._estimators.progress import falling_bar

        def observe(problem_id: int, gap: float) -> None:
            caption = f"gap {gap:.1e}" if gap else ""
            show(np.array([problem_id]), np.array([gap]), settings.tol, caption)

        with falling_bar(type(self).__name__, n_problems) as show:
            yield replace(settings, observer=observe)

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
        ws = self._ws(functions)
        betas = self._multipliers
        if len(betas) != len(ws) or betas[0].shape != (n_rows, *ws[0].shape[1:]):
            return [(w, None) for w in ws]
        return list(zip(ws, betas, strict=True))

    def _stacked(self, columns: Ints | None) -> Floats:
        """The weights of these columns and then the constant one's, with a column per function."""
        if sp.issparse(self.coef_):
            coef = csr(self.coef_)
            if columns is not None:
                coef = select_columns(coef, columns)
            coef = coef.toarray()
        else:
            coef = np.atleast_2d(self.coef_)
            coef = coef if columns is None else coef[:, columns]
        last = np.zeros(len(coef)) + np.divide(self.intercept_, self._constant or np.inf)
        return np.vstack([coef.T, last])

    def _model_of(
        self, runs: Sequence[LinearRun], fields: dict[str, Any], columns: Ints | None
    ) -> LinearModel:
        functions = np.column_stack([run.answer()[0] for run in runs])
        by_feature = functions[:-1]
        if columns is not None:
            by_feature = np.zeros((fields["shape_fit"][1], functions.shape[1]))
            by_feature[columns] = functions[:-1]
        scale = self._objective_scale(functions.shape[1])
        history = np.array([row for run in runs for row in run.history])
        history[:, 3:] *= scale
        statuses = [run.status for run in runs]
        return LinearModel(
            coef=by_feature.T,  # In this order a sparse row multiplies it without a copy.
            intercept=self._constant * functions[-1] + 0.0,
            certificate=certificate_of(statuses, [run.bounds for run in runs], scale),
            n_iter=np.array([run.steps for run in runs]),
            history=history,
            **fields,
        )

    def _objective_scale(self, n_functions: int) -> float:
        """The estimator's objective over that of the problems that it poses."""
        return 1.0

    def _adopt(self, model: LinearModel) -> Self:
        """Become a fitted estimator."""
        self._model = model
        self.coef_ = model.coef
        self.intercept_: Any = (
            model.intercept if self.fit_intercept or model.intercept.any() else 0.0
        )
        self.certificate_ = model.certificate
        self.n_iter_ = int(model.n_iter.max())
        self.n_features_in_ = model.shape_fit[1]
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names is not None:
            self.feature_names_in_ = model.feature_names
        return self

    def _fitted(self) -> LinearModel:
        """The model, with `coef_` and `intercept_` as they stand."""
        check_is_fitted(self, "_model")
        coef = self.coef_ if sp.issparse(self.coef_) else np.atleast_2d(self.coef_)
        return replace(self._model, coef=coef, intercept=np.zeros(coef.shape[0]) + self.intercept_)

    def _checked_rows(self, X: Any) -> Matrix:
        (X,) = computed(X)
        return float_rows(self, X, reset=False)

    def _decide(self, X: Any, read: Callable[[Floats], Any]) -> Any:
        """`read` the answer off X's decision values, which have a column for each function."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self, "coef_")
        if is_dask(X):
            from dualsvm._estimators.on_dask import lazy_answers

            return lazy_answers(self, self._fitted(), X, read)
        X = self._checked_rows(X)
        coef = self.coef_
        if sp.issparse(coef) and _is_mostly_empty_columns(X):
            # SciPy's product of two sparse matrices sets memory aside for every column.
            coef = csr(coef)
            columns = used_columns(X, coef)
            X = gather_columns(X, columns)
            coef = gather_columns(coef, columns)
        values = X @ coef.T
        values = values.toarray() if sp.issparse(values) else np.asarray(values)
        return read(values.reshape(len(values), -1) + self.intercept_)


def _is_mostly_empty_columns(X: Matrix) -> bool:
    return sp.issparse(X) and X.nnz < _FEWEST_VALUES_PER_COLUMN * X.shape[1]
