"""dualsvm-train's command line. The solver loads only after the data are read."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dualsvm._libsvm.commands.options import read_options
from dualsvm._libsvm.commands.shell import (
    Arguments,
    Command,
    Exit,
    check_output,
    failing_as,
    importing,
    save_output,
)

COMMAND = Command(
    name="dualsvm-train",
    usage="""\
Usage: dualsvm-train [options] training_set_file [model_file]
Train an SVM on a LIBSVM data file, and write a LIBSVM model file.

options:
  -s type      0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
  -t kernel    0 linear       u.v
               1 polynomial   (gamma u.v + coef0)^degree
               2 RBF          exp(-gamma |u - v|^2) (default)
               3 sigmoid      tanh(gamma u.v + coef0)
               4 precomputed  the file holds the kernel's values
  -d degree    default 3
  -g gamma     default 1 / the largest feature index
  -r coef0     default 0
  -c cost      C of types 0, 3 and 4 (default 1; inf for a hard margin)
  -n nu        of types 1, 2 and 4 (default 0.5)
  -p epsilon   half-width of type 3's tube (default 0.1)
  -m size      kernel cache in MB (default: a share of the machine's memory)
  -e tol       bound on the KKT violation and the relative duality gap (default 0.001)
  -h 0|1       shrinking (default 1)
  -b 0|1       also fit a probability model (default 0)
  -wi weight   multiply C by weight for the class labelled i, as in -w-1 5 (type 0)
  -v n         print an n-fold cross-validated score, and write no model
  -q           print nothing but that score, warnings and errors
  --device D   cpu (default) or cuda
  --help, --version

The data may be compressed (.gz, .bz2, .xz) or a pipe; - is standard input.""",
    flags={f"-{letter}": 1 for letter in "stdgrcnpmehbwv"} | {"-q": 0, "--device": 1},
    file_counts=(1, 2),
)


def main(argv: Sequence[str] | None = None) -> int:
    return COMMAND.run(_train, argv)


def _train(arguments: Arguments) -> None:
    options = read_options(arguments)
    n_folds = arguments.integer("-v", 0)
    cross_validates = arguments.has("-v")
    if cross_validates and n_folds < 2:
        raise Exit("n-fold cross validation: n must >= 2", show_usage=True)
    data_path = arguments.files[0]
    model_path = _model_path(arguments.files)
    cannot_save = f"can't save model to file {model_path}"

    with importing():
        from dualsvm._libsvm.data_file import read_libsvm_data

    with failing_as(f"can't open input file {data_path}"):
        data = read_libsvm_data(data_path)
    options.check()
    if not cross_validates:
        check_output(model_path, [data_path], cannot_save)

    with importing():
        from dualsvm._libsvm.commands.fit import prepare
        from dualsvm._libsvm.commands.lines import training_lines, validation_lines
        from dualsvm._libsvm.model_file import write_model_text
        from dualsvm._problems.weight_vectors import for_kernel_predictors

    job = prepare(data, options, data_path)
    if cross_validates:
        predicted = job.cross_validate(n_folds)
        print("\n".join(validation_lines(job.svm_type, predicted, job.y)))
        return
    model = job.fit()
    write = partial(write_model_text, job.svm_type, for_kernel_predictors(model))
    save_output(model_path, write, cannot_save)
    if not arguments.has("-q"):
        print("\n".join(training_lines(job.svm_type, model, job.class_sizes)))


def _model_path(files: list[str]) -> str:
    """By default, the model is named after the data and goes in the current folder."""
    if len(files) == 2:
        return files[1]
    return "stdin.model" if files[0] == "-" else f"{Path(files[0]).name}.model"
