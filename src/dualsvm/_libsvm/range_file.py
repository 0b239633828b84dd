"""svm-scale's range file.

If the labels are scaled, it starts with a line `y`, a line with their lower and upper limits, and
a line with their minimum and maximum. Then come a line `x`, a line with the features' limits, and
for each feature a line with its index, minimum and maximum.
"""

from itertools import chain

import numpy as np

from dualsvm._libsvm.data_file import parse_index
from dualsvm._libsvm.ranges import LabelRange, Ranges
from dualsvm._libsvm.text import LineError, parse_number, read_blocks
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.text_files import write_text


def write_ranges(ranges: Ranges, path: FilePath) -> None:
    with write_text(path) as stream:
        if ranges.labels is not None:
            stream.write("y\n")
            stream.write(f"{ranges.labels.lower:.17g} {ranges.labels.upper:.17g}\n")
            stream.write(f"{ranges.labels.minimum:.17g} {ranges.labels.maximum:.17g}\n")
        stream.write("x\n")
        stream.write(f"{ranges.lower:.17g} {ranges.upper:.17g}\n")
        features = zip(ranges.indices, ranges.minima, ranges.maxima, strict=True)
        for index, minimum, maximum in features:
            stream.write(f"{index} {minimum:.17g} {maximum:.17g}\n")


def read_ranges(path: FilePath) -> Ranges:
    parser = _RangeParser()
    lines = chain.from_iterable(read_blocks(path))
    for line_number, line in enumerate(lines, 1):
        words = line.partition("#")[0].split()
        if not words:
            continue
        try:
            parser.take(words)
        except ValueError as error:
            raise LineError(path, line_number, error) from None
    if not parser.x_numbers:
        raise ValueError(f"{path} needs a line `x`, and then the lower and upper limits")

    lower, upper = parser.x_numbers
    varying = [
        (index, minimum, maximum)
        for index, (minimum, maximum) in sorted(parser.features.items())
        if minimum != maximum
    ]
    indices, minima, maxima = np.array(varying).reshape(-1, 3).T
    labels = None if parser.y_numbers is None else LabelRange._make(parser.y_numbers)
    return Ranges(lower, upper, indices.astype(np.int32), minima, maxima, labels)


class _RangeParser:
    """Takes a range file's lines in turn. A section's numbers are None until its heading comes."""

    def __init__(self) -> None:
        self.y_numbers: list[float] | None = None
        self.x_numbers: list[float] | None = None
        self.features: dict[int, list[float]] = {}

    def take(self, words: list[str]) -> None:
        if words == ["y"] and self.y_numbers is None and self.x_numbers is None:
            self.y_numbers = []
        elif self.y_numbers is not None and len(self.y_numbers) < 4:
            self.y_numbers += _parse_ends(words)
        elif self.x_numbers is None:
            if words != ["x"]:
                raise ValueError("the line `x` belongs here. Is this a range file?")
            self.x_numbers = []
        elif not self.x_numbers:
            self.x_numbers = _parse_ends(words)
        else:
            index = parse_index(words[0])
            if index in self.features:
                raise ValueError(f"feature {index} has a range already")
            self.features[index] = _parse_ends(words[1:])


def _parse_ends(words: list[str]) -> list[float]:
    if len(words) != 2:
        raise ValueError("a range needs two numbers: its lower and its upper end")
    return [parse_number(word, "the end of a range") for word in words]
