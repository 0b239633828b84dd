"""The card's float64 kernel values, for code that runs on the host."""

import threading

import numpy as np

from dualsvm._backends.cuda.values import READING_COST, Sum, Values, add_sums
from dualsvm._kernels.matrix import KernelMatrix, Precision
from dualsvm._runtime.threads import Team
from dualsvm._runtime.types import Floats, Ints, Matrix


class CardMatrix(KernelMatrix):
    """Any thread may call it."""

    cost = value_cost = READING_COST  # to the host, which should therefore cache nothing

    def __init__(self, values: Values, diagonal: Floats, amplitudes: Floats, is_convex: bool):
        self.values, self.is_convex = values, is_convex
        self._diagonal, self._amplitudes = diagonal, amplitudes
        self._turn = threading.Lock()

    def times(
        self, rows: Ints, terms: Ints, weights: Matrix, precision: Precision, team: Team
    ) -> Floats:
        if not (len(rows) and len(terms)):
            return np.zeros(len(rows))
        card = self.values.card
        with self._turn, card.in_use():
            out, sums = card.xp.zeros(len(rows)), [Sum(0, len(rows), terms, weights)]
            add_sums(self.values, card.upload(rows, np.int32), sums, out)
            return card.download(out)

    def fill(self, rows: Ints, terms: Ints, out: Floats, slots: Ints, team: Team) -> None:
        card = self.values.card
        with self._turn, card.in_use():
            tile = self.values.tile(card.upload(rows, np.int32), card.upload(terms, np.int32))
            values = card.download(tile)
        out[slots, : len(rows)] = values

    def amplitudes(self) -> Floats:
        return self._amplitudes

    def diagonal(self) -> Floats:
        return self._diagonal
