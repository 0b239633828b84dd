"""Classes and their weights."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from dualsvm._runtime.types import Floats, Ints

MOST_CLASSES = 4096


class Labels(NamedTuple):
    """The classes that have some weight, and which of them each row belongs to."""

    classes: NDArray[Any]
    codes: Ints  # Each row's index in `classes`, or -1 if the row is left out.
    class_weight: Floats
    sample_weight: Floats | None  # It is 0 for the rows that are left out.


def encode_labels(
    y: NDArray[Any], sample_weight: Floats | None, class_weight: Any, by_pairs: bool = True
) -> Labels:
    """`by_pairs` says that each pair of classes will be a problem, which limits their number."""
    classes, codes = _classes_of(y)
    refuse_row_numbers(len(classes), len(codes))
    totals = np.bincount(codes, sample_weight)
    by_class: Floats = np.ones(len(classes))
    if isinstance(class_weight, dict):
        by_class = listed_weights(class_weight, classes.tolist())
    has_weight = (totals > 0) & (by_class > 0)
    n_weighted = int(np.count_nonzero(has_weight))
    _check_class_count(n_weighted, len(classes), by_pairs)

    if n_weighted < len(classes):
        row_weights = 1.0 if sample_weight is None else sample_weight
        sample_weight = np.where(has_weight[codes], row_weights, 0.0)
        new_codes = has_weight.cumsum() - 1
        codes = new_codes[codes]
        classes = classes[has_weight]
        totals = totals[has_weight]
        by_class = by_class[has_weight]
    if sample_weight is not None:
        codes = np.where(sample_weight > 0, codes, -1)
    if class_weight == "balanced":
        by_class = totals.sum() / (len(classes) * totals)
    return Labels(classes, codes, by_class, sample_weight)


def refuse_row_numbers(n_classes: int, n_rows: int) -> None:
    """Thousands of classes with under two rows each are a mistake that would take hours to fit."""
    if n_classes > MOST_CLASSES and n_rows < 2 * n_classes:
        raise ValueError(
            f"y has {n_classes} classes in {n_rows} rows, so it looks like row numbers or a "
            "quantity. Pass the column of class labels, or use SVR or LinearSVR for a quantity."
        )


def listed_weights(class_weight: dict[Any, Any], classes: list[Any]) -> Floats:
    """Each class's weight in the dict, or 1 if it is not listed.

    The dict may name a class that is absent, as in a fold. If it also fails to name one that is
    present, the name is taken to be misspelt.
    """
    if isinstance(classes[0], str):  # As in scikit-learn, the key 7 names the label "7".
        numbered = {str(key): key for key in class_weight if isinstance(key, Integral)}
        names = {numbered[label]: label for label in classes if label in numbered}
        class_weight = {names.get(key, key): weight for key, weight in class_weight.items()}
    unknown = class_weight.keys() - set(classes)
    if unknown and not class_weight.keys() >= set(classes):
        raise ValueError(
            f"class_weight names {sorted(unknown, key=str)}, but the classes in y are {classes}. "
            "Use the labels as they are in y."
        )
    weights = [class_weight.get(label, 1.0) for label in classes]
    if not all(isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in weights):
        raise ValueError(f"class_weight must hold finite weights of 0 or more: {class_weight}.")
    return np.array(weights, np.float64)


def _classes_of(y: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The sorted labels, and each row's index among them."""
    is_whole = y.dtype.kind in "biu" or (y.dtype.kind == "f" and (y == np.floor(y)).all())
    if not is_whole:  # Whole numbers are always valid labels, and scikit-learn's check is slow.
        try:
            check_classification_targets(y)
        except TypeError:
            raise ValueError(
                "y holds bytes, or mixes text with numbers. Use only text or only numbers."
            ) from None
    classes = np.unique(y)
    return classes, classes.searchsorted(y)


def _check_class_count(n_classes: int, n_present: int, by_pairs: bool) -> None:
    """Of the `n_present` classes in y, `n_classes` have a positive weight."""
    if n_classes < 2:
        cause = "" if n_classes == n_present else " with a positive weight"
        raise ValueError(
            f"The number of classes has to be greater than one; got {n_classes} class{cause}. Add "
            "rows of another class, or use OneClassSVM to describe a single one."
        )
    if by_pairs and n_classes > MOST_CLASSES:
        raise ValueError(
            f"y has {n_classes} classes, over the limit of {MOST_CLASSES}: one model is trained "
            "for each pair. LinearSVC trains one for each class. If y is a quantity, use SVR."
        )
