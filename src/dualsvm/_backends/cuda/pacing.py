"""Cutting long work on the device into launches of about a tenth of a second.

A launch cannot be interrupted, so Ctrl-C waits for it, and Windows resets a GPU that is busy for
two seconds. GPUs differ a hundredfold in float64, so no fixed amount of work suits them all.
"""

from collections.abc import Iterator
from time import perf_counter

from dualsvm._backends.cuda.device import Device

LAUNCH_SECONDS = 0.1
# Multiply-adds a second on one multiprocessor of the slowest GPUs that are supported. These come
# from the counts of their arithmetic units, and only size what has not been timed yet.
SLOWEST_FLOAT64_RATE = 3e9
SLOWEST_FLOAT16_RATE = 6e10
_MAX_GROWTH = 4  # A launch may have been quick only because many of its thread blocks were empty.


class Pacer:
    """Sizes a series of launches whose thread blocks all take about as long.

    The first launch is short even on the slowest GPU, and each later one is sized by the time of
    the one before. Thread blocks are independent, so where the cuts fall changes no result. Work
    that fits in the first launch is never waited for.
    """

    def __init__(self, device: Device, slowest_block_seconds: float) -> None:
        self._device = device
        blocks_each = max(1, int(LAUNCH_SECONDS / slowest_block_seconds))
        self._max_blocks = blocks_each * device.n_multiprocessors
        self._blocks_in_flight = 0
        self._launched_at = 0.0

    def launches(self, n_blocks: int) -> Iterator[range]:
        """Yield ranges of thread blocks. The caller launches each before it asks for the next."""
        first = 0
        while first < n_blocks:
            if self._blocks_in_flight > 0:
                self._await_and_resize()
            blocks = range(first, min(first + self._max_blocks, n_blocks))
            self._blocks_in_flight = len(blocks)
            self._launched_at = perf_counter()
            yield blocks
            first = blocks.stop

    def _await_and_resize(self) -> None:
        self._device.wait()
        seconds = max(perf_counter() - self._launched_at, 1e-9)
        fitting = int(self._blocks_in_flight * LAUNCH_SECONDS / seconds)
        self._max_blocks = min(fitting, _MAX_GROWTH * self._max_blocks)
        # Fewer thread blocks than multiprocessors would take just as long.
        self._max_blocks = max(self._max_blocks, self._device.n_multiprocessors)
