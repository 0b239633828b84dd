"""`save` and `load`."""

from numbers import Real
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import dualsvm
from dualsvm._estimators.parameters import check_parameters
from dualsvm._io import limits
from dualsvm._io.archive import DAMAGE, explain_failure, read_archive, write_archive
from dualsvm._io.linear_record import from_linear_record, to_linear_record
from dualsvm._io.model_record import from_record, to_record
from dualsvm._io.parameters import restore_parameters, store_parameters
from dualsvm._io.pipeline_record import checked_scalers
from dualsvm._io.saved_pipeline import put_together, taken_apart
from dualsvm._runtime.files import FilePath
from dualsvm.model_selection._results import Search

LINEAR = ("LinearSVC", "LinearSVR")
ESTIMATORS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "SVDD", *LINEAR)
SEARCHES = ("SVCCV", "SVRCV")


def save(model: Any, path: FilePath) -> None:
    """Write a fitted model to a file that holds data alone: no pickle and no code.

    The file is replaced whole or not at all. Every later release can `load` it.

    Parameters
    ----------
    model : estimator
        Any fitted dualsvm estimator without a callable kernel, or a model made from a table.
        The estimator may end a Pipeline of scikit-learn's scalers and `Normalizer`. Of a search
        such as `GridSearchCV`, the `best_estimator_` is saved.
    path : str or path-like
        By convention it ends in ``.dsvm``.

    Raises
    ------
    TypeError
        If the file cannot hold a step or the estimator. The message names it.
    """
    if is_table_model(model):
        content = {"estimator": _to_content(model.estimator), **model._saved_parts()}
    else:
        steps, estimator = taken_apart(model)
        content = {"estimator": _to_content(estimator)}
        if steps is not None:
            checked_scalers(steps, estimator._fitted())  # `load` would refuse steps that misfit.
            content["pipeline"] = steps
    write_archive(content, path)


def load(path: FilePath) -> Any:
    """Read a model that `save` or `dualsvm fit` wrote. It is safe on a stranger's file.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator or Pipeline
        Fitted, on the CPU. A model made from a table predicts from a raw DataFrame.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, past a limit, or from a newer release.
    """
    content = read_archive(path)
    try:
        estimator = _from_content(content["estimator"])
        if "pipeline" in content:
            return put_together(content["pipeline"], estimator)
        if "table" not in content:
            return estimator
        from dualsvm._tables.model import restore  # it brings in pandas

        return restore(content, estimator)
    except DAMAGE as error:
        raise explain_failure(path, error) from error


def is_table_model(model: Any) -> bool:
    """Whether `dualsvm fit` made the model. The test is by name, to avoid importing its package."""
    return type(model).__name__ == "TableModel" and type(model).__module__.startswith("dualsvm.")


def fitted_type(estimator: Any) -> str:
    """The public name of a fitted estimator of ours, or of the one that it inherits from."""
    for kind in type(estimator).__mro__:
        if kind.__module__.startswith("dualsvm.") and kind.__name__ in ESTIMATORS + SEARCHES:
            check_is_fitted(estimator)
            return kind.__name__
    raise TypeError(
        f"Expected a fitted dualsvm estimator and then a path, but got a "
        f"{type(estimator).__module__}.{type(estimator).__name__} first"
    )


def _to_content(estimator: Any) -> dict[str, Any]:
    name = fitted_type(estimator)
    if type(estimator) is not getattr(dualsvm, name):
        raise TypeError(f"A subclass of {name} cannot be saved, because the file holds no code")
    record = (to_linear_record if name in LINEAR else to_record)(estimator._fitted())
    check_parameters(estimator)  # `load` would refuse what `set_params` may have let in
    content = {"type": name, "parameters": store_parameters(estimator), "model": record}
    if name in SEARCHES:
        _check_search(estimator._search)
        content |= {"search": estimator._search._asdict(), "refit_seconds": estimator.refit_time_}
    return content


def _from_content(content: dict[str, Any]) -> Any:
    if content["type"] not in ESTIMATORS + SEARCHES:
        raise ValueError(f"unknown estimator {content['type']!r}")
    estimator = getattr(dualsvm, content["type"])(**restore_parameters(content["parameters"]))
    check_parameters(estimator)
    read = from_linear_record if content["type"] in LINEAR else from_record
    model = read(content["model"], has_classes=is_classifier(estimator))
    if content["type"] not in SEARCHES:
        return estimator._adopt(model)
    search = Search(
        **{name: part for name, part in content["search"].items() if name in Search._fields}
    )
    _check_search(search)
    return estimator._adopt_search(model, search, float(content["refit_seconds"]))


def _check_search(search: Search) -> None:
    gammas = search.gammas or ["scale"]
    shape = len(search.costs) * search.n_epsilons, len(gammas), search.scores.shape[-1]
    if search.scores.size > limits.MAX_SEARCH_SCORES:
        raise ValueError(f"the search is above the limit of {limits.MAX_SEARCH_SCORES:,} scores")
    arrays = search.scores, search.fit_seconds, search.score_seconds
    if not (
        all(array.size and array.shape == shape and array.dtype == float for array in arrays)
        and all(isinstance(cost, Real) for cost in [*search.costs, *(search.epsilons or [])])
        and all(isinstance(gamma, Real) or gamma in ("scale", "auto") for gamma in gammas)
    ):
        raise ValueError("search is invalid")
