"""A fingerprint of the rows that is the same however they are stored or cut into chunks."""

import hashlib
from collections.abc import Iterable

import joblib
import numpy as np
import scipy.sparse as sp

from dualsvm._backends.protocol import Backend
from dualsvm._runtime.chunks import row_chunks
from dualsvm._runtime.types import Ints, Matrix

# Hashing holds several arrays of a chunk's size at once, so its chunks are small.
_CHUNK_ENTRIES = 1 << 18
_FIRST_ROWS = 64


def row_hashes(X: Matrix) -> Ints:
    """64 bits for each row of a float64 matrix. Zeros, stored or not, add nothing."""
    hashes = [np.empty(0, np.uint64)]
    for span in row_chunks(X.shape[0], X.size // max(1, X.shape[0]), _CHUNK_ENTRIES):
        piece = sp.csr_array(X[span])
        entries = _mixed(piece.data.view(np.uint64) + _mixed(piece.indices.astype(np.uint64)))
        sums = np.zeros(piece.nnz + 1, np.uint64)
        np.cumsum(entries, out=sums[1:])
        hashes.append(np.diff(sums[piece.indptr]))
    return np.concatenate(hashes)


def digest_of(hashes: Iterable[Ints]) -> str:
    digest = hashlib.sha256()
    for piece in hashes:
        digest.update(piece.astype("<u8").tobytes())
    return digest.hexdigest()


def rows_digest(backend: Backend, n_rows: int) -> str:
    if backend.digest is not None:
        return backend.digest
    sample = backend.take(np.arange(min(n_rows, _FIRST_ROWS)))
    rows = np.arange(n_rows)
    is_matrix = getattr(sample, "ndim", 0) == 2 and getattr(sample, "dtype", None) == np.float64
    if not is_matrix:  # A kernel function may take objects of any kind.
        return str(joblib.hash(backend.take(rows)))
    spans = row_chunks(n_rows, sample.size // sample.shape[0], _CHUNK_ENTRIES)
    return digest_of(row_hashes(backend.take(rows[span])) for span in spans)


def _mixed(bits: Ints) -> Ints:
    """SplitMix64's finaliser: each bit of the input changes half of the output's."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)
