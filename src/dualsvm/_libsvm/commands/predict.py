"""dualsvm-predict. Its imports wait until the command line is understood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dualsvm._libsvm.commands.shell import (
    Arguments,
    Command,
    Exit,
    check_output,
    failing_as,
    importing,
    save_output,
)
from dualsvm._runtime.text_files import write_text

if TYPE_CHECKING:
    from dualsvm._libsvm.data_file import LibsvmData
    from dualsvm._problems.model import Model
    from dualsvm._runtime.types import Floats, Matrix

COMMAND = Command(
    name="dualsvm-predict",
    usage="""\
Usage: dualsvm-predict [options] test_file model_file output_file
Predict each row of a LIBSVM data file with a LIBSVM model file, and print the score.

options:
  -b 0|1       write probabilities too; the model must be trained with -b 1 (default 0)
  -q           print nothing but warnings and errors
  --device D   cpu (default) or cuda
  --help, --version

The data may be compressed (.gz, .bz2, .xz) or a pipe; - is standard input.""",
    flags={"-b": 1, "-q": 0, "--device": 1},
    file_counts=(3,),
)


def main(argv: Sequence[str] | None = None) -> int:
    return COMMAND.run(_predict, argv)


def _predict(arguments: Arguments) -> None:
    with importing():
        from dualsvm._libsvm.commands.lines import score_lines
        from dualsvm._libsvm.data_file import read_libsvm_data

    data_path, model_path, output_path = arguments.files
    cannot_save = f"can't open output file {output_path}"
    probability = arguments.integer("-b", 0)
    device = arguments.device
    if probability not in (0, 1):
        raise ValueError("the value of -b must be 0 or 1")
    with failing_as(f"can't open input file {data_path}"):
        data = read_libsvm_data(data_path)
    check_output(output_path, [data_path, model_path], cannot_save)
    svm_type, model = _read_model(model_path)
    notes = _probability_notes(model, bool(probability))

    estimator, X = _estimator_and_rows(svm_type, model, data, data_path, device)
    if probability and model.laplace_scale is None:
        predicted, lines = _with_probabilities(estimator, X, model)
    else:
        predicted = _predictions(svm_type, estimator, X, model)
        lines = [f"{value:.17g}" for value in predicted.tolist()]
    save_output(output_path, partial(_write_lines, lines), cannot_save)
    if not arguments.has("-q"):
        for line in chain(notes, score_lines(svm_type, predicted, data.labels)):
            print(line)


def _write_lines(lines: list[str], path: Path) -> None:
    with write_text(path) as stream:
        stream.write("\n".join(lines) + "\n")


def _read_model(path: str) -> tuple[str, "Model"]:
    from dualsvm._libsvm.model_file import read_model_text

    failure = f"can't open model file {path}"
    with failing_as(failure):
        try:
            return read_model_text(path)
        except ValueError as error:
            message = f"{failure}\n{error}"
            if path.endswith(".dsvm"):
                message += "\nA model from `dualsvm fit` or dualsvm.save goes to `dualsvm predict`"
            raise Exit(message) from error


def _probability_notes(model: "Model", wanted: bool) -> list[str]:
    """The lines that svm-predict prints about probabilities. The misspelling is LIBSVM's."""
    from dualsvm._libsvm.commands.lines import laplace_lines

    if all(part is None for part in (model.prob_a, model.laplace_scale, model.density_marks)):
        if wanted:
            raise Exit("Model does not support probabiliy estimates\nTrain it with -b 1")
        return []
    if not wanted:
        return ["Model supports probability estimates, but disabled in prediction."]
    return [] if model.laplace_scale is None else list(laplace_lines(f"{model.laplace_scale:g}"))


def _estimator_and_rows(
    svm_type: str, model: "Model", data: "LibsvmData", path: str, device: str
) -> tuple[Any, "Matrix"]:
    """An estimator for the model, and the data in the form that it takes.

    The estimator's classes are positions in the file's order, which settles tied votes.
    """
    with importing():
        import numpy as np

        from dualsvm._kernels.columns import gather_columns, used_columns
        from dualsvm._libsvm.estimators import as_estimator
        from dualsvm._libsvm.precomputed import kernel_values

    if model.kernel.is_formula:
        columns = used_columns(model.vectors, data.features)
        X = gather_columns(data.features, columns)
        vectors = gather_columns(model.vectors, columns)
        model = replace(model, vectors=vectors, shape_fit=vectors.shape)
    else:
        serials, support = np.unique(model.support + 1, return_inverse=True)
        if len(serials) == 0:  # A model without support vectors still needs one column of X.
            serials = np.array([0])
        X = kernel_values(data, serials, path)
        model = replace(model, support=support, shape_fit=(X.shape[1], X.shape[1]))
    if model.classes is not None:
        model = replace(model, classes=np.arange(len(model.classes)))
    return as_estimator(svm_type, model, device=device), X


def _predictions(svm_type: str, estimator: Any, X: "Matrix", model: "Model") -> "Floats":
    if svm_type == "one_class":
        return _one_class_labels(_unrounded(estimator, X))
    predicted = estimator.predict(X)
    return predicted if model.classes is None else model.classes[predicted]


def _one_class_labels(decisions: "Floats") -> "Floats":
    """For LIBSVM, a row on the boundary itself is an outlier."""
    import numpy as np

    return np.where(decisions > 0, 1, -1)


def _unrounded(estimator: Any, X: "Matrix") -> "Floats":
    """A one-class model's values. `decision_function` would give 0 for those just inside."""
    values: Floats = estimator._decide(X, lambda values: values[:, 0])
    return values


def _with_probabilities(estimator: Any, X: "Matrix", model: "Model") -> tuple["Floats", list[str]]:
    """The predicted labels, and the lines of the output file under `-b 1`."""
    import numpy as np

    from dualsvm._libsvm.probability import class_probabilities, normal_probability

    if model.density_marks is not None:
        decisions = _unrounded(estimator, X)
        normal = normal_probability(decisions, model.density_marks)
        predicted = _one_class_labels(decisions)
        header = "label normal outlier"
        probabilities = np.column_stack([normal, 1 - normal])
    else:
        assert model.classes is not None
        decisions = estimator.set_params(decision_function_shape="ovo").decision_function(X)
        probabilities = class_probabilities(decisions, model)
        predicted = model.classes[probabilities.argmax(axis=1)]
        header = "labels " + " ".join(str(label) for label in model.classes)
    line_format = "%d" + " %g" * probabilities.shape[1]
    lines = [header]
    for label, row in zip(predicted.tolist(), probabilities.tolist(), strict=True):
        lines.append(line_format % (label, *row))
    return predicted, lines
