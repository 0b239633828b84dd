"""From decision values to a graph's outputs, by the rules of `Answers`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._onnx.graph import Graph
from dualsvm._problems.answers import ON_THE_BOUNDARY, Answers
from dualsvm._problems.coupling import LEAST_PROBABILITY, SMALLEST_POWERED
from dualsvm._problems.linear_model import LinearModel
from dualsvm._problems.model import Model
from dualsvm._problems.pairs import pair_number
from dualsvm._runtime.types import Ints


def single_values(g: Graph, values: str, answers: Answers) -> str:
    column = g.columns(values, 0)
    if answers.offset is None:
        return column
    is_on = g("LessOrEqual", g("Abs", column), ON_THE_BOUNDARY * abs(float(answers.offset)))
    return g("Where", is_on, 0.0, column)


def add_verdicts(g: Graph, scores: str, verdicts: NDArray[Any]) -> None:
    """`verdicts` are for outside, and for inside or on the boundary."""
    _add_labels(g, g.cast(g("GreaterOrEqual", scores, 0.0), np.int64), verdicts)
    g.output("scores", scores, float)


def add_classes(g: Graph, values: str, model: Model | LinearModel, answers: Answers) -> None:
    assert model.classes is not None
    count, is_linear = len(model.classes), isinstance(model, LinearModel)
    scores, shape = values, (len(model.intercept),)
    if count == 2:
        scores = g.columns(values, 0)
        codes = g.cast(g("Greater" if is_linear else "GreaterOrEqual", scores, 0.0), np.int64)
    elif is_linear:
        codes = g("ArgMax", values, axis=1, keepdims=0)
    else:
        votes, by_class = _votes_and_scores(g, values, count)
        order = np.arange(count) if answers.label_order is None else answers.label_order
        ranked = g.columns(by_class if answers.break_ties else votes, order)
        codes = g("Gather", order.astype(np.int64), g("ArgMax", ranked, axis=1, keepdims=0))
        if not answers.by_pair:
            scores, shape = by_class, (count,)
    _add_labels(g, codes, model.classes)
    if model.prob_a is not None:
        g.output("probabilities", _probabilities(g, values, model, count), float, (count,))
    g.output("scores", scores, float, shape if count > 2 else ())


def _add_labels(g: Graph, codes: str, classes: NDArray[Any]) -> None:
    labels = np.array(classes.tolist()) if classes.dtype.kind in "OT" else classes
    if labels.dtype.kind not in "biufU":
        raise ValueError(
            f"Class labels of type {classes.dtype} cannot be exported. Fit with numbers or text."
        )
    labels = labels.astype(object) if labels.dtype.kind == "U" else labels
    g.output("label", g("Gather", labels, codes), labels.dtype)


def _pairs_and_signs(count: int) -> tuple[Ints, NDArray[Any]]:
    """For each two classes, their pair, and +1 where the former is the pair's first."""
    former, latter = np.indices((count, count))
    signs = np.sign(latter - former)
    return pair_number(former, latter, count) * (signs != 0), signs.astype(float)


def _votes_and_scores(g: Graph, values: str, count: int) -> tuple[str, str]:
    pairs, signs = _pairs_and_signs(count)
    signs_held = g.constant(signs)

    def net(by_pair: str) -> str:
        return g.total(g("Mul", g.columns(by_pair, pairs), signs_held), 2)

    votes = g("Add", net(g.cast(g("Greater", values, 0.0))), np.arange(float(count)))
    favour = net(values)
    return votes, g("Add", votes, g("Div", favour, g("Mul", g("Add", g("Abs", favour), 1.0), 3.0)))


def _probabilities(g: Graph, values: str, model: Model | LinearModel, count: int) -> str:
    assert model.prob_a is not None and model.prob_b is not None
    slopes, shifts = model.prob_a.astype(float), model.prob_b.astype(float)
    if isinstance(model, LinearModel):
        logits = g("Sub", g("Mul", values, -slopes), shifts)
        return g("Softmax", g("Mul", logits, [0.0, 1.0]) if count == 2 else logits, axis=1)
    against = g("Exp", g("Add", g("Mul", values, -slopes if count == 2 else slopes), shifts))
    wins = g(
        "Clip", g("Div", 1.0, g("Add", against, 1.0)), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY
    )
    if count == 2:
        return g("Concat", wins, g("Sub", 1.0, wins), axis=1)
    pairs, signs = _pairs_and_signs(count)
    r = g("Add", g("Mul", g.columns(wins, pairs), signs), (signs < 0).astype(float))
    diagonal = g("Mul", g.total(g("Mul", r, r), 1, keep=True), np.eye(count))
    quadratic = g("Sub", diagonal, g("Mul", r, g("Transpose", r, perm=[0, 2, 1])))
    p = g("Max", _solved_for_ones(g, g("Add", quadratic, 1.0), count), 0.0)
    if model.prob_power is None:
        return g("Div", p, g.total(p, 1, keep=True))
    logs = g("Log", g("Max", p, SMALLEST_POWERED))
    return g("Softmax", g("Mul", logs, float(model.prob_power)), axis=1)


def _solved_for_ones(g: Graph, matrices: str, count: int) -> str:
    """Gauss-Jordan elimination, which definite matrices allow without pivoting."""
    rows = g("Pad", matrices, [0, 0, 0, 0, 0, 1], 1.0)
    for k in range(count):
        pivot_row = g.columns(rows, [k])
        pivot_row = g("Div", pivot_row, g("Gather", pivot_row, [k], axis=2))
        factors = g("Sub", g("Gather", rows, [k], axis=2), (np.arange(count) == k)[:, None] * 1.0)
        rows = g("Sub", rows, g("Mul", factors, pivot_row))
    return g("Gather", rows, count, axis=2)
