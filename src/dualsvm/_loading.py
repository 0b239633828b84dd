"""`load`. It lies above the other packages, because a file may hold a model of a table."""

from typing import Any

from dualsvm._io.saved_model import read_model
from dualsvm._runtime.files import FilePath


def load(path: FilePath) -> Any:
    """Read a model that `save` or `dualsvm fit` wrote. It is safe on an untrusted file.

    Parameters
    ----------
    path : str or path-like
        A file from `save` or `dualsvm fit`.

    Returns
    -------
    model : estimator, Pipeline or TableModel
        Fitted, on the CPU. A model made from a table predicts from a raw DataFrame.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, past a limit, or from a newer release.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from dualsvm import SVC, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.dsvm")
    ...     save(SVC(C=2).fit([[0.0], [1.0]], [0, 1]), path)
    ...     load(path).C
    2
    """
    return read_model(path, _restore_table)


def _restore_table(content: dict[str, Any], estimator: Any) -> Any:
    from dualsvm._tables.model import restore  # It needs the extra "tables".

    return restore(content, estimator)
