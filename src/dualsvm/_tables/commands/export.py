"""`dualsvm export`. Its work is imported when it runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dualsvm._tables.commands.options import option
from dualsvm._tables.commands.output import check_output
from dualsvm._tables.commands.terminal import plain_errors

_FORMATS = ("onnx", "libsvm")
_LIBSVM_SUFFIXES = (".model", ".libsvm", ".svm", ".txt")


def export(
    model: Annotated[Path, typer.Argument(help="A model saved by fit, tune or dualsvm.save.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    form: Annotated[
        str | None, option("onnx or libsvm; else by the name.", "--format", metavar="NAME")
    ] = None,
    zero_based: Annotated[
        bool, option("For LIBSVM's format: the first feature has index 0.", "--zero-based")
    ] = False,
) -> None:
    """Write a model as ONNX, or in LIBSVM's format."""
    with plain_errors():
        form = _format_of(output, form)
        check_output(output, model)

        from dualsvm._tables.model import read_saved  # It is slow to import.

        loaded = read_saved(model)
        if form == "onnx":
            _write_onnx(loaded, output)
        else:
            _write_libsvm(loaded, output, zero_based)


def _format_of(output: Path, form: str | None) -> str:
    if output.suffix.lower() == ".dsvm":
        raise ValueError(f"{output} would pass for a saved model. End its name in .onnx or .model")
    by_name = {".onnx": "onnx"} | dict.fromkeys(_LIBSVM_SUFFIXES, "libsvm")
    form = form.lower() if form else by_name.get(output.suffix.lower())
    if form not in _FORMATS:
        raise ValueError(
            "Give --format onnx or --format libsvm, or end the name in .onnx or .model"
        )
    return form


def _write_onnx(model: Any, output: Path) -> None:
    import numpy as np
    import pandas as pd

    from dualsvm import to_onnx
    from dualsvm._estimators.pipelines import steps_of
    from dualsvm._io.saved_model import is_table_model
    from dualsvm._runtime.files import atomic_path

    example: Any = None
    if not is_table_model(model):
        _, first_step = steps_of(model)[0]
        # A scaler may turn zeros into negative values, which some kernels refuse. It never does
        # that to the largest training values.
        example = np.zeros((1, first_step.n_features_in_)) + getattr(first_step, "data_max_", 0)
        if hasattr(first_step, "feature_names_in_"):
            example = pd.DataFrame(example, columns=first_step.feature_names_in_)
    content = to_onnx(model, example).SerializeToString()
    with atomic_path(output) as draft:
        draft.write_bytes(content)


def _write_libsvm(model: Any, output: Path, zero_based: bool) -> None:
    from dualsvm import save_libsvm_model
    from dualsvm._io.saved_model import is_table_model

    if is_table_model(model):
        raise ValueError(
            "LIBSVM's format cannot hold the scaling and categories of a model from `dualsvm fit`. "
            "Export it as ONNX, or train with dualsvm-train"
        )
    try:
        save_libsvm_model(model, output, zero_based=zero_based)
    except TypeError as error:
        raise ValueError(error) from None
