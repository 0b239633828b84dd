"""Marking functions to be compiled, and calling their machine code.

A compiled function is ordinary Python source. When the package is built, `native_build` turns it
into machine code in the native library. At run time its body is never executed: a call checks the
arguments against the annotations, releases the GIL, and runs that machine code.
"""

import inspect
from array import array
from collections.abc import Callable, Iterator
from functools import cached_property, partial, update_wrapper
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dualsvm._runtime.library import REBUILD, cpu_level, native_library
from dualsvm._runtime.signatures import ExactType, Signature, TupleOf, signatures_of
from dualsvm._runtime.types import ArrayOf, RecordOf

# The kinds of value that a call can pass. `native_build/call.c` uses the same letters.
_SCALAR_KINDS: dict[Any, str] = {int: "i", float: "f", bool: "b"}
_ARRAY = "a"
_RECORD = "r"
_TUPLE = "t"


class Helper:
    """A function that only compiled code calls. It takes its types from each caller."""

    def __init__(self, function: Callable[..., Any], inline: bool, reorder_sums: bool) -> None:
        update_wrapper(self, function)
        self.function = function
        self.name = f"{function.__module__}.{function.__name__}"
        self.inline = inline
        self.reorder_sums = reorder_sums

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        raise TypeError(f"{self.name} can be called only from compiled code.")

    def __reduce__(self) -> str:
        return self.function.__name__


class Compiled(Helper):
    """A function that Python may call too."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named:
            arguments = inspect.signature(self.function).bind(*arguments, **named).args
        return self._call(*arguments)

    @cached_property
    def _call(self) -> Callable[..., Any]:
        variants = tuple(
            self._variant(index, signature)
            for index, signature in enumerate(signatures_of(self.function))
        )
        return partial(native_library().call, variants)

    def _variant(self, index: int, signature: Signature) -> tuple[Any, ...]:
        """What `call` in `native_build/call.c` needs to check and run one signature."""
        address = native_library().address_of(f"{self.name}/{index}", cpu_level())
        if not address:
            raise ImportError(f"The native library lacks {self.name}. {REBUILD}")
        checks = list(_checks(TupleOf(tuple, signature.parameters), "its arguments"))

        numbers = array("q")
        for check in checks:
            numbers.extend([ord(check.kind), check.length, check.writable])
        return (
            address,
            numbers.tobytes(),
            tuple(check.expected for check in checks),
            tuple(f"{self.name}: {check.demand}" for check in checks),
            _result_kinds(signature.result).encode(),
        )


class _Check(NamedTuple):
    """What one value among a call's arguments must be."""

    kind: str
    demand: str  # the error message, if it is anything else
    expected: Any = None  # the dtype of an array or a record, or the class of a tuple
    length: int = 0  # an array's dimensions, or a tuple's items
    writable: bool = False


def _checks(exact: ExactType, place: str) -> Iterator[_Check]:
    """The checks of a value and then of its items, in the order in which they are passed."""
    if isinstance(exact, ArrayOf):
        access = "writable" if exact.writable else "readable"
        demand = (
            f"{place} must be a {access}, aligned, C-contiguous array of "
            f"{_name_of(exact.dtype)} with ndim={exact.ndim}"
        )
        yield _Check(_ARRAY, demand, exact.dtype, exact.ndim, exact.writable)
    elif isinstance(exact, RecordOf):
        demand = f"{place} must be a writable element of an array of {_name_of(exact.dtype)}"
        yield _Check(_RECORD, demand, exact.dtype)
    elif isinstance(exact, TupleOf):
        demand = f"{place} must be a {exact.tuple_class.__name__} of {', '.join(exact.items)}"
        yield _Check(_TUPLE, demand, exact.tuple_class, len(exact.items))
        for name, item in exact.items.items():
            yield from _checks(item, f"{place}.{name}".removeprefix("its arguments."))
    else:
        yield _Check(_SCALAR_KINDS[exact], f"{place} must be of type {exact.__name__}")


def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy's own name for a dtype takes longer to make than the rest of a check."""
    return f"records ({', '.join(dtype.names)})" if dtype.names else dtype.type.__name__


def _result_kinds(result: ExactType | None) -> str:
    """No letter stands for None, one for a scalar, and more for a tuple of scalars."""
    if result is None:
        return ""
    items = result.items.values() if isinstance(result, TupleOf) else [result]
    return "".join(_SCALAR_KINDS[item] for item in items)


class Intrinsic:
    """An operation of compiled code that Python cannot express. `native_build` defines it."""

    def __init__(self, declaration: Callable[..., Any]) -> None:
        update_wrapper(self, declaration)
        self.name = declaration.__name__

    def __call__(self, *arguments: Any) -> NoReturn:
        raise TypeError(f"{self.name} can be called only from compiled code.")


def compiled(function: Callable[..., Any] | None = None, *, reorder_sums: bool = False) -> Any:
    """Mark a function that is compiled, and that Python may call.

    Its annotations are its signature, so they must use the exact types of `_runtime/types.py`.
    `reorder_sums` lets the compiler reorder floating-point sums, so that they vectorise. That
    holds for the functions that it calls too.
    """
    if function is None:
        return partial(compiled, reorder_sums=reorder_sums)
    return Compiled(function, inline=False, reorder_sums=reorder_sums)


def helper(
    function: Callable[..., Any] | None = None, *, inline: bool = True, reorder_sums: bool = False
) -> Any:
    """Mark a function that only compiled code calls. It takes its types from each caller."""
    if function is None:
        return partial(helper, inline=inline, reorder_sums=reorder_sums)
    return Helper(function, inline, reorder_sums)


def intrinsic(declaration: Callable[..., Any]) -> Any:
    """Mark a function whose body is only its docstring, since the build emits its instructions."""
    return Intrinsic(declaration)
