"""The one-vs-one layout of a model's coefficients, and putting its classes in another order."""

from itertools import pairwise

import numpy as np

from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs, pair_number
from dualsvm._runtime.ragged import starts_of
from dualsvm._runtime.types import Floats, Ints


def class_blocks(model: Model) -> list[slice]:
    """For each class, the slice of the support vectors that belong to it."""
    starts = starts_of(model.n_support).tolist()
    return [slice(start, stop) for start, stop in pairwise(starts)]


def libsvm_sign(n_support: Ints) -> int:
    """The factor between LIBSVM's decision values and ours.

    LIBSVM's favour a pair's first class. Ours do too, except that with two classes they favour
    the second, as scikit-learn's do.
    """
    return -1 if len(n_support) == 2 else 1


def reorder_classes(model: Model, order: Ints) -> Model:
    """The same classifier with `classes[order]` as its classes, reduced to what LIBSVM stores."""
    assert model.classes is not None
    n_classes = len(order)
    blocks = class_blocks(model)
    rows = np.concatenate([np.arange(blocks[old].start, blocks[old].stop) for old in order])
    dual_coef = np.hstack([_reorder_block(model, blocks, order, new) for new in range(n_classes)])

    new_first, new_second = class_pairs(n_classes)
    old_first = order[new_first]
    old_second = order[new_second]
    old_pairs = pair_number(old_first, old_second, n_classes)
    # A decision function changes sign if its two classes change places.
    signs = np.where(old_first < old_second, 1.0, -1.0)
    return Model(
        kernel=model.kernel,
        shape_fit=model.shape_fit,
        support=model.support[rows],
        vectors=model.vectors[rows] if model.kernel.is_formula else model.vectors,
        n_support=model.n_support[order],
        dual_coef=dual_coef,
        intercept=signs * model.intercept[old_pairs],
        classes=model.classes[order],
        prob_a=None if model.prob_a is None else model.prob_a[old_pairs],
        prob_b=None if model.prob_b is None else signs * model.prob_b[old_pairs],
        open_width=model.open_width,
    )


def _reorder_block(model: Model, blocks: list[slice], order: Ints, new: int) -> Floats:
    """The coefficients of the class that moves to position `new`, against each other class."""
    old = order[new]
    rivals = np.delete(order, new)
    was_first = old < rivals
    is_first = np.arange(len(rivals)) >= new
    signs = np.where(is_first == was_first, 1.0, -1.0)
    # `dual_coef` has no row for a class against itself, so later classes lie one row higher.
    old_rows = np.where(was_first, rivals - 1, rivals)
    return signs[:, None] * model.dual_coef[old_rows, blocks[old]]
