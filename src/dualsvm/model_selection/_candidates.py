"""The models that are compared: each is some earlier steps, if any, and a final estimator."""

import copy
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from dualsvm._estimators.classifiers import SVC, NuSVC
from dualsvm._estimators.linear import LinearSVC, LinearSVR
from dualsvm._estimators.one_class import SVDD, OneClassSVM
from dualsvm._estimators.parameters import check_parameters
from dualsvm._estimators.regressors import SVR, NuSVR

# Types are compared exactly, because a subclass may fit or predict in its own way.
KERNEL_ESTIMATORS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD)
LINEAR_ESTIMATORS = (LinearSVC, LinearSVR)


@dataclass(eq=False)
class Candidate:
    """One point of a grid. Its estimators are unfitted, and are never changed.

    Attributes
    ----------
    final : estimator
        Our SVM. For a model that does not end in one, this is the whole model.
    pipeline : Pipeline or None
        The steps in front of `final`. Its own last step is only a placeholder. Candidates whose
        steps have the same parameters hold the same object, and so share the steps' fits.
    """

    final: Any
    pipeline: Pipeline | None = None

    @property
    def is_ours(self) -> bool:
        return type(self.final) in KERNEL_ESTIMATORS + LINEAR_ESTIMATORS

    @property
    def is_linear(self) -> bool:
        return type(self.final) in LINEAR_ESTIMATORS

    @cached_property
    def can_share(self) -> bool:
        """Whether it may be solved together with others.

        A time limit or a checkpoint belongs to one fit, and a bad parameter must fail as it does
        in one fit.
        """
        if not self.is_ours or self.final.max_time is not None:
            return False
        if getattr(self.final, "checkpoint", None) is not None:
            return False
        if getattr(self.final, "break_ties", False) and self.final.decision_function_shape == "ovo":
            return False  # Its `predict` raises an error.
        try:
            check_parameters(self.final)
        except ValueError:
            return False
        return True

    @cached_property
    def is_pairwise(self) -> bool:
        """Whether X is a precomputed kernel, or another matrix with a column for each row."""
        return bool(get_tags(with_final(self.pipeline, self.final)).input_tags.pairwise)

    @cached_property
    def cost(self) -> float:
        """C, or 1 for an estimator that has none."""
        return float(getattr(self.final, "C", 1.0))

    @cached_property
    def family(self) -> tuple[Any, ...]:
        """Equal for candidates whose final estimators differ only in C and gamma."""
        parameters = vars(self.final).copy()
        parameters.pop("C", None)
        parameters.pop("gamma", None)
        return type(self.final), key_of(parameters)

    def whole(self) -> Any:
        """A new, unfitted copy of the whole model."""
        if self.pipeline is None:
            return clone(self.final)
        return with_final(clone(self.pipeline), clone(self.final))


def candidates_of(estimator: Any, points: Iterable[dict[str, Any]]) -> list[Candidate]:
    """A candidate for each point, which holds parameters as `estimator.set_params` takes them."""
    name = final_name(estimator)
    prefix = f"{name}__" if name else ""
    templates: dict[Hashable, Any] = {}
    pipelines: dict[Hashable, Pipeline] = {}
    candidates = []
    for point in points:
        own = {key: value for key, value in point.items() if key.startswith(prefix)}
        earlier = {key: value for key, value in point.items() if key not in own}
        template_key = key_of(earlier)
        if template_key not in templates:
            templates[template_key] = _clone_at(estimator, earlier)
        template = templates[template_key]
        if final_name(template) != name or not Candidate(final_of(template)).is_ours:
            candidates.append(candidate_of(_clone_at(estimator, point)))
            continue
        # Cloning a Pipeline takes longer than a small fit, so only the SVM is copied.
        final = copy.copy(final_of(template))
        final.set_params(**{key.removeprefix(prefix): value for key, value in own.items()})
        if not name:
            candidates.append(Candidate(final))
            continue
        if not get_config()["enable_metadata_routing"]:
            # Without routing, the steps are fitted alike whichever SVM follows them.
            earlier.pop(name, None)
        candidates.append(Candidate(final, pipelines.setdefault(key_of(earlier), template)))
    return candidates


def candidate_of(model: Any) -> Candidate:
    """`model` must be an unfitted copy that nothing else changes."""
    candidate = Candidate(final_of(model), model if final_name(model) else None)
    return candidate if candidate.is_ours else Candidate(model)


def final_name(model: Any) -> str:
    """The parameter that holds the last step of a Pipeline, however deep. Otherwise ""."""
    if not _is_pipeline(model):
        return ""
    name, last = model.steps[-1]
    inner_name = final_name(last)
    return f"{name}__{inner_name}" if inner_name else str(name)


def final_of(model: Any) -> Any:
    return final_of(model.steps[-1][1]) if _is_pipeline(model) else model


def with_final(model: Any, final: Any) -> Any:
    """A shallow copy of a Pipeline that has the same earlier steps, and ends in `final`."""
    if not _is_pipeline(model):
        return final
    name, last = model.steps[-1]
    changed = copy.copy(model)
    changed.steps = [*model.steps[:-1], (name, with_final(last, final))]
    return changed


def key_of(parameters: dict[str, Any]) -> tuple[Any, ...]:
    """Numbers and strings count as equal by value, and other objects only if they are the same."""
    return tuple(
        (name, type(value), value if isinstance(value, str | Number) else id(value))
        for name, value in parameters.items()
    )


def _is_pipeline(model: Any) -> bool:
    return type(model) is Pipeline and isinstance(model.steps, list | tuple) and bool(model.steps)


def _clone_at(estimator: Any, point: dict[str, Any]) -> Any:
    model = clone(estimator)
    return model.set_params(**clone(point, safe=False)) if point else model
