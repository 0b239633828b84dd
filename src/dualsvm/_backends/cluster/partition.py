"""Which shard holds which rows."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dualsvm._runtime.types import Ints, Matrix

_BLOCKS_PER_SHARD = 16


class HeldRows(NamedTuple):
    """The entries of a list of rows that one shard holds."""

    positions: Ints  # Where they are in the list, in ascending order.
    local_rows: Ints  # Where they are in the shard.


class BlockCyclic(NamedTuple):
    """Blocks of consecutive rows, which go to the shards in turn.

    Each shard thus gets an equal and a similar share, even of uneven chunks or sorted rows.
    """

    block_length: int
    n_shards: int

    @classmethod
    def over(cls, n_rows: int, n_workers: int) -> "BlockCyclic":
        n_shards = min(n_rows, n_workers)
        block_length = math.ceil(n_rows / (n_shards * _BLOCKS_PER_SHARD))
        return cls(block_length, n_shards)

    def split(self, rows: Ints) -> list[HeldRows]:
        """What each shard holds of these rows."""
        blocks, offsets = np.divmod(rows, self.block_length)
        local_blocks, shards = np.divmod(blocks, self.n_shards)
        local_rows = local_blocks * self.block_length + offsets
        ends = np.bincount(shards, minlength=self.n_shards).cumsum()
        by_shard = np.split(np.argsort(shards, kind="stable"), ends[:-1])
        return [HeldRows(positions, local_rows[positions]) for positions in by_shard]

    def cuts(self, first_row: int, n_rows: int) -> Iterator[tuple[int, slice]]:
        """Yield the shard and the span of each piece of a chunk that begins at `first_row`."""
        start = first_row
        while start < first_row + n_rows:
            block = start // self.block_length
            end = min((block + 1) * self.block_length, first_row + n_rows)
            yield block % self.n_shards, slice(start - first_row, end - first_row)
            start = end


def stacked(pieces: Sequence[Matrix]) -> Matrix:
    """The pieces' rows in one matrix. If any piece is sparse, the result has its type."""
    if len(pieces) == 1:
        return pieces[0]
    sparse_types = [type(piece) for piece in pieces if sp.issparse(piece)]
    if not sparse_types:
        return np.concatenate(pieces)
    sparse_type = sparse_types[0]
    return sp.vstack([sparse_type(piece) for piece in pieces], format="csr")
