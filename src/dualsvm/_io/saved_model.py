"""Writing a model to a file, and reading it back."""

from collections.abc import Callable
from numbers import Real
from os import PathLike
from typing import Any

from sklearn.utils.validation import check_is_fitted

import dualsvm
from dualsvm._estimators.parameters import check_parameters
from dualsvm._estimators.pipelines import where_wrapped
from dualsvm._io import limits
from dualsvm._io.archive import DAMAGE, explain_failure, read_archive, write_archive
from dualsvm._io.model_record import ESTIMATORS, SEARCHES, from_record, to_record
from dualsvm._io.parameters import restore_parameters, store_parameters
from dualsvm._io.pipeline_record import checked_scalers
from dualsvm._io.requirements import require
from dualsvm._io.saved_pipeline import put_together, taken_apart
from dualsvm._runtime.files import FilePath
from dualsvm.model_selection._results import Search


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

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from dualsvm import SVC, load, save
    >>> model = SVC().fit([[0.0], [1.0]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, pathlib.Path(folder, "model.dsvm"))
    ...     loaded = load(pathlib.Path(folder, "model.dsvm"))
    >>> loaded.certificate_ == model.certificate_
    True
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


def read_model(path: FilePath, restore_table: Callable[[dict[str, Any], Any], Any]) -> Any:
    """The work of `load`. `restore_table` rebuilds a table model around its estimator."""
    content = read_archive(path)
    try:
        estimator = _from_content(content["estimator"])
        if "pipeline" in content:
            return put_together(content["pipeline"], estimator)
        if "table" not in content:
            return estimator
        return restore_table(content, estimator)
    except DAMAGE as error:
        raise explain_failure(path, error) from error


def is_table_model(model: Any) -> bool:
    """Whether `dualsvm fit` made the model. The test is by name, to avoid importing its package."""
    return type(model).__name__ == "TableModel" and type(model).__module__.startswith("dualsvm.")


def fitted_type(estimator: Any) -> str:
    """The public name of a fitted estimator of ours, or of the one that it inherits from."""
    for kind in type(estimator).__mro__:
        if kind.__module__.startswith("dualsvm.") and kind.__name__ in ESTIMATORS:
            check_is_fitted(estimator)
            return kind.__name__
    if isinstance(estimator, str | PathLike):
        raise TypeError("Give the fitted dualsvm estimator first, and then the path.")
    raise TypeError(
        f"The file can hold only a fitted dualsvm estimator, and this is a "
        f"{type(estimator).__module__}.{type(estimator).__name__}.{where_wrapped(estimator)} "
        "To keep the whole, use skops or dualsvm.to_onnx."
    )


def _to_content(estimator: Any) -> dict[str, Any]:
    name = fitted_type(estimator)
    if type(estimator) is not getattr(dualsvm, name):
        raise TypeError(f"A subclass of {name} cannot be saved, because the file holds no code")
    record = to_record(estimator._fitted())
    check_parameters(estimator)  # `load` would refuse what `set_params` may have let in.
    content = {"type": name, "parameters": store_parameters(estimator), "model": record}
    if name in SEARCHES:
        _check_search(estimator._search)
        content["search"] = estimator._search._asdict()
        content["refit_seconds"] = estimator.refit_time_
    return content


def _from_content(content: dict[str, Any]) -> Any:
    name = content["type"]
    model = from_record(content["model"], name)  # This refuses any name but an estimator's.
    estimator = getattr(dualsvm, name)(**restore_parameters(content["parameters"]))
    check_parameters(estimator)
    if name not in SEARCHES:
        return estimator._adopt(model)
    stored_search = content["search"]
    search = Search(**{key: stored_search[key] for key in Search._fields if key in stored_search})
    _check_search(search)
    return estimator._adopt_search(model, search, float(content["refit_seconds"]))


def _check_search(search: Search) -> None:
    if search.scores.size > limits.MAX_SEARCH_SCORES:
        raise ValueError(f"the search is above the limit of {limits.MAX_SEARCH_SCORES:,} scores")
    gammas = search.gammas or ["scale"]
    shape = (len(search.costs) * search.n_epsilons, len(gammas), search.scores.shape[-1])
    for array in (search.scores, search.fit_seconds, search.score_seconds):
        require(array.size > 0 and array.shape == shape and array.dtype == float, "search")
    for value in (*search.costs, *(search.epsilons or [])):
        require(isinstance(value, Real), "search")
    for gamma in gammas:
        require(isinstance(gamma, Real) or gamma in ("scale", "auto"), "search")
