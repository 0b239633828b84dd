"""dualsvm-scale. NumPy and SciPy load only after the command line is understood."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from dualsvm._libsvm.commands.shell import (
    Arguments,
    Command,
    Exit,
    check_output,
    failing_as,
    save_output,
    warn,
)
from dualsvm._libsvm.text import LineError, parse_number

if TYPE_CHECKING:
    from dualsvm._libsvm.data_file import LibsvmData
    from dualsvm._libsvm.ranges import Ranges

COMMAND = Command(
    name="dualsvm-scale",
    usage="""\
Usage: dualsvm-scale [options] data_filename
Map each feature of a LIBSVM data file linearly on to a range, and print the result.

options:
  -l lower            what a feature's minimum becomes (default -1; 0 keeps sparse data sparse)
  -u upper            what its maximum becomes (default 1)
  -y y_lower y_upper  scale the labels too
  -s file             save the ranges
  -r file             use saved ranges, as test data must
  --help, --version

The data may be compressed (.gz, .bz2, .xz) or a pipe; - is standard input.""",
    flags={"-l": 1, "-u": 1, "-y": 2, "-s": 1, "-r": 1},
    file_counts=(1,),
    unknown_option="unknown option\n{}",
)


def main(argv: Sequence[str] | None = None) -> int:
    return COMMAND.run(_scale, argv)


def _scale(arguments: Arguments) -> None:
    from dualsvm._libsvm.range_file import write_ranges
    from dualsvm._libsvm.ranges import LabelRange, measure_features

    data_path = arguments.files[0]
    lower = arguments.number("-l", -1.0)
    upper = arguments.number("-u", 1.0)
    y_limits = [parse_number(word, "a value of -y") for word in arguments.get("-y") or ()]
    if lower >= upper or (y_limits and y_limits[0] >= y_limits[1]):
        raise Exit("inconsistent lower/upper specification")
    restore_path = arguments.text("-r")
    save_path = arguments.text("-s")
    if restore_path is not None and save_path is not None:
        raise Exit("cannot use -r and -s simultaneously")
    if save_path is not None:
        check_output(save_path, [data_path], f"can't open file {save_path}")

    data = _read_data(data_path)
    ranges = measure_features(data.features, lower, upper)
    if restore_path is not None:
        ranges = _restore(restore_path, ranges, data_path)
    if y_limits and ranges.labels is None:
        labels = LabelRange(y_limits[0], y_limits[1], data.labels.min(), data.labels.max())
        ranges = replace(ranges, labels=labels)
    if save_path is not None:
        save_output(save_path, partial(write_ranges, ranges), f"can't open file {save_path}")
    _print_scaled(data, ranges)


def _read_data(path: str) -> "LibsvmData":
    from dualsvm._libsvm.data_file import LabelError, read_libsvm_data

    with failing_as(f"can't open file {path}"):
        try:
            return read_libsvm_data(path)
        except LineError as error:
            if isinstance(error.args[-1], LabelError):
                raise Exit(f"ERROR: failed to read labels\n{error}", 255) from error
            raise


def _restore(path: str, measured: "Ranges", data_path: str) -> "Ranges":
    """Read saved ranges, and warn of each feature that varies in the data but has none."""
    from dualsvm._libsvm.range_file import read_ranges

    with failing_as(f"can't open file {path}"):
        try:
            ranges = read_ranges(path)
        except ValueError as error:
            raise Exit(f"ERROR: failed to read scaling parameters\n{error}", 255) from error
    for index in sorted(set(measured.indices.tolist()) - set(ranges.indices.tolist())):
        warn(
            f"feature index {index} appeared in file {data_path} was not seen in the scaling "
            f"factor file {path}. The feature is scaled to 0."
        )
    return ranges


def _print_scaled(data: "LibsvmData", ranges: "Ranges") -> None:
    from dualsvm._libsvm.data_file import format_rows
    from dualsvm._libsvm.ranges import rescale, scale_features

    labels = data.labels
    if ranges.labels is not None:
        lower, upper, minimum, maximum = ranges.labels
        labels = rescale(labels, lower, upper, minimum, maximum)
    start = 0
    nonzeros = 0
    for chunk in scale_features(data.features, ranges):
        stop = start + chunk.shape[0]
        sys.stdout.writelines(format_rows(labels[start:stop, None], chunk, "%g"))
        start = stop
        nonzeros += chunk.nnz
    if nonzeros > data.features.nnz:
        warn(
            f"original #nonzeros {data.features.nnz}\n       > new      #nonzeros {nonzeros}\n"
            "To keep non-negative sparse features sparse, use -l 0"
        )
