"""Dense rows so long that a panel of them would not stay in the CPU's cache."""

import numpy as np

from dualsvm._kernels import tiles
from dualsvm._kernels.formula import FormulaMatrix
from dualsvm._kernels.rows import Rows
from dualsvm._runtime.threads import Team, serial_blas

_WIDE = 1536  # features


class WideMatrix(FormulaMatrix):
    """BLAS makes the inner products, which are then finished as tiles."""

    _fewest_rows_per_task = 256

    def _sweep(self, job: tiles.Sweep, team: Team) -> None:
        with serial_blas():
            super()._sweep(job, team)

    def _sweep_rows(self, job: tiles.Sweep, first: int, last: int) -> None:
        precision, step = job.kept.dtype.type, self._fewest_rows_per_task
        terms = job.terms.values.reshape(len(job.terms.rows), -1)
        scratch = self._scratch(precision, len(job.sums.out), with_panel=False)
        for at in range(first, last, step):
            members = self.gather(self.left, job.rows[at : min(at + step, last)], precision)
            count = len(members.rows)
            products = self._buffers.matrix("products", len(terms), count, precision)
            np.matmul(terms, members.values.reshape(count, -1).T, out=products[:, :count])
            tiles.finish(job, self.formula, at, members, products, scratch)


def kind_for(rows: Rows) -> type[FormulaMatrix]:
    return WideMatrix if rows.is_dense and rows.n_features >= _WIDE else FormulaMatrix
