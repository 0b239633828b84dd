"""The container of a saved model: a ZIP file with one JSON document and its NumPy arrays.

It holds data alone. Nothing in a file is imported, unpickled or evaluated.
"""

import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from dualsvm import __version__
from dualsvm._io import limits
from dualsvm._io.liblinear import refuse_liblinear_model
from dualsvm._runtime.compressed import Compressed
from dualsvm._runtime.files import DAMAGE, FilePath, atomic_path

FORMAT = "dualsvm"
VERSION = 3
DOCUMENT = "model.json"
_TAG = "$type"  # This key marks a JSON object that stands for a value which JSON lacks.
_ARRAY_KINDS = "biufSUMm"  # These are NumPy's kinds of numbers, strings and times.
_NPY_HEADER_BYTES = 256  # This is more than any array of ours needs.
_SPARSE_TYPES = ("csr_matrix", "csr_array")


class Refusal(ValueError):
    """A file that may well be intact, but that this release will not open."""


class Unstorable(TypeError):
    """A value that is not plain data."""


def write_archive(content: dict[str, Any], path: FilePath) -> None:
    """Write plain data, arrays and CSR matrices to a file, whole or not at all."""
    arrays: dict[str, NDArray[Any]] = {}
    header = {"format": FORMAT, "version": VERSION, "written_by": f"dualsvm {__version__}"}
    document = json.dumps(header | pack(content, "", arrays), indent=1, allow_nan=False).encode()
    if len(document) > limits.MAX_DOCUMENT_BYTES:
        raise ValueError(
            f"the model's names and settings take {len(document):,} bytes, above the limit of "
            f"{limits.MAX_DOCUMENT_BYTES:,}"
        )
    size = len(document) + sum(array.nbytes + _NPY_HEADER_BYTES for array in arrays.values())
    # The reader limits what a compressed file may unpack to, so a larger model is not compressed.
    is_small = size <= limits.MAX_UNPACKED_BYTES and _count_values(document) <= limits.MAX_VALUES
    method = zipfile.ZIP_DEFLATED if is_small else zipfile.ZIP_STORED
    with atomic_path(path) as draft, zipfile.ZipFile(draft, "w", method, compresslevel=1) as file:
        with file.open(DOCUMENT, "w") as member:
            member.write(document)
        for name, array in arrays.items():
            with file.open(name, "w", force_zip64=array.nbytes > 2**30) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def read_archive(path: FilePath, *, with_scipy: bool = True) -> dict[str, Any]:
    """Read what `write_archive` wrote. Without SciPy, a sparse matrix comes as `Compressed`."""
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as file:
                size_on_disk = os.fstat(stream.fileno()).st_size
                _check_sizes(file, size_on_disk)
                with file.open(DOCUMENT) as member:
                    document = _parsed(member.read(limits.MAX_DOCUMENT_BYTES + 1), size_on_disk)
                _check_version(document)
                return _Unpacker(file, with_scipy).unpack(document)
        except DAMAGE as error:
            if stream.seekable():
                stream.seek(0)
                refuse_liblinear_model(stream.read(64).decode("utf-8-sig", "replace"), path)
            raise explain_failure(path, error) from error


def explain_failure(path: FilePath, error: Exception) -> ValueError:
    """The error that a user sees for one that reading the file raised."""
    if isinstance(error, Refusal):
        return ValueError(f"{path} {error}")
    if isinstance(error, zipfile.BadZipFile) and "not a zip file" in str(error):
        return ValueError(
            f"{path} is truncated, or is not a dualsvm model. A model in LIBSVM's format opens "
            "with load_libsvm_model or dualsvm-predict"
        )
    cause = f"missing: {error.args[0]}" if isinstance(error, KeyError) else str(error)
    return ValueError(f"{path} is corrupt, or is not a dualsvm model ({cause[:200]})")


def _check_sizes(file: zipfile.ZipFile, size_on_disk: int) -> None:
    members = file.infolist()
    # The other methods unpack without a bound, whatever size the directory states.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("a member is neither stored nor deflated")
    unpacked = sum(member.file_size for member in members)
    if unpacked > max(limits.MAX_UNPACKED_BYTES, size_on_disk):
        raise Refusal(
            f"would unpack to {unpacked:,} bytes, above the limit of "
            f"{limits.MAX_UNPACKED_BYTES:,} for a compressed model"
        )
    if file.getinfo(DOCUMENT).file_size > limits.MAX_DOCUMENT_BYTES:
        raise Refusal(f"has a {DOCUMENT} above the limit of {limits.MAX_DOCUMENT_BYTES:,} bytes")


def _count_values(document: bytes) -> int:
    """An upper bound on the number of values in a JSON document.

    The document's size alone does not bound the memory: parsed, two bytes may become a hundred.
    """
    return sum(document.count(mark) for mark in b",:[{")


def _parsed(document: bytes, size_on_disk: int) -> Any:
    most = limits.MAX_VALUES + limits.VALUES_PER_BYTE * size_on_disk
    count = _count_values(document)
    if count > most:
        raise Refusal(
            f"has {count:,} values in its {DOCUMENT}, above the limit of {most:,} for a file of "
            "its size. If you trust it, pack it again without compression"
        )
    return json.loads(document)


def _check_version(document: Any) -> None:
    version = document["version"]
    if document["format"] != FORMAT or type(version) is not int or version < 1:
        raise ValueError("its format or version is unknown")
    if version > VERSION:
        raise Refusal(
            f"is from a newer release: it has format version {version}, and dualsvm "
            f"{__version__} reads up to version {VERSION}. Upgrade dualsvm"
        )


def pack(value: Any, key_name: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """Turn `value` into JSON data. Its arrays go to `arrays`, named after `key_name`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {_TAG: "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [pack(item, key_name, arrays) for item in value]
    if isinstance(value, tuple):
        return {_TAG: "tuple", "items": pack(list(value), key_name, arrays)}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != _TAG for key in value):
            return {key: pack(item, key, arrays) for key, item in value.items()}
        items = [list(item) for item in value.items()]
        return {_TAG: "dict", "items": pack(items, key_name, arrays)}
    if isinstance(value, np.ndarray):
        return _pack_array(value, key_name, arrays)
    if type(value).__name__ in _SPARSE_TYPES:
        packed = {_TAG: type(value).__name__, "shape": pack(list(value.shape), key_name, arrays)}
        for name in ("data", "indices", "indptr"):
            packed[name] = pack(getattr(value, name), f"{key_name}_{name}", arrays)
        return packed
    raise Unstorable(f"{key_name} holds a {type(value).__name__}, which is not plain data")


def _pack_array(array: NDArray[Any], key_name: str, arrays: dict[str, NDArray[Any]]) -> Any:
    if array.dtype.kind in "OT" and array.ndim == 1:
        return {_TAG: "objects", "items": pack(array.tolist(), key_name, arrays)}
    if array.dtype.kind not in _ARRAY_KINDS:
        raise Unstorable(f"{key_name} holds an array of {array.dtype}, which is not plain data")
    name = f"{len(arrays)}-{key_name if key_name.isidentifier() else 'array'}.npy"
    arrays[name] = array
    return {_TAG: "array", "file": name}


class _Unpacker:
    """The inverse of `pack`, which takes the arrays from an open ZIP file."""

    def __init__(self, file: zipfile.ZipFile, with_scipy: bool) -> None:
        self.file = file
        self.with_scipy = with_scipy
        # Each member is read once, so the stated sizes bound the memory.
        self.unread = {member.filename: member for member in file.infolist()}

    def unpack(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.unpack(item) for item in value]
        if not isinstance(value, dict):
            return value
        parts = {key: self.unpack(item) for key, item in value.items()}
        match parts.get(_TAG):
            case None:
                return parts
            case "float":
                return float(parts["value"])
            case "tuple":
                return tuple(parts["items"])
            case "dict":
                return dict(parts["items"])
            case "objects":
                return np.fromiter(parts["items"], dtype=object)
            case "array":
                return self._read_array(self.unread.pop(parts["file"]))
            case kind if kind in _SPARSE_TYPES:
                return _sparse_matrix(parts, self.with_scipy)
        raise ValueError(f"unknown {_TAG} {parts[_TAG]!r}")

    def _read_array(self, info: zipfile.ZipInfo) -> NDArray[Any]:
        with self.file.open(info) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError(f"{info.filename} is not of NPY version 1.0")
            shape, _, dtype = npy.read_array_header_1_0(member)
            if dtype.kind not in _ARRAY_KINDS or not dtype.itemsize:
                raise ValueError(f"{info.filename} holds {dtype}, which is not plain data")
            if member.tell() + math.prod(shape) * dtype.itemsize != info.file_size:
                raise ValueError(f"the size of {info.filename} does not match its shape")
            member.seek(0)
            array = npy.read_array(member, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)


def _sparse_matrix(parts: dict[str, Any], with_scipy: bool) -> Any:
    """Compiled loops trust a matrix's indices, so each one is checked here."""
    data = parts["data"]
    indices = parts["indices"]
    indptr = parts["indptr"]
    rows, columns = parts["shape"]
    if not (
        data.dtype in (np.float32, np.float64)
        and indices.dtype.kind == indptr.dtype.kind == "i"
        and indptr.shape == (rows + 1,)
        and data.shape == indices.shape == (indptr[-1],)
        and indptr[0] == 0
        and (indptr[:-1] <= indptr[1:]).all()
        and ((indices >= 0) & (indices < columns)).all()
    ):
        raise ValueError("the parts of a sparse matrix do not fit together")
    if not with_scipy:
        return Compressed(data, indices, indptr, (rows, columns))
    from scipy import sparse  # `load_predictor` must work where SciPy is not installed.

    return getattr(sparse, parts[_TAG])((data, indices, indptr), shape=(rows, columns))
