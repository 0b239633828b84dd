import numpy as np
import pytest

from dualsvm._backends.cluster.partition import BlockCyclic


@pytest.mark.parametrize("lengths", [[1], [0, 3, 0], [32, 32], [1, 0, 977, 5, 400]])
@pytest.mark.parametrize("n_workers", [1, 2, 7])
def test_every_row_is_found_where_it_was_dealt(lengths, n_workers):
    rows = np.arange(sum(lengths))
    blocks = BlockCyclic.over(len(rows), n_workers)
    held = [[] for _ in range(blocks.n_shards)]
    for first, length in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        for shard, span in blocks.cuts(first, length):
            held[shard].extend(rows[first : first + length][span])
    assert 0 < min(map(len, held)) >= max(map(len, held)) - blocks.block_length
    wanted = np.random.default_rng(0).permutation(rows)
    found = np.full(len(rows), -1)
    for own, (positions, local_rows) in zip(held, blocks.split(wanted), strict=True):
        found[positions] = np.array(own)[local_rows]
    np.testing.assert_array_equal(found, wanted)
