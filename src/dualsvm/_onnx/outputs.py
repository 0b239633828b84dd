"""From decision values to a graph's outputs, by the rules of `Answers`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualsvm._onnx.graph import Graph, Tensor
from dualsvm._problems.answers import ON_THE_BOUNDARY, Answers
from dualsvm._problems.coupling import LEAST_PROBABILITY
from dualsvm._problems.model import LinearModel, Model
from dualsvm._problems.pairs import pair_number
from dualsvm._problems.probabilities import SMALLEST_POWERED
from dualsvm._runtime.types import Floats, Ints


def single_values(g: Graph, values: str, answers: Answers) -> str:
    """The values of a model with one function. Those on a one-class boundary become exactly 0."""
    column = g.columns(values, 0)
    if answers.offset is None:
        return column
    round_off = ON_THE_BOUNDARY * abs(float(answers.offset))
    is_on_boundary = g("LessOrEqual", g("Abs", column), round_off)
    return g("Where", is_on_boundary, 0.0, column)


def add_verdicts(g: Graph, scores: str, verdicts: NDArray[Any]) -> None:
    """`verdicts` are the labels for outside, and for inside or on the boundary."""
    is_inside = g("GreaterOrEqual", scores, 0.0)
    add_labels(g, g.cast(is_inside, np.int64), verdicts)
    g.output("scores", scores, float)


def add_outputs(g: Graph, values: str, model: Model | LinearModel) -> None:
    """The outputs of a model that was fitted on a matrix of labels or of targets."""
    shape = (model.n_functions,)
    if model.classes is None:
        g.output("variable", values, float, shape)
        return
    g.output("label", g.cast(g("Greater", values, 0.0), np.int64), np.int64, shape)
    if model.prob_a is not None and model.prob_b is not None:
        log_odds = g(
            "Add", g("Mul", values, model.prob_a.astype(float)), model.prob_b.astype(float)
        )
        g.output("probabilities", g("Div", 1.0, g("Add", g("Exp", log_odds), 1.0)), float, shape)
    g.output("scores", values, float, shape)


def add_classes(g: Graph, values: str, model: Model | LinearModel, answers: Answers) -> None:
    assert model.classes is not None
    n_classes = len(model.classes)
    is_linear = isinstance(model, LinearModel)
    scores = Tensor(values, float, (len(model.intercept),))
    if n_classes == 2:
        scores = Tensor(g.columns(values, 0), float)
        # As in scikit-learn, a value of 0 is the first class of LinearSVC but the second of SVC.
        is_second = g("Greater" if is_linear else "GreaterOrEqual", scores.name, 0.0)
        codes = g.cast(is_second, np.int64)
    elif is_linear:
        codes = g("ArgMax", values, axis=1, keepdims=0)
    else:
        votes, class_scores = _votes_and_scores(g, values, n_classes)
        order = np.arange(n_classes) if answers.label_order is None else answers.label_order
        in_order = g.columns(class_scores if answers.break_ties else votes, order)
        codes = g("Gather", order.astype(np.int64), g("ArgMax", in_order, axis=1, keepdims=0))
        if not answers.by_pair:
            scores = Tensor(class_scores, float, (n_classes,))

    add_labels(g, codes, model.classes)
    if model.prob_a is not None:
        g.output("probabilities", _probabilities(g, values, model, n_classes), float, (n_classes,))
    g.output("scores", scores.name, float, scores.shape)


def add_labels(g: Graph, codes: str, classes: NDArray[Any]) -> None:
    """The output "label", from each row's index among the classes."""
    labels = np.array(classes.tolist()) if classes.dtype.kind in "OT" else classes
    if labels.dtype.kind not in "biufU":
        raise ValueError(
            f"Class labels of type {classes.dtype} cannot be exported. Fit with numbers or text."
        )
    if labels.dtype.kind == "U":
        labels = labels.astype(object)
    g.output("label", g("Gather", labels, codes), labels.dtype)


def _pairs_and_signs(n_classes: int) -> tuple[Ints, Floats]:
    """Two square matrices: the number of the pair of classes i and j, and the sign of j − i."""
    rows, columns = np.indices((n_classes, n_classes))
    pairs = np.where(rows == columns, 0, pair_number(rows, columns, n_classes))
    return pairs, np.sign(columns - rows).astype(float)


def _votes_and_scores(g: Graph, values: str, n_classes: int) -> tuple[str, str]:
    """As `votes` and `class_scores` of `_problems/pairs.py`."""
    pairs, signs = _pairs_and_signs(n_classes)
    stored_signs = g.constant(signs)

    def net_sums(by_pair: str) -> str:
        return g.total(g("Mul", g.columns(by_pair, pairs), stored_signs), 2)

    first_wins = g.cast(g("Greater", values, 0.0))
    votes = g("Add", net_sums(first_wins), np.arange(float(n_classes)))
    sums = net_sums(values)
    tie_breakers = g("Div", sums, g("Mul", g("Add", g("Abs", sums), 1.0), 3.0))
    return votes, g("Add", votes, tie_breakers)


def _probabilities(g: Graph, values: str, model: Model | LinearModel, n_classes: int) -> str:
    assert model.prob_a is not None and model.prob_b is not None
    slopes = model.prob_a.astype(float)
    shifts = model.prob_b.astype(float)
    if isinstance(model, LinearModel):
        logits = g("Sub", g("Mul", values, -slopes), shifts)
        if n_classes == 2:  # The first class's logit is 0.
            logits = g("Mul", logits, [0.0, 1.0])
        return g("Softmax", logits, axis=1)

    if n_classes == 2:  # scikit-learn's sign for two classes is the opposite of LIBSVM's.
        slopes = -slopes
    odds_against = g("Exp", g("Add", g("Mul", values, slopes), shifts))
    first_wins = g("Div", 1.0, g("Add", odds_against, 1.0))
    first_wins = g("Clip", first_wins, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    if n_classes == 2:
        return g.side_by_side([first_wins, g("Sub", 1.0, first_wins)])

    coupled = _coupled(g, first_wins, n_classes)
    if model.prob_power is None:
        return g("Div", coupled, g.total(coupled, 1, keep=True))
    logs = g("Log", g("Max", coupled, SMALLEST_POWERED))
    return g("Softmax", g("Mul", logs, float(model.prob_power)), axis=1)


def _coupled(g: Graph, first_wins: str, n_classes: int) -> str:
    """The classes' probabilities from the pairs' (Wu, Lin and Weng, 2004), up to a factor."""
    pairs, signs = _pairs_and_signs(n_classes)
    # Entry (i, j) is the probability that class i beats class j.
    wins = g("Add", g("Mul", g.columns(first_wins, pairs), signs), (signs < 0).astype(float))
    diagonal = g("Mul", g.total(g("Mul", wins, wins), 1, keep=True), np.eye(n_classes))
    quadratic = g("Sub", diagonal, g("Mul", wins, g("Transpose", wins, perm=[0, 2, 1])))
    return g("Max", _solved_for_ones(g, g("Add", quadratic, 1.0), n_classes), 0.0)


def _solved_for_ones(g: Graph, matrices: str, size: int) -> str:
    """Solve A x = 1 for each matrix by Gauss-Jordan elimination. Definite ones need no pivoting."""
    augmented = g("Pad", matrices, [0, 0, 0, 0, 0, 1], 1.0)
    for k, unit_vector in enumerate(np.eye(size)):
        pivot_row = g.columns(augmented, [k])
        pivot_row = g("Div", pivot_row, g("Gather", pivot_row, [k], axis=2))
        factors = g("Sub", g("Gather", augmented, [k], axis=2), unit_vector[:, None])
        augmented = g("Sub", augmented, g("Mul", factors, pivot_row))
    return g("Gather", augmented, size, axis=2)
