"""From a compiled function's Python source to LLVM IR that suits any processor.

Every function of the library has the C type `int entry(int64_t *arguments, int64_t *results)`.
`call.c` packs the arguments into 64-bit words, and the entry that is made here unpacks them.
"""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import overload

from dualsvm._runtime.native import Helper
from dualsvm._runtime.signatures import ExactType, TupleOf, signatures_of
from dualsvm._runtime.types import ArrayOf, RecordOf
from native_build.functions import Entry, all_functions
from native_build.memory_access import contiguous_array

ENTRY_NAME = "entry"
_WORD = ir.IntType(64)
_SCALARS: dict[Any, Any] = {int: types.int64, float: types.float64, bool: types.boolean}
# Compiled functions never allocate, so they need none of Numba's reference counting (NRT).
_OPTIONS = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def llvm_ir_of(entry: Entry) -> str:
    _register_functions()
    marked = all_functions()[entry.name]
    signature = signatures_of(marked.function)[entry.index]
    parameters = tuple(map(_numba_type, signature.parameters.values()))
    result = types.none if signature.result is None else _numba_type(signature.result)

    dispatcher = numba.njit(result(*parameters), **_options_of(marked))(marked.function)
    compiled = dispatcher.overloads[parameters]
    module = binding.parse_assembly(compiled.library.get_llvm_str())
    module.link_in(binding.parse_assembly(str(_entry_module(compiled))))
    _mark_for_inlining(module)
    return str(module)


def _options_of(marked: Helper) -> dict[str, Any]:
    if marked.reorder_sums:
        # `fastmath` as a whole would assume that nothing is infinite, and C may be. A function
        # that does not set this option takes it from its caller.
        return _OPTIONS | {"fastmath": {"reassoc", "contract"}}
    return dict(_OPTIONS)


def _mark_for_inlining(module: binding.ModuleRef) -> None:
    """Numba's own `forceinline` would compile each helper again inside each of its callers."""
    mangled_names = tuple(
        "_ZN" + "".join(f"{len(part)}{part}" for part in name.split(".")) + "B"
        for name, marked in all_functions().items()
        if marked.inline
    )
    for function in module.functions:
        if function.name.startswith(mangled_names):
            function.add_function_attribute("alwaysinline")


@cache
def _register_functions() -> None:
    """Let Numba compile a call of one marked function from another."""
    for marked in all_functions().values():

        def implementation(*arguments: Any, marked: Helper = marked, **named: Any) -> Any:
            return marked.function

        overload(marked, jit_options=_options_of(marked), strict=False)(implementation)


def _numba_type(exact: ExactType) -> Any:
    if isinstance(exact, ArrayOf):
        is_packed = exact.dtype.names is not None and not exact.dtype.isalignedstruct
        element = numba.from_dtype(exact.dtype)
        return types.Array(
            element, exact.ndim, "C", readonly=not exact.writable, aligned=not is_packed
        )
    if isinstance(exact, RecordOf):
        return numba.from_dtype(exact.dtype)
    if isinstance(exact, TupleOf):
        items = [_numba_type(item) for item in exact.items.values()]
        return types.BaseTuple.from_types(items, exact.tuple_class)
    return _SCALARS[exact]


def _entry_module(compiled: Any) -> Any:
    context = cpu_target.target_context
    module = context.create_module(ENTRY_NAME)
    pointer = _WORD.as_pointer()
    function = ir.Function(module, ir.FunctionType(ir.IntType(32), [pointer, pointer]), ENTRY_NAME)
    builder = ir.IRBuilder(function.append_basic_block())
    arguments, results = function.args

    words = (builder.load(builder.gep(arguments, [_WORD(at)])) for at in itertools.count())
    parameters = compiled.signature.args
    result_type = compiled.signature.return_type
    values = [_unpack(context, builder, kind, words) for kind in parameters]
    callee = context.declare_function(module, compiled.fndesc)
    status, result = context.call_conv.call_function(
        builder, callee, result_type, parameters, values
    )

    if isinstance(result_type, types.BaseTuple):
        returned = [builder.extract_value(result, at) for at in range(len(result_type))]
    else:
        returned = [] if result_type == types.none else [result]
    for at, value in enumerate(returned):
        is_float = value.type == ir.DoubleType()
        word = builder.bitcast(value, _WORD) if is_float else builder.zext(value, _WORD)
        builder.store(word, builder.gep(results, [_WORD(at)]))
    builder.ret(builder.zext(status.is_error, ir.IntType(32)))
    return module


def _unpack(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """A scalar or a record's address is one word. An array is its address and then its shape."""
    if isinstance(kind, types.BaseTuple):
        items = [_unpack(context, builder, item, words) for item in kind]
        return context.make_tuple(builder, kind, items)
    word = next(words)
    if isinstance(kind, types.Array):
        data = builder.inttoptr(word, ir.IntType(8).as_pointer())
        shape = [next(words) for _ in range(kind.ndim)]
        return contiguous_array(context, builder, kind, data, shape)
    if isinstance(kind, types.Record):
        return builder.inttoptr(word, context.get_value_type(kind))
    if kind == types.float64:
        return builder.bitcast(word, ir.DoubleType())
    return builder.trunc(word, context.get_value_type(kind))
