"""dualsvm-train's command line. The solver loads only after the data are read."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dualsvm._libsvm.commands.settings import read_settings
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
    flags={**{f"-{letter}": 1 for letter in "stdgrcnpmehbwv"}, "-q": 0, "--device": 1},
    file_counts=(1, 2),
)


def main(argv: Sequence[str] | None = None) -> int:
    return COMMAND.run(_train, argv)


def _train(arguments: Arguments) -> None:
    settings, folds = read_settings(arguments), arguments.integer("-v", 0)
    if arguments.has("-v") and folds < 2:
        raise Exit("n-fold cross validation: n must >= 2", show_usage=True)
    source, *named = arguments.files
    target = named[0] if named else f"{'stdin' if source == '-' else Path(source).name}.model"

    with importing():
        from dualsvm._libsvm.data_file import read_libsvm_data

    with failing_as(f"can't open input file {source}"):
        data = read_libsvm_data(source)
    settings.check()
    if not folds:
        check_output(target, [source], f"can't save model to file {target}")

    with importing():
        from dualsvm._libsvm.commands import fit as libsvm_fit
        from dualsvm._libsvm.commands import lines as libsvm_lines
        from dualsvm._libsvm.model_file import write_model_text
        from dualsvm._problems.weight_vectors import for_kernel_predictors

    job = libsvm_fit.prepare(data, settings, source)
    if folds:
        predicted = job.cross_validate(folds)
        print(*libsvm_lines.validation_lines(job.svm_type, predicted, job.y), sep="\n")
        return
    model = job.fit()
    write = partial(write_model_text, job.svm_type, for_kernel_predictors(model))
    save_output(target, write, f"can't save model to file {target}")
    if not arguments.has("-q"):
        print(*libsvm_lines.training_lines(job.svm_type, model, job.class_sizes), sep="\n")
