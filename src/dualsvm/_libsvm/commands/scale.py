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
    from dualsvm._libsvm.ranges import measure_features

    limits = arguments.number("-l", -1.0), arguments.number("-u", 1.0)
    y_limits = [parse_number(word, "a value of -y") for word in arguments.get("-y") or ()]
    if limits[0] >= limits[1] or (y_limits and y_limits[0] >= y_limits[1]):
        raise Exit("inconsistent lower/upper specification")
    restore, save = arguments.get("-r"), arguments.get("-s")
    if restore and save:
        raise Exit("cannot use -r and -s simultaneously")
    if save:
        check_output(save[0], arguments.files, f"can't open file {save[0]}")

    data = _read_data(arguments.files[0])
    ranges = measure_features(data.features, limits)
    if restore:
        ranges = _restore(restore[0], ranges, arguments.files[0])
    if y_limits and not ranges.target:
        ranges = replace(ranges, target=(*y_limits, data.labels.min(), data.labels.max()))
    if save:
        save_output(save[0], partial(write_ranges, ranges), f"can't open file {save[0]}")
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
    if ranges.target:
        lower, upper, minimum, maximum = ranges.target
        labels = rescale(labels, lower, upper, minimum, maximum)
    start = nonzeros = 0
    for block in scale_features(data.features, ranges):
        stop = start + block.shape[0]
        sys.stdout.writelines(format_rows(labels[start:stop, None], block, "%g"))
        start, nonzeros = stop, nonzeros + block.nnz
    if nonzeros > data.features.nnz:
        warn(
            f"original #nonzeros {data.features.nnz}\n       > new      #nonzeros {nonzeros}\n"
            "To keep non-negative sparse features sparse, use -l 0"
        )
