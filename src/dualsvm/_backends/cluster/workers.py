"""The client's connection to the shards: sending them the rows, calling them, and noticing a loss.

Shards are Dask actors. A call to one makes no task, and the scheduler drops an actor with its
future, even if the client is killed.
"""

import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import numpy as np
from dask.delayed import Delayed, delayed
from dask.utils import key_split
from distributed import Client, Future, wait

from dualsvm._backends.cluster.partition import BlockCyclic
from dualsvm._backends.cluster.shard import Shard, keep_busy
from dualsvm._backends.digest import digest_of, row_hashes
from dualsvm._runtime.types import Ints, Matrix

Result = TypeVar("Result")

_SILENT_SECONDS = 0.25  # After this long without a reply, ask the scheduler who is still there.
_RESTART_SECONDS = 5  # A lost worker has this long to come back.
_MAX_LOSSES = 5  # The fit gives up after this many losses in one step.


class WorkerLost(Exception):
    """The shards must be made again."""


class ChunkSummary(NamedTuple):
    row_hashes: Ints
    n_features: int
    n_bytes: int


class Workers:
    """The shards of one fit. `chunks` are lazy and in order. Each gives a checked matrix or None.

    Every use belongs inside `surviving`, whose first call makes the shards and sets `shape`,
    `row_bytes`, `digest` and `partition`.
    """

    def __init__(self, client: Client, chunks: Sequence[Delayed]) -> None:
        self._client = client
        self._chunks = chunks
        self._futures: list[Future] = []  # `close` must release all of these.
        self._busy_tasks: list[Future] = []
        self._actors: list[Any] = []
        self._addresses: list[str] = []
        self._preparation: bytes | None = None
        self.digest = ""
        self.generation = 0  # It counts how often the shards have been made.

    def surviving(self, step: Callable[[], Result]) -> Result:
        """Take a step, and take it again on new shards whenever a worker is lost."""
        for _ in range(_MAX_LOSSES):
            try:
                if not self._actors:
                    self._make_shards()
                return step()
            except WorkerLost as loss:
                cause = loss.__cause__
                self.close()
                with suppress(TimeoutError):
                    self._client.wait_for_workers(len(self._addresses), _RESTART_SECONDS)
        raise RuntimeError(
            f"Workers were lost {_MAX_LOSSES} times in one step of the fit. If their logs show "
            "that they ran out of memory, add workers or raise their memory_limit."
        ) from cause

    def prepare(self, method: str, *arguments: Any) -> list[Any]:
        """`ask` now, and make the same call to any shards that replace these."""
        self._preparation = cloudpickle.dumps((method, arguments))
        return self.surviving(lambda: self.ask(method, *arguments))

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """Each shard's answer to the same call of one of its methods."""
        return self._broadcast(cloudpickle.dumps((method, arguments)))

    def ask_each(self, method: str, argument_by_shard: Sequence[Any]) -> list[Any]:
        """Each shard's answer to a call with its own single argument."""
        requests = [cloudpickle.dumps((method, [argument])) for argument in argument_by_shard]
        return _unpickled(self._exchange(requests))

    def rows_by_shard(self) -> list[Ints]:
        every_row = np.arange(self.shape[0])
        return [held.positions for held in self.partition.split(every_row)]

    def close(self) -> None:
        """Stop the work in hand, and drop all that the fit put on the cluster."""
        actors = self._actors
        futures = self._futures + self._busy_tasks
        self._actors = []
        self._futures = []
        self._busy_tasks = []
        if self._client.status != "running":
            return
        try:
            replies = []
            for actor in actors:
                with suppress(RuntimeError):  # The actor's worker is gone.
                    replies.append(actor.stop())
            for reply in replies:
                with suppress(OSError, KeyError):  # The worker has gone since, or is silent.
                    reply.result(_SILENT_SECONDS)
        finally:
            # Releasing is not enough for a shard. Its actor holds a second future, and a traceback
            # may keep the actor alive.
            shards = [future for future in futures if key_split(future.key) == Shard.__name__]
            self._client.cancel(shards)
            _release(futures)

    def _make_shards(self) -> None:
        """Compute the chunks from their graph, and gather each worker's blocks into its shard."""
        client = self._client
        chunks = self._tracked(client.compute(self._chunks))
        summaries = client.gather(self._tracked(client.map(_summarise, chunks, pure=False)))
        self._describe_data([summary for summary in summaries if summary is not None])

        self._addresses = sorted(client.nthreads())
        if not self._addresses:
            raise WorkerLost
        for address in self._addresses:
            self._busy_tasks.append(client.submit(keep_busy, workers=[address], pure=False))

        self.partition = BlockCyclic.over(self.shape[0], len(self._addresses))
        lengths = [0 if summary is None else len(summary.row_hashes) for summary in summaries]
        shards = self._submit_shards(chunks, lengths)
        _release(chunks)
        while not all(shard.done() for shard in shards):
            with suppress(TimeoutError):
                wait(shards, _SILENT_SECONDS)
            self._require_workers()
        self._actors = client.gather(shards)
        _release(set(self._futures) - set(shards))
        self._futures = shards
        self.generation += 1
        if self._preparation is not None:
            self._broadcast(self._preparation)

    def _submit_shards(self, chunks: Sequence[Future], lengths: Sequence[int]) -> list[Future]:
        pieces_by_shard: list[list[Delayed]] = [[] for _ in range(self.partition.n_shards)]
        first_row = 0
        for chunk, length in zip(chunks, lengths, strict=True):
            for number, span in self.partition.cuts(first_row, length):
                pieces_by_shard[number].append(delayed(_cut)(chunk, span))
            first_row += length

        shards = []
        for number, lazy_pieces in enumerate(pieces_by_shard):
            pieces = self._tracked(self._client.compute(lazy_pieces))
            shard = self._client.submit(
                Shard, number, pieces, workers=[self._addresses[number]], actor=True, pure=False
            )
            self._futures.append(shard)
            shards.append(shard)
        return shards

    def _tracked(self, futures: list[Future]) -> list[Future]:
        self._futures += futures
        return futures

    def _describe_data(self, summaries: Sequence[ChunkSummary]) -> None:
        """Set the shape, the size of a row and the digest, and refuse chunks that do not agree."""
        widths = sorted({summary.n_features for summary in summaries})
        if not widths:
            raise ValueError("X has no rows: all its chunks are empty. A fit needs at least one.")
        if len(widths) > 1:
            raise ValueError(f"X's chunks have {widths} columns. They must all have the same.")
        digest = digest_of(summary.row_hashes for summary in summaries)
        if self.digest not in ("", digest):
            raise RuntimeError(
                "A worker was lost, and X's graph then gave other rows than at the start of the "
                "fit. Seed whatever is random in it, and leave its files alone during the fit."
            )
        n_rows = sum(len(summary.row_hashes) for summary in summaries)
        self.digest = digest
        self.shape = (n_rows, widths[0])
        self.row_bytes = sum(summary.n_bytes for summary in summaries) / n_rows

    def _broadcast(self, request: bytes) -> list[Any]:
        return _unpickled(self._exchange([request] * len(self._actors)))

    def _exchange(self, requests: Sequence[bytes]) -> list[bytes]:
        """Send each shard its request, and only then wait for the replies."""
        try:
            pending = [
                actor.answer(request) for actor, request in zip(self._actors, requests, strict=True)
            ]
            return [self._await(reply) for reply in pending]
        except WorkerLost:
            raise
        except Exception as error:
            has_lost_shard = any(future.status != "finished" for future in self._futures)
            if isinstance(error, OSError) or has_lost_shard:
                raise WorkerLost from error
            raise

    def _await(self, reply: Any) -> Any:
        while not reply.done():
            with suppress(TimeoutError):
                return reply.result(_SILENT_SECONDS)
            self._require_workers()
        return reply.result()

    def _require_workers(self) -> None:
        present = self._client.nthreads()
        if any(address not in present for address in self._addresses):
            raise WorkerLost


def _unpickled(replies: Sequence[bytes]) -> list[Any]:
    """The shards' answers. An error that a shard returned is raised here."""
    answers = [pickle.loads(reply) for reply in replies]
    for answer in answers:
        if isinstance(answer, Exception):
            raise answer
    return answers


def _release(futures: Iterable[Future]) -> None:
    for future in futures:
        future.release()


def _summarise(X: Matrix | None) -> ChunkSummary | None:
    if X is None:
        return None
    n_bytes = X.nbytes if hasattr(X, "nbytes") else X.data.nbytes + X.indices.nbytes
    return ChunkSummary(row_hashes(X), X.shape[1], n_bytes)


def _cut(X: Matrix, span: slice) -> Matrix:
    return X[span]
