"""A card made of NumPy, with a naive twin of each CUDA kernel.

It runs the CUDA backend's array logic where there is no GPU.
"""

from contextlib import nullcontext

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from dualsvm._backends.cuda.launches import BUCKETS, CONSTANTS, Grade, Kind


class NumpyCard:
    xp = np

    def __init__(self, memory=1 << 33):
        self.memory = memory

    def in_use(self):
        return nullcontext()

    def upload(self, array, dtype, team=None):
        return np.array(array, dtype, order="C")

    def download(self, array):
        return np.array(array)

    def address(self, array):
        return array.ctypes.data

    def wait(self):
        pass

    def launch(self, program, name, grid, *arguments, threads=None, shared_bytes=0):
        twin = globals()[name.removesuffix("_float32").removesuffix("_float64")]
        if all(grid):
            with np.errstate(all="ignore"):
                twin(program, grid, *arguments)


def measure_rows(program, grid, X, n_rows, n_features, norms, is_long):
    norms[:] = (X**2).sum(axis=1)
    is_long[0] = (np.frexp(X)[0] * 2**11 % 1).any()


def round_rows(program, grid, X, n_rows, n_features, scale, parts, rounded, width, norms):
    left = np.zeros((n_rows, width // parts))
    left[:, :n_features] = X * scale
    by_part = rounded.reshape(n_rows, -1, parts, 4)
    for part in range(parts):
        by_part[:, :, part] = left.reshape(n_rows, -1, 4)
        left -= by_part[:, :, part].reshape(n_rows, -1)
    norms[:] = (by_part.sum(axis=2, dtype=float) ** 2).sum(axis=(1, 2))


def by_formula(formula, left, right):
    if formula.kind in (Kind.RBF, Kind.MENDED_RBF):
        return np.exp2(-formula.scale / 2 * cdist(left, right, "sqeuclidean"))
    argument = formula.scale * (left @ right.T) + formula.shift
    return np.tanh(argument) if formula.kind == Kind.SIGMOID else argument**formula.degree


def tile(program, left, right, formula, rows, terms):
    def read(operand, ids):
        if formula.kind == Kind.MENDED_RBF:
            return operand.original[ids]
        parts = 2 if program.grade == Grade.SPLIT else 1
        values = operand.values[ids].reshape(len(ids), -1, parts, 4 if parts == 2 else 1)
        return values.sum(axis=2, dtype=float).reshape(len(ids), -1)

    values = by_formula(formula, read(left, rows), read(right, terms))
    return values if program.grade == Grade.DOUBLE else values.astype(np.float32)


def each_job(jobs):
    for job, (first_row, n_rows, first_term, n_terms) in enumerate(jobs.spans):
        assert n_rows <= jobs.most_rows and n_terms <= jobs.most_terms
        if n_rows and n_terms:
            yield job, np.arange(first_row, first_row + n_rows), first_term + np.arange(n_terms)


def add(jobs, out, values):
    for job, rows, terms in each_job(jobs):
        places = rows + job * jobs.stride if jobs.places is None else jobs.places[rows]
        out.reshape(-1)[places] += values(jobs.rows[rows], jobs.terms[terms]) @ jobs.weights[terms]


def add_tiles(program, grid, left, right, formula, jobs, out):
    add(jobs, out, lambda *ids: tile(program, left, right, formula, *ids))


def fill_tiles(program, grid, left, right, formula, jobs, out):
    for job, rows, terms in each_job(jobs):
        values = tile(program, left, right, formula, jobs.rows[rows], jobs.terms[terms])
        out.reshape(-1, jobs.most_terms, jobs.most_rows)[job, : len(terms), : len(rows)] = values.T


def lines_of(lines, terms):
    return terms if lines.line_of is None else np.where(terms < 0, -1, lines.line_of[terms])


def add_lines(program, grid, lines, jobs, out):
    def values(rows, terms):
        held = lines_of(lines, terms)
        return lines.values[np.ix_(held, rows)].T * (held >= 0)

    add(jobs, out, values)


def fill_lines(program, grid, lines, jobs, out):
    for job, rows, terms in each_job(jobs):
        held = lines_of(lines, jobs.terms[terms])
        square = out.reshape(-1, jobs.most_terms, jobs.most_rows)[job, : len(terms), : len(rows)]
        square[held >= 0] = lines.values[np.ix_(held[held >= 0], jobs.rows[rows])]


def sparse_lines(program, grid, left, right, overlaps, formula, terms, n_rows, out):
    for line, term in zip(out, terms, strict=True):
        line[:] = 0
        for entry in range(right.starts[term], right.starts[term + 1]):
            span = slice(overlaps.starts[entry], overlaps.ends[entry])
            line[overlaps.rows[span]] += right.values[entry] * overlaps.values[span]
    if formula.kind != Kind.RBF:  # the products are those of one feature with a 1
        out[:] = by_formula(formula, out.reshape(-1, 1), np.ones((1, 1))).reshape(out.shape)
        return
    used = np.union1d(left.columns, right.columns)
    dense = [
        sp.csr_array((values, used.searchsorted(columns), starts), (len(norms), len(used)))
        for values, columns, starts, norms in (left, right)
    ]
    out[:] = by_formula(formula, dense[1][terms].toarray(), dense[0].toarray())


def active_of(state, problem):
    return state.active[state.active_starts[problem] : state.active_starts[problem + 1]]


def extremes(state, among, gradient, beta):
    """For each group, the largest gradient that can rise and the least that can fall."""
    member = state.group[among] == np.arange(2)[:, None]
    rising = np.where(member & (beta < state.upper[among]), gradient, -np.inf)
    falling = np.where(member & (beta > state.lower[among]), gradient, np.inf)
    return rising, falling


def survey(program, grid, state, held):
    for job, problem in enumerate(held.orders[:, 0].astype(int)):
        active = active_of(state, problem)
        rising, falling = extremes(state, active, state.gradient[active], state.beta[active])
        ends = rising.max(axis=1, initial=-np.inf), falling.min(axis=1, initial=np.inf)
        held.extremes[job, 0] = np.concatenate(ends)


def nominate(program, grid, state, held):
    for job, problem in enumerate(held.orders[:, 0].astype(int)):
        (high, low), active = held.extremes[job, 0].reshape(2, 2), active_of(state, problem)
        group, beta = state.group[active], state.beta[active]
        rises, falls = beta < state.upper[active], beta > state.lower[active]
        excess = state.gradient[active] - np.where(high - low > -np.inf, (high + low) / 2, 0)[group]
        goes_down = falls & (~rises | (excess < 0))
        pull = np.where(goes_down, -excess, excess)
        is_settled = pull < -CONSTANTS["PATIENCE_PERCENT"] / 100 * np.abs(high - low)[group]
        state.unsettled[active] = ~is_settled
        held.reports[job, [2, 5]] = max(0, (high - low).max()), is_settled.sum()
        ranks = pull.argsort().argsort().astype(np.uint64) + 1
        keys = (ranks << 32 | active.astype(np.uint64)) * ((rises | falls) & ~state.is_kept[active])
        held.nominees[problem] = 0
        buckets = 2 * group + goes_down, np.arange(len(active)) % BUCKETS
        np.maximum.at(held.nominees[problem], buckets, keys)


def choose(program, grid, state, held):
    for job, problem in enumerate(held.orders[:, 0].astype(int)):
        chosen, kept = active_of(state, problem), state.kept[problem, : state.n_kept[problem]]
        if len(chosen) > state.size:
            each = (state.size - len(kept)) // grid[0]
            keys = np.sort(held.nominees[problem, : grid[0]])[:, ::-1][:, :each].T.ravel()
            chosen = np.r_[np.where(keys > 0, keys.astype(np.int32), -1), kept]
        chosen = np.r_[chosen, np.full(state.size - len(chosen), -1)]
        held.chosen.reshape(-1, state.size)[job] = chosen
        held.chosen_ids.reshape(-1, state.size)[job] = np.where(chosen < 0, -1, state.ids[chosen])


def pair_steps(program, grid, state, held):
    for job, (problem, goal, max_steps) in enumerate(held.orders):
        problem, chosen = int(problem), held.chosen.reshape(-1, state.size)[job]
        square, chosen = held.squares[job][np.ix_(chosen >= 0, chosen >= 0)], chosen[chosen >= 0]
        n_active = len(active_of(state, problem))
        reduction = CONSTANTS["REDUCTION_PERCENT"] / 100 if n_active > state.size else 0
        beta, report = take_steps(state, chosen, square.astype(float), goal, reduction, max_steps)
        held.reports[job, [0, 1, 3, 4]] = report

        change, first = state.beta[chosen] - beta, job * state.size
        moved = np.flatnonzero(change)
        held.moved_ids[first : first + state.size] = -1
        held.moved_ids[first : first + len(moved)] = state.ids[chosen[moved]]
        held.moved_weights[first : first + len(moved)] = change[moved]
        held.moved_spans[job] = state.active_starts[problem], n_active, first, len(moved)
        free = chosen[(beta > state.lower[chosen]) & (beta < state.upper[chosen])]
        kept = free[: state.size * CONSTANTS["KEPT_PERCENT"] // 100]
        state.beta[chosen], state.is_kept[chosen] = beta, np.isin(chosen, kept)
        state.kept[problem, : len(kept)], state.n_kept[problem] = kept, len(kept)


def take_steps(state, chosen, K, goal, reduction, max_steps):
    beta, gradient = state.beta[chosen], state.gradient[chosen]
    lower, upper, diagonal = state.lower[chosen], state.upper[chosen], K.diagonal()
    gain, curved_down = 0, False
    for steps in range(int(max_steps) + 1):
        rising, falling = extremes(state, chosen, gradient, beta)
        spreads = rising.max(axis=1) - falling.min(axis=1)
        goal = goal if steps else max(goal, reduction * spreads.max())
        if spreads.max() <= goal or steps == max_steps:
            return beta, (steps, gain, spreads.max() > goal, curved_down)
        i = rising[spreads.argmax()].argmax()
        slopes = np.maximum(gradient[i] - falling[spreads.argmax()], 0)
        curvatures = diagonal[i] + diagonal - 2 * K[i]
        least = 1e-7 * abs(diagonal[i]) + 1e-25
        j = (slopes**2 / np.maximum(curvatures, least)).argmax()
        headroom, legroom = upper[i] - beta[i], beta[j] - lower[j]
        step = min(slopes[j] / max(curvatures[j], least), headroom, legroom)
        beta[i] = upper[i] if step == headroom else beta[i] + step
        beta[j] = lower[j] if step == legroom else beta[j] - step
        gradient -= step * (K[i] - K[j])
        gain += step * (slopes[j] - step * curvatures[j] / 2)
        curved_down |= curvatures[j] < -1e-4 * (abs(diagonal[i]) + abs(diagonal[j]))
    raise AssertionError
