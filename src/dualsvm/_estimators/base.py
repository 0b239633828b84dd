"""What all the estimators share: parameters, the course of a fit, and fitted attributes."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualsvm._backends.choice import open_backend
from dualsvm._backends.cuda import card
from dualsvm._backends.problem import Problem
from dualsvm._backends.protocol import Backend
from dualsvm._estimators.advice import warn_if_short
from dualsvm._estimators.inputs import checked_rows, checked_weights, is_dask, shape_of
from dualsvm._estimators.parameters import SHARED_CONSTRAINTS, meets_constraints
from dualsvm._estimators.width import at_one_width
from dualsvm._kernels.kernel import Kernel
from dualsvm._problems.assembly import assemble, warm_started
from dualsvm._problems.decision import decider_of
from dualsvm._problems.model import Model
from dualsvm._runtime.machine import cache_bytes, thread_count
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix
from dualsvm._solvers.checkpoint import Checkpoint
from dualsvm._solvers.loop import Observer
from dualsvm._solvers.retreat import retreated
from dualsvm._solvers.run import Settings, Solution, UnboundedError
from dualsvm._solvers.turns import solve_in_turns

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Fit:
    """The checked input of one fit, on its backend."""

    backend: Backend
    kernel: Kernel
    shape: tuple[int, int]
    settings: Settings


class BaseSVM(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS
    _shift_invariant = True  # moving the origin changes the intercept alone
    _model: Model

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn reads the names off each `__init__`, and wants the values untouched."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    # ---- fitting: a subclass's `fit` calls these in order

    def _check_input(self, X: Any, sample_weight: Any) -> tuple[Matrix, Floats | None]:
        if not meets_constraints(self):
            self._validate_params()  # for its message
        stand_in = copy.copy(self)  # if the fit fails, an earlier model must still match its names
        X = checked_rows(stand_in, X, reset=True, device=self.device)
        self._incoming_names = getattr(stand_in, "feature_names_in_", None)
        n_rows, n_features = shape_of(X)
        if self.kernel == "precomputed" and n_rows != n_features:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {n_rows}x{n_features} "
                "matrix. Give the kernel of the training rows against themselves."
            )
        return X, checked_weights(sample_weight, n_rows)

    def _open(self, X: Matrix, weights: Floats | None, started: float) -> Fit:
        threads, memory = thread_count(self.n_jobs), cache_bytes(self.cache_size)
        backend = open_backend(X, self.device, threads, memory)
        kernel = self._resolve_kernel(backend, shape_of(X)[1], weights)
        backend.use(kernel, self._shift_invariant)
        return Fit(backend, kernel, shape_of(X), self._settings(started))

    def _solve(self, fit: Fit, problems: Sequence[Problem], cost: float) -> list[Solution]:
        starts = problems
        if self.warm_start and self._can_resume(fit, problems):
            starts = warm_started(problems, self._unsigned_model(), cost)
        with ExitStack() as stack:
            observers: list[Observer] = []
            if self.checkpoint is not None:
                saver = Checkpoint(self.checkpoint, fit.backend, fit.kernel, fit.shape[0], problems)
                starts = saver.resumed(starts)
                observers.append(stack.enter_context(saver))
            if self.verbose:
                from dualsvm._estimators.progress import progress_bar

                bar = progress_bar(type(self).__name__, len(problems))
                observers.append(stack.enter_context(bar))
            solutions = solve_in_turns(fit.backend, starts, fit.settings, observers)
        solved = zip(problems, solutions, strict=True)
        return [retreated(fit.backend, *each, fit.settings) for each in solved]

    def _fit_one(self, fit: Fit, problem: Problem, cost: float) -> tuple[Model, Solution]:
        try:
            solutions = self._solve(fit, [problem], cost)
        except UnboundedError:
            raise ValueError(
                "With C=inf every target must lie within epsilon of the fit, and with this kernel "
                "no fit does that, as far as float64 can tell. Use a finite C or a larger epsilon."
            ) from None
        model = assemble(fit.backend, fit.kernel, fit.shape, [problem], solutions, float(cost))
        return model, solutions[0]

    def _finish(self, model: Model, **fields: Any) -> Self:
        self._adopt(replace(model, feature_names=self._incoming_names, **fields))
        assert model.certificate is not None
        warn_if_short(type(self).__name__, model.certificate, self.tol, stacklevel=4)
        return self

    def _settings(self, started: float) -> Settings:
        return Settings(
            tol=float(self.tol),
            started=started,
            deadline=started + (math.inf if self.max_time is None else float(self.max_time)),
            max_steps=Settings.max_steps if self.max_iter == -1 else int(self.max_iter),
            shrinking=bool(self.shrinking),
        )

    def _resolve_kernel(self, backend: Backend, n_features: int, weights: Floats | None) -> Kernel:
        if callable(self.kernel):
            return Kernel("callable", 0.0, function=self.kernel)
        gamma = self.gamma
        if self.kernel == "precomputed":
            gamma = 0.0
        elif gamma == "auto":
            gamma = 1 / n_features
        elif gamma == "scale":
            with np.errstate(over="ignore", invalid="ignore"):
                variance = backend.variance(weights)
            gamma = 1 / (n_features * variance) if variance else 1.0
            if not 0 < gamma < math.inf:
                raise ValueError(
                    "The variance of X is beyond the range of float64, so gamma='scale' has no "
                    "value. Scale the features, for example with StandardScaler."
                )
        return Kernel(self.kernel, float(gamma), int(self.degree), float(self.coef0))

    def _can_resume(self, fit: Fit, problems: Sequence[Problem]) -> bool:
        """Any feasible start is correct; one from as many rows and pairs is likely to be good."""
        previous = getattr(self, "_model", None)
        return (
            previous is not None
            and previous.cost is not None
            and previous.shape_fit == fit.shape
            and len(previous.intercept) == len(problems)
        )

    def _unsigned_model(self) -> Model:
        """The fitted model with the signs of its QPs."""
        return self._model

    # ---- the fitted model

    def _adopt(self, model: Model) -> Self:
        """Become a fitted estimator."""
        self._model = model
        self.support_, self.support_vectors_ = model.support, model.vectors
        self.n_support_, self.intercept_ = model.n_support, model.intercept
        is_sparse = sp.issparse(model.vectors)
        self.dual_coef_ = type(model.vectors)(model.dual_coef) if is_sparse else model.dual_coef
        self.shape_fit_, self.gamma_ = model.shape_fit, model.kernel.gamma
        self._gamma = self.gamma_  # private in scikit-learn, but programs read it
        self.certificate_ = model.certificate
        self.fit_status_ = int(
            model.certificate is not None and model.certificate.status != "optimal"
        )
        self.n_iter_: Any = 0 if model.n_iter is None else int(model.n_iter[0])
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if model.shape_fit[1]:
            self.n_features_in_ = model.shape_fit[1]
        if model.feature_names is not None:
            self.feature_names_in_ = model.feature_names
        return self

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            check_is_fitted(self)
        return self._model

    def _team(self) -> Team:
        return Team(thread_count(self.n_jobs))

    def _decide(self, X: Any, read: Callable[[Floats], Any], signs: bool = False) -> Any:
        """`read` the answer off X's decision values, which have a column for each function."""
        if is_dask(X):
            from dualsvm._estimators.on_dask import lazy_answers

            return lazy_answers(self, self._fitted(), X, read)
        device = self._predicting_device()
        model, X = self._model_and_rows(X, device)
        return read(decider_of(model).values(X, self._team(), device, signs))

    def _predicting_device(self) -> str:
        """A model that was pickled on a GPU must still predict where there is none."""
        if self.device == "cuda" and getattr(self, "_came_from_gpu", False):
            try:
                card.open_card()
            except card.NoCardError:
                warnings.warn(
                    "This model was pickled with device='cuda', and no GPU can be used here, so it "
                    "predicts on the CPU. Call set_params(device='cpu') to silence this.",
                    stacklevel=4,
                )
                return "cpu"
        return str(self.device)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state.get("device") == "cuda" and "_model" in state:
            self._came_from_gpu = True

    def _model_and_rows(self, X: Any, device: str = "cpu") -> tuple[Model, Matrix]:
        model = self._fitted()
        estimator, X = at_one_width(self, model, X) if model.open_width else (self, X)
        return estimator._model, checked_rows(estimator, X, reset=False, device=device)

    @property
    def coef_(self) -> Matrix:
        """w for each decision function. Only the linear kernel has it."""
        if self._fitted().coef is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef: Matrix = self._model.coef.copy()  # type: ignore[union-attr]
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    @property
    def alpha_(self) -> Matrix:
        """A multiplier per training row; a sparse row of them per pair beyond two classes."""
        model = self._fitted()
        weights = decider_of(model).weights.tocoo()
        values = weights.data if model.epsilon is not None else np.abs(weights.data)
        shape = len(model.intercept), model.shape_fit[0]
        alpha = sp.csr_array((values, (weights.col, model.support[weights.row])), shape=shape)
        return alpha.toarray()[0] if shape[0] == 1 else alpha

    @property
    def margin_(self) -> float | Floats:
        """1/|w| in feature space, which is half the band's width; one per pair of classes."""
        squared_norm = self._fitted().squared_norm
        if squared_norm is None:
            raise AttributeError("margin_ is not known for a model read from a LIBSVM file")
        with np.errstate(divide="ignore"):
            margins = 1 / np.sqrt(np.maximum(squared_norm, 0))
        return float(margins[0]) if len(margins) == 1 else margins

    @property
    def history_(self) -> "pd.DataFrame":
        """Steps, seconds, dual objective and violation after each round, or each step if tiny."""
        from dualsvm._estimators.diagnosis import history_table

        return history_table(self._fitted())

    def diagnose(self, X: Any, y: Any = None) -> "pd.DataFrame":
        """Tabulate each training row's multiplier beside where the row lies.

        Parameters
        ----------
        X, y : the data that the model was fitted on. One-class models need no y.

        Returns
        -------
        DataFrame with columns row, alpha, slack_multiplier, functional_margin, slack, bound
        (zero, free, upper) and position (beyond, on, inside, misclassified). Beyond two classes
        a row appears once for each of its pairs, and there is a pair column.
        """
        from dualsvm._estimators.diagnosis import diagnosis_table

        model = self._fitted()
        return diagnosis_table(model, checked_rows(self, X, reset=False), y, self._team())

    def explain(self, X_new: Any, top: int | None = 10) -> "pd.DataFrame":
        """Split each decision value into the votes of training rows.

        Parameters
        ----------
        X_new : the rows to explain.
        top : how many support vectors to list for each, largest contribution first. None lists all.

        Returns
        -------
        DataFrame with columns sample, term (support_vector, others, intercept), row, label,
        alpha, similarity and contribution. A sample's contributions add up to its decision
        value. Beyond two classes that is the value of the predicted class against the
        runner-up, and the pair column holds those two in that order.
        """
        from dualsvm._estimators.explanation import explanation_table

        model, X = self._model_and_rows(X_new)
        return explanation_table(model, X, top, getattr(self, "break_ties", False), self._team())

    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's own estimator, fitted with this model, for tools that check the type."""
        from dualsvm._estimators.export import as_sklearn

        return as_sklearn(self, self._fitted())


def taking_part(weights: Floats | None, n_rows: int) -> tuple[Ints, Floats]:
    """The rows of positive weight, and those weights."""
    if weights is None:
        return np.arange(n_rows), np.ones(n_rows)
    rows = np.flatnonzero(weights)
    return rows, weights[rows]
