"""Reading a compiled function's signatures from its annotations.

The build compiles these signatures, and each call checks its arguments against the same ones.
"""

import inspect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args, get_origin

import numpy as np

from dualsvm._runtime.types import WRITABLE, ArrayOf, OneOf, RecordOf


@dataclass(frozen=True)
class TupleOf:
    """A plain tuple, or a NamedTuple class, with the type of each item by its name."""

    tuple_class: type
    items: dict[str, "ExactType"]


# The only scalar types are int (64 bits), float (64 bits) and bool.
ExactType = ArrayOf | RecordOf | TupleOf | type


@dataclass(frozen=True)
class Signature:
    parameters: dict[str, ExactType]
    result: ExactType | None


def signatures_of(function: Callable[..., Any]) -> list[Signature]:
    """One signature for each combination of the options that the annotations allow."""
    annotations = inspect.get_annotations(function)
    result = annotations.pop("return")
    varying = list(dict.fromkeys(itertools.chain(*map(_varying_types, annotations.values()))))

    signatures = []
    for options in itertools.product(*(each.options for each in varying)):
        chosen = dict(zip(varying, options, strict=True))
        parameters = {
            name: _exact_type(annotation, chosen, f"{function.__name__}: {name}")
            for name, annotation in annotations.items()
        }
        if result is None:
            signatures.append(Signature(parameters, None))
        else:
            place = f"{function.__name__}: the result"
            signatures.append(Signature(parameters, _exact_type(result, chosen, place)))
    return signatures


def _item_annotations(annotation: Any) -> dict[str, Any]:
    """The annotations of a tuple's items. Any other type has none."""
    if get_origin(annotation) is tuple:
        return {str(index): item for index, item in enumerate(get_args(annotation))}
    if hasattr(annotation, "_fields"):
        return inspect.get_annotations(annotation)
    return {}


def _varying_types(annotation: Any) -> Iterator[OneOf]:
    if get_origin(annotation) is Annotated:
        declared = annotation.__metadata__[0]
        if isinstance(declared, ArrayOf):
            declared = declared.dtype
        if isinstance(declared, OneOf):
            yield declared
    else:
        for item in _item_annotations(annotation).values():
            yield from _varying_types(item)


def _exact_type(annotation: Any, chosen: dict[OneOf, Any], place: str) -> ExactType:
    if annotation in (int, float, bool):
        return annotation

    if get_origin(annotation) is Annotated:
        declared = annotation.__metadata__[0]
        if isinstance(declared, OneOf):
            return _exact_type(chosen[declared], chosen, place)
        if isinstance(declared, RecordOf):
            return declared
        if isinstance(declared, ArrayOf):
            dtype = np.dtype(chosen.get(declared.dtype, declared.dtype))
            return replace(declared, dtype=dtype, writable=WRITABLE in annotation.__metadata__)
    elif items := _item_annotations(annotation):
        return TupleOf(
            get_origin(annotation) or annotation,
            {name: _exact_type(item, chosen, f"{place}.{name}") for name, item in items.items()},
        )

    raise TypeError(
        f"{place} is annotated as {annotation}, which cannot be compiled. Use int, float, bool, "
        "an array type such as Floats1D from _runtime/types.py, or a tuple of those."
    )
