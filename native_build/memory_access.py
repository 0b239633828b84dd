"""The instructions of the operations that `dualsvm._runtime.memory_access` declares."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dualsvm._runtime import memory_access
from dualsvm._runtime.lanes import PANEL_BYTES
from native_build.lanes import INT32, Emitter, defines

_CACHE_LINE_BYTES = 64
# These are the values that llvm.prefetch takes for its arguments.
_READ = INT32(0)
_WRITE = INT32(1)
_KEEP_IN_EVERY_CACHE = INT32(3)
_DATA_CACHE = INT32(1)


def _prefetch(n_bytes: int, access: Any) -> Any:
    def emit(call: Emitter) -> None:
        builder = call.builder
        first = call.address(0, call.scalar(1, types.intp), ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [first.type, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for byte in range(0, n_bytes, _CACHE_LINE_BYTES):
            line = builder.gep(first, [INT32(byte)])
            builder.call(function, [line, access, _KEEP_IN_EVERY_CACHE, _DATA_CACHE])

    return types.none, emit


defines(memory_access.prefetch_line)(lambda array, offset: _prefetch(_CACHE_LINE_BYTES, _READ))
defines(memory_access.prefetch_row)(lambda array, offset: _prefetch(8 * _CACHE_LINE_BYTES, _READ))
defines(memory_access.prefetch_panel)(lambda array, offset: _prefetch(PANEL_BYTES, _WRITE))


def contiguous_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """An array value over `data`. Its item size is a constant, which LLVM can fold."""
    element = context.get_data_type(kind.dtype)
    item_size = context.get_constant(types.intp, context.get_abi_sizeof(element))
    strides = [item_size]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    context.populate_array(
        array,
        data=builder.bitcast(data, element.as_pointer()),
        shape=shape,
        strides=strides,
        itemsize=item_size,
        meminfo=None,
    )
    return array._getvalue()


@defines(memory_access.as_matrix)
def _as_matrix(array: Any, n_rows: Any, n_columns: Any) -> Any:
    matrix = array.copy(ndim=2)

    def emit(call: Emitter) -> Any:
        data = call.address(0, INT32(0), ir.IntType(8))
        shape = [call.scalar(1, types.intp), call.scalar(2, types.intp)]
        return contiguous_array(call.context, call.builder, matrix, data, shape)

    return (matrix, emit) if array.layout == "C" else None
