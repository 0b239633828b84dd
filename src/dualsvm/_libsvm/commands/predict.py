"""dualsvm-predict. Its imports wait until the command line is understood."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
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

    source, model_path, target = arguments.files
    probability, device = arguments.integer("-b", 0), arguments.device
    if probability not in (0, 1):
        raise ValueError("the value of -b must be 0 or 1")
    with failing_as(f"can't open input file {source}"):
        data = read_libsvm_data(source)
    check_output(target, [source, model_path], f"can't open output file {target}")
    svm_type, model = _read_model(model_path)
    notes = _probability_notes(model, bool(probability))

    estimator, X = _estimator_and_rows(svm_type, model, data, source, device)
    if probability and model.laplace_scale is None:
        predicted, lines = _with_probabilities(estimator, X, model)
    else:
        predicted = _predictions(svm_type, estimator, X, model)
        lines = [f"{value:.17g}" for value in predicted.tolist()]
    save_output(target, partial(_write_lines, lines), f"can't open output file {target}")
    if not arguments.has("-q"):
        print(*notes, *score_lines(svm_type, predicted, data.labels), sep="\n")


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
            hint = "\nA model from `dualsvm fit` or dualsvm.save goes to `dualsvm predict`"
            raise Exit(f"{failure}\n{error}{hint if path.endswith('.dsvm') else ''}") from error


def _probability_notes(model: "Model", wanted: bool) -> list[str]:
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
    """The estimator's classes are positions in the file's order, which settles tied votes."""
    with importing():
        import numpy as np

        from dualsvm._kernels.columns import gather_columns, used_columns
        from dualsvm._libsvm.estimators import as_estimator
        from dualsvm._libsvm.precomputed import kernel_values

    if model.kernel.is_formula:
        columns = used_columns(model.vectors, data.features)
        X, vectors = gather_columns(data.features, columns), gather_columns(model.vectors, columns)
        model = replace(model, vectors=vectors, shape_fit=vectors.shape)
    else:
        serials, support = np.unique(model.support + 1, return_inverse=True)
        X = kernel_values(data, serials if len(serials) else np.array([0]), path)
        model = replace(model, support=support, shape_fit=(X.shape[1], X.shape[1]))
    if model.classes is not None:
        model = replace(model, classes=np.arange(len(model.classes)))
    return as_estimator(svm_type, model, device=device), X


def _predictions(svm_type: str, estimator: Any, X: "Matrix", model: "Model") -> "Floats":
    if svm_type == "one_class":  # for LIBSVM the boundary itself is outside
        return 2 * (_unrounded(estimator, X) > 0) - 1
    predicted = estimator.predict(X)
    return predicted if model.classes is None else model.classes[predicted]


def _unrounded(estimator: Any, X: "Matrix") -> "Floats":
    """A one-class model's values. `decision_function` would give 0 for those just inside."""
    values: Floats = estimator._decide(X, lambda values: values[:, 0])
    return values


def _with_probabilities(estimator: Any, X: "Matrix", model: "Model") -> tuple["Floats", list[str]]:
    import numpy as np

    from dualsvm._libsvm.probability import class_probabilities, normal_probability

    if model.density_marks is not None:
        decisions = _unrounded(estimator, X)
        normal = normal_probability(decisions, model.density_marks)
        header, predicted = "label normal outlier", np.where(decisions > 0, 1, -1)
        probabilities = np.column_stack([normal, 1 - normal])
    else:
        assert model.classes is not None
        decisions = estimator.set_params(decision_function_shape="ovo").decision_function(X)
        probabilities = class_probabilities(decisions, model)
        predicted = model.classes[probabilities.argmax(axis=1)]
        header = " ".join(["labels", *map(str, model.classes)])
    row = "%d" + " %g" * probabilities.shape[1]
    table = zip(predicted.tolist(), probabilities.tolist(), strict=True)
    return predicted, [header, *(row % (label, *values) for label, values in table)]
