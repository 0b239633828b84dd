"""How a fit will run, decided in one place from the shape of its data.

`make_plan` turns a `Shape` into a `Plan`, and the solver and the backends follow the plan.
`make_linear_plan` does the same for `LinearSVC` and `LinearSVR`, which have other solvers. No plan
can change an answer beyond `tol`, since a float64 check ends every fit.

`benchmarks/shortcuts.py` times each shortcut against a plan without it.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar

from dualsvm._kernels.costs import EXPENSIVE, READING_COST, SMALL, VERY_EXPENSIVE
from dualsvm._kernels.kernel import PRODUCT, Kernel
from dualsvm._kernels.stored import bytes_for_all

NEVER = math.inf  # As a threshold in a plan, it switches its shortcut off.

Device = Literal["cpu", "cuda", "cluster"]

# Which kernel values are kept in memory:
# - "whole matrix": all of them, computed at the start.
# - "shared rows": whole float64 kernel rows, computed when first used, for all the problems.
# - "rounded rows": the same in float32, for the rounds of many outputs. Checks compute their own.
# - "class blocks": each class's values against itself, for all the pairs of that class.
# - "recent rows": each problem's recently used kernel rows, against its active rows.
Cache = Literal[
    "nothing", "whole matrix", "shared rows", "rounded rows", "class blocks", "recent rows"
]
FirstStage = Literal["none", "dual descent", "lanes", "joint descent", "proximal Newton"]

_SHARED_MEMORY = 0.75  # Caches that all the problems share may take this part of the memory.
_FEW_FITS = 3  # As with the folds of `probability=True`.
_MANY_FITS = 10  # As in a search.

# These sizes are in rows.
_MODEST = 2500  # Working sets would ask for most of the values of so small a problem.
_LARGE = 5000  # Larger problems shrink so well that they ask for few of their values.
MOST_WHOLE_ROWS = 8000  # The whole matrix then takes 500 MB, and fresh memory is slow to touch.

_BLAS_FEATURES = 1000
_BLAS_ENTRIES = 80_000
_TINY = 1 << 15  # With fewer entries in the data, threads cost a linear fit more than they save.
_MOST_INTERIOR_FEATURES = 4096


class Shape(NamedTuple):
    """What a plan is made from. Costs are in the unit of `_kernels/costs.py`."""

    device: Device
    memory: int  # The cap, in bytes.
    kernel: Kernel
    n_rows: int
    n_features: int
    value_cost: float  # Of computing one kernel value.
    suits_float32: bool  # The steps that lead to a value stay well within float32's range.
    shares_few_features: bool  # The rows are sparse, and two of them have little in common.
    suits_blas: bool  # The inner sums are plain products of dense rows.
    isolated_share: float  # Of the rows, whose kernel values against all the others are near 0.
    n_problems: int  # For each fit: one, or the pairs of classes.
    largest_problem: int  # In rows.
    mean_problem: float  # In rows.
    n_fits: int  # With each kernel, as for folds and values of C.
    n_kernels: int
    n_outputs: int = 1  # The columns of y. Their problems have the same rows, and no warm start.
    is_extended: bool = False  # A stalled linear fit is going on with w in double-double precision.


@dataclass(frozen=True)
class Plan:
    """The decisions for one fit, or for all the fits of a search that have one kernel."""

    # Precision.
    float32_rounds: bool  # Rounds may trust float32 kernel values. Checks never do.
    float64_up_to: int  # Problems of so few rows have float64 rounds all the same.

    # Kernel values.
    cache: Cache
    class_blocks_from: float  # The share of support vectors that the first pairs must show.
    product_cache: bool  # Shared rows for every gamma come from one cache of inner products.
    blas_products: bool  # The whole matrix comes from BLAS, which is quicker on very wide rows.
    inverted_index: bool  # Inner products of sparse rows are made feature by feature.

    # Rounds.
    working_set: int  # The least size. It grows with the active and the free variables.
    working_set_follows_steps: bool  # It has no more variables than the last round had steps.
    nearby_blocks_from: float  # A hard working set of this size is solved in blocks, on threads.
    batching: bool  # Several problems go through the loop together.
    compiled_loop: bool  # Small problems with stored values run the whole loop in compiled code.

    # Starts.
    sampled_start_from: float  # Problems of so many rows start from the answer on a sample.
    pivoting: bool  # Tiny problems start from block principal pivoting.

    # Checks.
    screening_from: float  # A check that would cost so much in float64 is screened.
    nystrom_from: float  # With so many doubtful rows and support vectors, w is projected.

    # kernel="linear".
    coordinate_descent: bool  # The first round is dual coordinate descent.
    interior_point_after: float  # Working sets first spend this part of that method's cost.


class LinearShape(NamedTuple):
    """What the plan of `LinearSVC` or `LinearSVR` is made from. See `_linear/costs.py`."""

    n_entries: int
    is_joint: bool  # Crammer and Singer's problem, for all the classes at once.
    is_l1: bool
    is_small: bool  # Newton's equations have few unknowns.
    polish: bool  # The fit goes on until only round-off is left.
    suits_descent: bool  # No column dwarfs the others.
    # The nanoseconds for one problem, if all goes well.
    newton_cost: float
    descent_cost: float
    lanes_cost: float


@dataclass(frozen=True)
class LinearPlan:
    """A second-order method finishes whatever the first stage leaves."""

    first_stage: FirstStage
    descent_budget: float  # A descent gives way once it expects to take more nanoseconds.
    threads: bool
    uses_blas: bool


_AnyPlan = TypeVar("_AnyPlan", Plan, LinearPlan)
_forced: ContextVar[Mapping[str, Any] | None] = ContextVar("forced_plan", default=None)


@contextmanager
def forced_plan(**decisions: Any) -> Iterator[None]:
    """Pass these fields of a plan to every fit in the block. It is for tests and benchmarks."""
    known = {field.name for field in (*fields(Plan), *fields(LinearPlan))}
    if unknown := decisions.keys() - known:
        raise TypeError(f"No plan has {', '.join(sorted(unknown))}.")
    token = _forced.set({**(_forced.get() or {}), **decisions})
    try:
        yield
    finally:
        _forced.reset(token)


def make_plan(shape: Shape) -> Plan:
    kernel = shape.kernel
    cache = _cache(shape)
    is_local = shape.device == "cpu"
    computes_values = (
        is_local
        and kernel.is_formula
        and not kernel.is_linear
        and cache not in ("whole matrix", "shared rows", "rounded rows")
    )
    may_round = computes_values and shape.suits_float32
    may_project = may_round and kernel.is_convex and shape.value_cost < EXPENSIVE
    goes_through_w = kernel.is_linear and cache not in ("whole matrix", "shared rows")
    are_many_small = shape.n_rows <= SMALL and shape.n_fits >= _MANY_FITS**2
    plan = Plan(
        float32_rounds=shape.suits_float32,
        # Where many small problems are solved at once, even they gain from float32.
        float64_up_to=0 if shape.device == "cuda" or are_many_small else SMALL,
        cache=cache,
        class_blocks_from=_class_blocks_from(shape) if cache == "class blocks" else 0.0,
        product_cache=cache == "shared rows" and _gains_from_product_cache(shape),
        blas_products=cache == "whole matrix" and _gains_from_blas(shape),
        inverted_index=shape.shares_few_features,
        working_set=_working_set(shape, cache),
        # The kernel rows that a small set has read are still in the CPU's cache for the update.
        working_set_follows_steps=cache == "whole matrix" and shape.isolated_share > 0.5,
        nearby_blocks_from=768 if kernel.is_convex and not kernel.is_linear else NEVER,
        # A problem with a cache of its own, or with the linear kernel's methods, goes alone.
        batching=cache != "recent rows" and not (goes_through_w and cache == "nothing"),
        compiled_loop=is_local,
        sampled_start_from=8000 if may_round and kernel.is_convex else NEVER,
        pivoting=is_local and kernel.is_convex,
        screening_from=1e8 if may_round else NEVER,
        nystrom_from=5000 if may_project else NEVER,
        coordinate_descent=goes_through_w and shape.value_cost >= EXPENSIVE,
        interior_point_after=0.25 if goes_through_w and _fits_interior_point(shape) else NEVER,
    )
    return _as_forced(plan)


def make_linear_plan(shape: LinearShape) -> LinearPlan:
    is_tiny = shape.is_small and shape.n_entries < _TINY
    plan = LinearPlan(
        first_stage=_first_stage(shape),
        descent_budget=shape.newton_cost * (2 if shape.is_joint else 1),
        threads=not is_tiny,
        uses_blas=shape.is_joint or shape.is_l1 or not is_tiny,
    )
    return _as_forced(plan)


def without_class_blocks(plan: Plan) -> Plan:
    """The plan for class pairs that have, or may have, too few support vectors for blocks."""
    return replace(plan, cache="recent rows", class_blocks_from=0.0, batching=False)


def has_room_for_matrix(n_rows: int, memory: int) -> bool:
    """Whether the whole kernel matrix leaves half of the memory for working sets."""
    return n_rows <= SMALL or 2 * bytes_for_all(n_rows) <= memory


def _as_forced(plan: _AnyPlan) -> _AnyPlan:
    forced = _forced.get()
    if not forced:
        return plan
    return replace(plan, **{name: forced[name] for name in forced if hasattr(plan, name)})


def _first_stage(shape: LinearShape) -> FirstStage:
    if shape.is_l1:
        return "proximal Newton"
    # Coordinate descent would take far too long to come down to round-off.
    if not shape.suits_descent or (shape.polish and shape.is_small):
        return "none"
    if shape.lanes_cost < shape.newton_cost:
        return "lanes"
    if shape.descent_cost < shape.newton_cost:
        return "joint descent" if shape.is_joint else "dual descent"
    return "none"


def _fits_interior_point(shape: Shape) -> bool:
    """The interior-point method holds some eight matrices of features × features."""
    n_bytes = 64 * shape.n_features**2
    return shape.n_features <= _MOST_INTERIOR_FEATURES and n_bytes <= max(shape.memory, 1 << 24)


def _cache(shape: Shape) -> Cache:
    if shape.device != "cpu" or shape.is_extended:
        return "nothing"
    if _is_cheap_for_many_outputs(shape):
        return "rounded rows" if _gains_from_rounded_rows(shape) else "nothing"
    if _gains_from_whole_matrix(shape):
        return "whole matrix"
    if _gains_from_shared_rows(shape):
        return "shared rows"
    if _gains_from_class_blocks(shape):
        return "class blocks"
    if shape.value_cost >= VERY_EXPENSIVE and not shape.kernel.is_linear:
        return "recent rows"
    return "nothing"


def _is_cheap_for_many_outputs(shape: Shape) -> bool:
    """Whether the outputs' checks can afford to compute their values, in one sweep for all."""
    kernel = shape.kernel
    if shape.n_outputs < _FEW_FITS or shape.n_rows <= SMALL or not shape.suits_float32:
        return False
    if not kernel.is_formula or kernel.is_linear:
        return False
    # Without rounded rows, a cache of each problem's own pays from a lower cost.
    limit = 2 * VERY_EXPENSIVE if _gains_from_rounded_rows(shape) else VERY_EXPENSIVE
    return shape.value_cost < limit


def _gains_from_rounded_rows(shape: Shape) -> bool:
    if bytes_for_all(shape.n_rows) / 2 > _SHARED_MEMORY * shape.memory:
        return False
    return shape.value_cost >= (2 * READING_COST if shape.n_rows <= _LARGE else EXPENSIVE)


def _gains_from_whole_matrix(shape: Shape) -> bool:
    """The cheaper a value is, the more often it must be used for keeping it to pay."""
    kernel = shape.kernel
    if shape.n_rows <= SMALL or kernel.name == "precomputed":
        return True
    if not has_room_for_matrix(shape.n_rows, shape.memory):
        return False
    if not kernel.is_formula:
        return True
    if kernel.is_linear:
        # With twice as many features as rows, reading the matrix is quicker than going through w.
        return shape.value_cost >= 2 * shape.n_rows
    if shape.n_rows <= _MODEST and shape.value_cost >= VERY_EXPENSIVE:
        return True
    is_too_large = shape.n_rows > MOST_WHOLE_ROWS or shape.mean_problem > _LARGE
    if is_too_large or shape.value_cost < 2 * READING_COST:
        return False
    # Isolated rows end as free support vectors, whose values come back in every round.
    if shape.isolated_share > 0.5 and not _gains_from_class_blocks(shape):
        return True
    return _FEW_FITS <= shape.n_fits < _MANY_FITS and shape.n_kernels == 1


def _gains_from_shared_rows(shape: Shape) -> bool:
    if bytes_for_all(shape.n_rows) > _SHARED_MEMORY * shape.memory:
        return False
    is_search = shape.n_fits * shape.n_kernels >= _MANY_FITS
    if shape.value_cost >= VERY_EXPENSIVE:
        # Modest pairs would fetch nearly every row, which costs as much as class blocks twice.
        has_blocks = shape.n_problems > 1 and _gains_from_class_blocks(shape)
        return is_search or (shape.n_fits >= _FEW_FITS and not has_blocks)
    # The linear kernel's own methods need no kernel values, so they are harder to beat.
    if not shape.kernel.is_linear:
        if shape.value_cost >= EXPENSIVE:
            return is_search
        if shape.mean_problem <= _LARGE:
            return shape.n_fits >= _MANY_FITS
    return shape.n_fits >= _MANY_FITS**2


def _gains_from_class_blocks(shape: Shape) -> bool:
    if shape.n_problems == 1 or shape.n_problems * shape.n_fits < 2 * _FEW_FITS:
        return False
    if shape.largest_problem <= SMALL:
        return True
    is_worth_keeping = shape.value_cost >= EXPENSIVE or shape.n_fits >= _FEW_FITS
    return is_worth_keeping and shape.largest_problem <= _MODEST and not shape.kernel.is_linear


def _class_blocks_from(shape: Shape) -> float:
    """With few support vectors, float32 rounds compute less than the blocks do in float64."""
    has_choice = shape.n_fits == 1 and shape.mean_problem > SMALL and shape.suits_float32
    return 0.1 if has_choice and shape.value_cost >= VERY_EXPENSIVE else 0.0


def _working_set(shape: Shape, cache: Cache) -> int:
    if shape.device == "cluster":  # Each round pays for a trip to the workers.
        return 2048
    if cache == "whole matrix":
        return 512
    # Few members of a working set move, so much of its Gram submatrix is computed in vain.
    is_gram_costly = shape.value_cost >= VERY_EXPENSIVE and shape.largest_problem <= _LARGE
    return 256 if is_gram_costly and not shape.kernel.is_linear else 512


def _gains_from_blas(shape: Shape) -> bool:
    """On little data, holding BLAS to one thread takes longer than BLAS saves."""
    is_wide = shape.n_features >= _BLAS_FEATURES
    return shape.suits_blas and is_wide and shape.n_rows * shape.n_features >= _BLAS_ENTRIES


def _gains_from_product_cache(shape: Shape) -> bool:
    kernel = shape.kernel
    return (
        shape.n_kernels > 1
        and kernel.is_formula
        and kernel.family.inner_sum == PRODUCT
        and not kernel.is_linear
        and shape.value_cost >= EXPENSIVE
        and 2 * bytes_for_all(shape.n_rows) <= _SHARED_MEMORY * shape.memory
    )
