"""LIBSVM's model file.

The Model here is the file as it stands: classes in the file's order, which need not be sorted,
and CSR support vectors in which column j holds index j.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from dualsvm._io import limits
from dualsvm._io.liblinear import refuse_liblinear_model
from dualsvm._kernels.kernel import FAMILIES, Kernel
from dualsvm._libsvm.class_pairs import libsvm_sign
from dualsvm._libsvm.data_file import ParsedLines, format_rows, parse_rows
from dualsvm._libsvm.precomputed import serial_numbers
from dualsvm._libsvm.text import LineError, parse_integer, parse_number, read_blocks
from dualsvm._problems.model import Model
from dualsvm._runtime.containers import csr
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.text_files import write_text
from dualsvm._runtime.wording import quote

# These are in the order of the values of -s and of -t. A kernel has a type in the file, and a
# name in Python.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_TYPES = ("linear", "polynomial", "rbf", "sigmoid", "precomputed")
KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")
CLASSIFIERS = ("c_svc", "nu_svc")
REGRESSORS = ("epsilon_svr", "nu_svr")
KERNEL_PARAMETERS = {name: FAMILIES[name].parameters for name in KERNEL_NAMES}

Header = dict[str, list[Any]]  # the values that follow each key

_CHOICES = {"svm_type": SVM_TYPES, "kernel_type": KERNEL_TYPES}
_INTEGER_KEYS = ("degree", "nr_class", "total_sv", "label", "nr_sv")
_REAL_KEYS = ("gamma", "coef0", "rho", "probA", "probB", "prob_density_marks")


def write_model_text(svm_type: str, model: Model, path: FilePath) -> None:
    """Write a model whose classes and indices are already as the file must have them."""
    kernel = model.kernel
    sign = libsvm_sign(model.n_support)
    header = {key: getattr(kernel, key) for key in KERNEL_PARAMETERS[kernel.name]}
    header |= {
        "nr_class": max(2, len(model.n_support)),
        "total_sv": len(model.support),
        "rho": -sign * model.intercept,
        "label": model.classes,
        "probA": model.laplace_scale if model.prob_a is None else model.prob_a,
        "probB": model.prob_b,
        "prob_density_marks": model.density_marks,
        "nr_sv": None if model.classes is None else model.n_support,
    }
    # With a precomputed kernel, a support vector is written as 0:its serial number.
    vectors = model.vectors if kernel.is_formula else csr(model.support[:, None] + 1)
    # Here and below, adding 0.0 turns -0.0 into 0.0.
    coefficients = sign * model.dual_coef.T + 0.0
    with write_text(path) as stream:
        stream.write(f"svm_type {svm_type}\n")
        stream.write(f"kernel_type {KERNEL_TYPES[KERNEL_NAMES.index(kernel.name)]}\n")
        for key, values in header.items():
            if values is not None:
                words = [f"{value + 0.0:.17g}" for value in np.ravel(values)]
                stream.write(f"{key} {' '.join(words)}\n")
        stream.write("SV\n")
        # LIBSVM rounds features to eight digits. We write the shortest form that reads back
        # exactly, which is no longer for data that had eight digits or fewer.
        lines = format_rows(coefficients, vectors, "%r")
        stream.writelines(line.replace(".0 ", " ") for line in lines)


def read_model_text(path: FilePath) -> tuple[str, Model]:
    """Return the file's SVM type and its model. A fault in it raises ValueError."""
    blocks = read_blocks(path, is_model=True)
    header, rest_of_block, next_line = _read_header(blocks, path)
    try:
        _check_header(header)
    except ValueError as error:
        raise ValueError(f"{path} is not a usable LIBSVM model: {error}") from None
    n_coefficients = header["nr_class"][0] - 1
    rows = parse_rows(chain([rest_of_block], blocks), path, n_coefficients, next_line)
    if len(rows.line_numbers) != header["total_sv"][0]:
        raise ValueError(
            f"{path} is truncated or damaged: total_sv is {header['total_sv'][0]}, but "
            f"{len(rows.line_numbers)} support vectors follow"
        )
    return header["svm_type"][0], _assemble(header, rows, path)


def _read_header(blocks: Iterator[list[str]], path: FilePath) -> tuple[Header, list[str], int]:
    """Return the header, the rest of the block in which it ends, and the next line's number."""
    header: Header = {}
    line_number = 0
    for block in blocks:
        for position, line in enumerate(block):
            line_number += 1
            words = line.partition("#")[0].split()
            if not words:
                continue
            if words == ["SV"]:
                return header, block[position + 1 :], line_number + 1
            key = words[0]
            refuse_liblinear_model(key, path)
            try:
                if key in header:
                    raise ValueError(f"{key} appears twice")
                header[key] = _parse_values(key, words[1:])
            except ValueError as error:
                raise LineError(path, line_number, error) from None
    raise ValueError(f"{path} is truncated, or is not a LIBSVM model: it has no line `SV`")


def _parse_values(key: str, words: list[str]) -> list[Any]:
    if key in _CHOICES:
        if len(words) != 1 or words[0] not in _CHOICES[key]:
            raise ValueError(f"{key} must be one of {', '.join(_CHOICES[key])}")
        return words
    if key in _REAL_KEYS:
        return [parse_number(word, key) for word in words]
    if key not in _INTEGER_KEYS:
        raise ValueError(f"{quote(key)} is not a key of a LIBSVM model. Is this a model file?")
    values = [parse_integer(word, key) for word in words]
    if key != "label" and min(values, default=0) < 0:
        raise ValueError(f"{key} cannot be negative")
    if key == "nr_class":
        limits.check_class_count(max(values, default=0))
    return values


def _check_header(header: Header) -> None:
    """Raise a ValueError unless the header has the keys that its type needs, and they agree."""
    for key in ("svm_type", "kernel_type", "nr_class", "total_sv"):
        _require_values(header, key, 1)
    svm_type = header["svm_type"][0]
    n_classes = header["nr_class"][0]
    if n_classes < 2:
        raise ValueError("it was trained on a single class")
    if svm_type not in CLASSIFIERS and n_classes != 2:
        raise ValueError(f"nr_class must be 2 for {svm_type}")

    n_pairs = n_classes * (n_classes - 1) // 2
    _require_values(header, "rho", n_pairs)
    for key in KERNEL_PARAMETERS[_kernel_name(header)]:
        _require_values(header, key, 1)
    optional = {"probA": n_pairs, "probB": n_pairs, "prob_density_marks": limits.DENSITY_MARKS}
    for key, count in optional.items():
        if key in header:
            _require_values(header, key, count)
    if header.get("gamma") and header["gamma"][0] < 0:
        raise ValueError("gamma cannot be negative")

    if svm_type in CLASSIFIERS:
        _require_values(header, "label", n_classes)
        _require_values(header, "nr_sv", n_classes)
        if len(set(header["label"])) != n_classes:
            raise ValueError("a label appears twice")
        if sum(header["nr_sv"]) != header["total_sv"][0]:
            raise ValueError("nr_sv does not add up to total_sv")
        if ("probA" in header) != ("probB" in header):
            raise ValueError("probA and probB must come together")


def _require_values(header: Header, key: str, count: int) -> None:
    if key not in header:
        raise ValueError(f"its header lacks {key}")
    if len(header[key]) != count:
        raise ValueError(f"{key} has {len(header[key])} values, and needs {count}")


def _kernel_name(header: Header) -> str:
    return KERNEL_NAMES[KERNEL_TYPES.index(header["kernel_type"][0])]


def _assemble(header: Header, rows: ParsedLines, path: FilePath) -> Model:
    """The Model of a checked header and the lines of its support vectors."""
    svm_type = header["svm_type"][0]
    kernel_name = _kernel_name(header)
    kernel_parameters = {key: header[key][0] for key in KERNEL_PARAMETERS[kernel_name]}
    arrays = {key: np.array(values) for key, values in header.items()}
    if kernel_name == "precomputed":
        serials = serial_numbers(rows.matrix(), rows.line_numbers, limits.MAX_FEATURE_INDEX, path)
        support = serials - 1
        vectors = np.empty((0, 0))
        n_rows = int(support.max(initial=0)) + 1
        shape_fit = (n_rows, n_rows)
    else:
        support = np.arange(len(rows.line_numbers))
        vectors = rows.matrix()
        shape_fit = vectors.shape
    n_support = arrays["nr_sv" if svm_type in CLASSIFIERS else "total_sv"]
    sign = libsvm_sign(n_support)
    model = Model(
        kernel=Kernel(kernel_name, **kernel_parameters),
        shape_fit=shape_fit,
        support=support.astype(np.int32),
        vectors=vectors,
        n_support=n_support.astype(np.int32),
        dual_coef=np.ascontiguousarray(sign * rows.leading.T),
        intercept=-sign * arrays["rho"],
        open_width=True,
    )
    if svm_type in CLASSIFIERS:
        return replace(
            model, classes=arrays["label"], prob_a=arrays.get("probA"), prob_b=arrays.get("probB")
        )
    if svm_type in REGRESSORS:
        return replace(model, laplace_scale=header["probA"][0] if "probA" in header else None)
    return replace(model, density_marks=arrays.get("prob_density_marks"))
