"""svm-scale's range file."""

import numpy as np

from dualsvm._libsvm.data_file import parse_index
from dualsvm._libsvm.ranges import Ranges
from dualsvm._libsvm.text import LineError, parse_number, read_blocks
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.text_files import write_text


def write_ranges(ranges: Ranges, path: FilePath) -> None:
    with write_text(path) as stream:
        if ranges.target:
            stream.write("y\n{:.17g} {:.17g}\n{:.17g} {:.17g}\n".format(*ranges.target))
        stream.write("x\n{:.17g} {:.17g}\n".format(*ranges.limits))
        for row in zip(ranges.indices, ranges.minima, ranges.maxima, strict=True):
            stream.write("{} {:.17g} {:.17g}\n".format(*row))


def read_ranges(path: FilePath) -> Ranges:
    parser = _RangeParser()
    lines = (line for block in read_blocks(path) for line in block)
    for number, line in enumerate(lines, 1):
        try:
            if words := line.partition("#")[0].split():
                parser.take(words)
        except ValueError as error:
            raise LineError(path, number, error) from None
    if len(parser.bounds.get("x", ())) != 2:
        raise ValueError(f"{path} needs a line `x`, and then the lower and upper limits")
    rows = sorted((index, *ends) for index, ends in parser.features.items() if ends[0] != ends[1])
    indices, minima, maxima = np.array(rows).reshape(-1, 3).T
    lower, upper = parser.bounds["x"]
    target = tuple(parser.bounds.get("y", ())) or None
    return Ranges((lower, upper), indices.astype(np.int32), minima, maxima, target)


class _RangeParser:
    def __init__(self) -> None:
        self.bounds: dict[str, list[float]] = {}
        self.features: dict[int, list[float]] = {}

    def take(self, words: list[str]) -> None:
        if words == ["y"] and not self.bounds:
            self.bounds["y"] = []
        elif "y" in self.bounds and len(self.bounds["y"]) < 4:
            self.bounds["y"] += _parse_ends(words)
        elif "x" not in self.bounds:
            if words != ["x"]:
                raise ValueError("the line `x` belongs here. Is this a range file?")
            self.bounds["x"] = []
        elif not self.bounds["x"]:
            self.bounds["x"] = _parse_ends(words)
        elif (index := parse_index(words[0])) in self.features:
            raise ValueError(f"feature {index} has a range already")
        else:
            self.features[index] = _parse_ends(words[1:])


def _parse_ends(words: list[str]) -> list[float]:
    if len(words) != 2:
        raise ValueError("a range needs two numbers: its lower and its upper end")
    return [parse_number(word, "the end of a range") for word in words]
