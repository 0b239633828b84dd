"""The one-vs-one layout of a model's coefficients, and putting its classes in another order."""

from itertools import pairwise

import numpy as np

from dualsvm._problems.model import Model
from dualsvm._problems.pairs import class_pairs, pair_number
from dualsvm._runtime.types import Floats, Ints


def class_blocks(model: Model) -> list[slice]:
    """Where each class's support vectors lie."""
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(model.n_support).tolist()])]


def libsvm_sign(n_support: Ints) -> int:
    """LIBSVM's decision values favour a pair's first class; ours, with two classes, the second."""
    return -1 if len(n_support) == 2 else 1


def reorder_classes(model: Model, order: Ints) -> Model:
    """The same classifier with `classes[order]` as its classes, reduced to what LIBSVM stores."""
    assert model.classes is not None
    blocks = class_blocks(model)
    rows = np.concatenate([np.arange(blocks[old].start, blocks[old].stop) for old in order])
    dual_coef = np.hstack([_reorder_block(model, blocks, order, new) for new in range(len(order))])

    first, second = (order[side] for side in class_pairs(len(order)))
    pairs = pair_number(first, second, len(order))
    signs = np.where(first < second, 1.0, -1.0)
    return Model(
        kernel=model.kernel,
        shape_fit=model.shape_fit,
        support=model.support[rows],
        vectors=model.vectors[rows] if model.kernel.is_formula else model.vectors,
        n_support=model.n_support[order],
        dual_coef=dual_coef,
        intercept=signs * model.intercept[pairs],
        classes=model.classes[order],
        prob_a=None if model.prob_a is None else model.prob_a[pairs],
        prob_b=None if model.prob_b is None else signs * model.prob_b[pairs],
        open_width=model.open_width,
    )


def _reorder_block(model: Model, blocks: list[slice], order: Ints, new: int) -> Floats:
    """The coefficients of the class that moves to position `new`, against each other class."""
    old, rivals = order[new], np.delete(order, new)
    comes_first = np.arange(len(rivals)) >= new
    signs = np.where(comes_first == (old < rivals), 1.0, -1.0)
    return signs[:, None] * model.dual_coef[rivals - (rivals > old), blocks[old]]
