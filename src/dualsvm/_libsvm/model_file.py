"""LIBSVM's model file.

The Model here is the file as it stands: classes in the file's order, which need not be sorted,
and CSR support vectors in which column j holds index j.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from dualsvm._io import limits
from dualsvm._io.liblinear import refuse_liblinear_model
from dualsvm._io.limits import DENSITY_MARKS
from dualsvm._kernels.kernel import FAMILIES, Kernel
from dualsvm._libsvm.class_pairs import libsvm_sign
from dualsvm._libsvm.data_file import Rows, format_rows, parse_rows
from dualsvm._libsvm.precomputed import serial_numbers
from dualsvm._libsvm.text import LineError, parse_integer, parse_number, read_blocks
from dualsvm._problems.model import Model
from dualsvm._runtime.containers import csr
from dualsvm._runtime.files import FilePath
from dualsvm._runtime.text_files import write_text
from dualsvm._runtime.wording import quote

# In the order of -s and -t.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_TYPES = ("linear", "polynomial", "rbf", "sigmoid", "precomputed")
KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")
CLASSIFIERS, REGRESSORS = SVM_TYPES[:2], SVM_TYPES[3:]
KERNEL_PARAMETERS = {name: FAMILIES[name].parameters for name in KERNEL_NAMES}

_CHOICES = {"svm_type": SVM_TYPES, "kernel_type": KERNEL_TYPES}
_INTEGER_KEYS = ("degree", "nr_class", "total_sv", "label", "nr_sv")
_REAL_KEYS = ("gamma", "coef0", "rho", "probA", "probB", "prob_density_marks")


def write_model_text(svm_type: str, model: Model, path: FilePath) -> None:
    kernel, sign = model.kernel, libsvm_sign(model.n_support)
    header = {
        **{key: getattr(kernel, key) for key in KERNEL_PARAMETERS[kernel.name]},
        "nr_class": max(2, len(model.n_support)),
        "total_sv": len(model.support),
        "rho": -sign * model.intercept,
        "label": model.classes,
        "probA": model.laplace_scale if model.prob_a is None else model.prob_a,
        "probB": model.prob_b,
        "prob_density_marks": model.density_marks,
        "nr_sv": None if model.classes is None else model.n_support,
    }
    vectors = model.vectors if kernel.is_formula else csr(model.support[:, None] + 1)
    with write_text(path) as stream:
        stream.write(f"svm_type {svm_type}\n")
        stream.write(f"kernel_type {KERNEL_TYPES[KERNEL_NAMES.index(kernel.name)]}\n")
        for key, values in header.items():
            if values is not None:
                # Adding 0 turns -0 into 0.
                print(key, *(f"{value + 0.0:.17g}" for value in np.ravel(values)), file=stream)
        stream.write("SV\n")
        # LIBSVM rounds features to eight digits. The shortest exact form is as short on such data.
        lines = format_rows(sign * model.dual_coef.T + 0.0, vectors, "%r")
        stream.writelines(line.replace(".0 ", " ") for line in lines)


def read_model_text(path: FilePath) -> tuple[str, Model]:
    """Return the file's SVM type and its model. A fault in it raises ValueError."""
    blocks = read_blocks(path, is_model=True)
    header, rest, next_line = _read_header(blocks, path)
    try:
        _check_header(header)
    except ValueError as error:
        raise ValueError(f"{path} is not a usable LIBSVM model: {error}") from None
    rows = parse_rows(chain([rest], blocks), path, header["nr_class"][0] - 1, next_line)
    if len(rows.lines) != header["total_sv"][0]:
        raise ValueError(
            f"{path} is truncated or damaged: total_sv is {header['total_sv'][0]}, but "
            f"{len(rows.lines)} support vectors follow"
        )
    return header["svm_type"][0], _assemble(header, rows, path)


def _read_header(
    blocks: Iterator[list[str]], path: FilePath
) -> tuple[dict[str, list[Any]], list[str], int]:
    """Return the header, the rest of the block in which it ends, and the next line's number."""
    header: dict[str, list[Any]] = {}
    number = 0
    for block in blocks:
        for position, line in enumerate(block, 1):
            number += 1
            key, *words = line.partition("#")[0].split() or [""]
            refuse_liblinear_model(key, path)
            if key == "SV" and not words:
                return header, block[position:], number + 1
            try:
                if key in header:
                    raise ValueError(f"{key} appears twice")
                if key:
                    header[key] = _parse_values(key, words)
            except ValueError as error:
                raise LineError(path, number, error) from None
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


def _check_header(header: dict[str, list[Any]]) -> None:
    _check_lengths(header, dict.fromkeys(("svm_type", "kernel_type", "nr_class", "total_sv"), 1))
    (svm_type,), (classes,) = header["svm_type"], header["nr_class"]
    if classes < 2:
        raise ValueError("it was trained on a single class")
    if svm_type not in CLASSIFIERS and classes != 2:
        raise ValueError(f"nr_class must be 2 for {svm_type}")
    pairs = classes * (classes - 1) // 2
    _check_lengths(header, {"rho": pairs} | dict.fromkeys(KERNEL_PARAMETERS[_kernel(header)], 1))
    optional = {"probA": pairs, "probB": pairs, "prob_density_marks": DENSITY_MARKS}
    _check_lengths(header, {key: length for key, length in optional.items() if key in header})
    if header.get("gamma") and header["gamma"][0] < 0:
        raise ValueError("gamma cannot be negative")
    if svm_type in CLASSIFIERS:
        _check_lengths(header, {"label": classes, "nr_sv": classes})
        if len(set(header["label"])) != classes:
            raise ValueError("a label appears twice")
        if sum(header["nr_sv"]) != header["total_sv"][0]:
            raise ValueError("nr_sv does not add up to total_sv")
        if ("probA" in header) != ("probB" in header):
            raise ValueError("probA and probB must come together")


def _check_lengths(header: dict[str, list[Any]], lengths: dict[str, int]) -> None:
    for key, length in lengths.items():
        if key not in header:
            raise ValueError(f"its header lacks {key}")
        if len(header[key]) != length:
            raise ValueError(f"{key} has {len(header[key])} values, and needs {length}")


def _kernel(header: dict[str, list[Any]]) -> str:
    return KERNEL_NAMES[KERNEL_TYPES.index(header["kernel_type"][0])]


def _assemble(header: dict[str, list[Any]], rows: Rows, path: FilePath) -> Model:
    name, (svm_type,) = _kernel(header), header["svm_type"]
    arrays = {key: np.array(values) for key, values in header.items()}
    if name == "precomputed":
        support = serial_numbers(rows.matrix(), rows.lines, limits.MAX_FEATURE_INDEX, path) - 1
        vectors, size = np.empty((0, 0)), int(support.max(initial=0)) + 1
        shape = size, size
    else:
        support, vectors = np.arange(len(rows.lines)), rows.matrix()
        shape = vectors.shape
    extras: dict[str, Any]
    if svm_type in CLASSIFIERS:
        extras = {"classes": arrays["label"]}
        extras |= {"prob_a": arrays.get("probA"), "prob_b": arrays.get("probB")}
    elif svm_type in REGRESSORS:
        extras = {"laplace_scale": header.get("probA", [None])[0]}
    else:
        extras = {"density_marks": arrays.get("prob_density_marks")}
    n_support = arrays["nr_sv" if svm_type in CLASSIFIERS else "total_sv"]
    sign = libsvm_sign(n_support)
    return Model(
        kernel=Kernel(name, **{key: header[key][0] for key in KERNEL_PARAMETERS[name]}),
        shape_fit=shape,
        support=support.astype(np.int32),
        vectors=vectors,
        n_support=n_support.astype(np.int32),
        dual_coef=np.ascontiguousarray(sign * rows.leading.T),
        intercept=-sign * arrays["rho"],
        open_width=True,
        **extras,
    )
