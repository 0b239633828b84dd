"""The instructions of the SIMD operations that `dualsvm._runtime.lanes` declares.

Each definition takes the Numba types of its arguments. It returns the type of its result and a
function that emits its LLVM instructions, or None if it does not accept those types.
"""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from dualsvm._runtime import lanes

INT32 = ir.IntType(32)
# `machine_code.py` gives this constant its value for each instruction set.
WIDE_REGISTERS = "dualsvm_has_wide_registers"
# This flag lets LLVM fuse a product with the sum that it feeds.
_FUSE = ("contract",)
_OPERATORS: dict[Any, Callable[[Any, Any, Any], Any]] = {
    operator.add: lambda builder, a, b: builder.fadd(a, b, flags=_FUSE),
    operator.sub: lambda builder, a, b: builder.fsub(a, b, flags=_FUSE),
    operator.mul: lambda builder, a, b: builder.fmul(a, b, flags=_FUSE),
    operator.truediv: lambda builder, a, b: builder.fdiv(a, b),
}


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


class Emitter(NamedTuple):
    """Where an operation's instructions go, and the types and values of its arguments."""

    context: Any
    builder: Any
    kinds: tuple[Any, ...]
    values: tuple[Any, ...]

    def scalar(self, index: int, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[index], self.kinds[index], kind)

    def as_lanes(self, index: int, kind: Lanes) -> Any:
        """The argument itself if it is lanes, and otherwise its value in every lane."""
        if isinstance(self.kinds[index], Lanes):
            return self.values[index]
        return _broadcast(self.builder, self.scalar(index, kind.dtype), kind.count)

    def address(self, index: int, offset: Any, pointee: Any) -> Any:
        """A pointer to element `offset` of the array that is argument `index`."""
        array_class = self.context.make_array(self.kinds[index])
        data = array_class(self.context, self.builder, self.values[index]).data
        return self.builder.bitcast(self.builder.gep(data, [offset]), pointee.as_pointer())


def defines(declared: Any) -> Callable[[Callable[..., Any]], None]:
    """Tell Numba how to type and emit calls of `declared`."""

    def register(definition: Callable[..., Any]) -> None:
        def result_type(*kinds: Any) -> Any:
            found = definition(*map(types.unliteral, kinds))
            return found and found[0]

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            _, emit = definition(*map(types.unliteral, signature.args))
            result = emit(Emitter(context, builder, signature.args, values))
            return context.get_dummy_value() if result is None else result

        parameters = inspect.signature(definition)
        result_type.__signature__ = parameters  # type: ignore[attr-defined]
        type_callable(declared)(lambda _: result_type)
        if declared in _OPERATORS:
            # Numba has its own operators for all the other types.
            for operands in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
                lower_builtin(declared, *operands)(lower)
        else:
            lower_builtin(declared, *[types.Any] * len(parameters.parameters))(lower)

    return register


def _broadcast(builder: Any, scalar: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, count), None)
    first = builder.insert_element(blank, scalar, INT32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(INT32, count), None))


def _constant(vector: Any, value: float) -> Any:
    return ir.Constant(vector, [vector.element(value)] * vector.count)


def _integers(kind: Lanes) -> Any:
    return ir.VectorType(ir.IntType(kind.dtype.bitwidth), kind.count)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _lanes_of(array: Any, n_bytes: int) -> Lanes:
    return Lanes(array.dtype, 8 * n_bytes // array.dtype.bitwidth)


def _load(kind: Lanes, array_index: int = 0) -> Any:
    def emit(call: Emitter) -> Any:
        offset = call.scalar(array_index + 1, types.intp)
        address = call.address(array_index, offset, call.context.get_value_type(kind))
        return call.builder.load(address, align=1)

    return kind, emit


def _fill(kind: Lanes) -> Any:
    return kind, lambda call: call.as_lanes(1, kind)


defines(lanes.load_vector)(lambda array, offset: _load(_lanes_of(array, lanes.VECTOR_BYTES)))
defines(lanes.fill_vector)(lambda array, value: _fill(_lanes_of(array, lanes.VECTOR_BYTES)))
defines(lanes.load_panel)(lambda array, offset: _load(_lanes_of(array, lanes.PANEL_BYTES)))
defines(lanes.fill_panel)(lambda array, value: _fill(_lanes_of(array, lanes.PANEL_BYTES)))
defines(lanes.load_eight)(lambda array, offset: _load(Lanes(array.dtype, 8)))
defines(lanes.load_like)(lambda kind, array, offset: _load(Lanes(array.dtype, kind.count), 1))


@defines(lanes.store)
def _store(array: Any, offset: Any, stored: Any) -> Any:
    def emit(call: Emitter) -> None:
        vector = call.values[2]
        address = call.address(0, call.scalar(1, types.intp), vector.type)
        call.builder.store(vector, address, align=1)

    return (types.none, emit) if array.mutable and array.dtype == stored.dtype else None


@defines(lanes.add_to)
def _add_to(array: Any, offset: Any, added: Any) -> Any:
    def emit(call: Emitter) -> None:
        builder = call.builder
        doubles = ir.VectorType(ir.DoubleType(), added.count)
        address = call.address(0, call.scalar(1, types.intp), doubles)
        addend = call.values[2]
        if addend.type != doubles:
            addend = builder.fpext(addend, doubles)
        builder.store(builder.fadd(builder.load(address, align=1), addend), address, align=1)

    return (types.none, emit) if array.mutable and array.dtype == types.float64 else None


@defines(lanes.store_transposed)
def _store_transposed(array: Any, offset: Any, stride: Any, square: Any) -> Any:
    def emit(call: Emitter) -> None:
        builder = call.builder
        count = square.count
        half = count // 2
        vector = ir.VectorType(call.context.get_value_type(array.dtype), count)
        rows = [
            row if row.type == vector else builder.fptrunc(row, vector)
            for row in cgutils.unpack_tuple(builder, call.values[3])
        ]
        # Each perfect shuffle rotates an element's index by one bit, so log2(count) transpose.
        zipped = [lane // 2 + count * (lane % 2) for lane in range(2 * count)]
        masks = [ir.VectorType(INT32, count)(zipped[at : at + count]) for at in (0, count)]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        at = call.scalar(1, types.intp)
        for row in rows:
            builder.store(row, call.address(0, at, vector), align=1)
            at = builder.add(at, call.scalar(2, types.intp))

    return (types.none, emit) if array.mutable else None


@defines(lanes.lane_count)
def _lane_count(kind: Any) -> Any:
    return types.intp, lambda call: call.context.get_constant(types.intp, kind.count)


@defines(lanes.has_wide_registers)
def _has_wide_registers() -> Any:
    def emit(call: Emitter) -> Any:
        module = call.builder.module
        if WIDE_REGISTERS not in module.globals:
            # A weak definition is never folded, and gives way to the one that is linked in later.
            default = ir.GlobalVariable(module, INT32, WIDE_REGISTERS)
            default.linkage = "weak"
            default.initializer = INT32(0)
        flag = call.builder.load(module.globals[WIDE_REGISTERS])
        return call.builder.icmp_signed("!=", flag, INT32(0))

    return types.boolean, emit


def _define_lanewise(declared: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    @defines(declared)
    def definition(a: Any, b: Any) -> Any:
        kind = a if isinstance(a, Lanes) else b
        if not isinstance(kind, Lanes):
            return None

        def emit(call: Emitter) -> Any:
            return instruction(call.builder, call.as_lanes(0, kind), call.as_lanes(1, kind))

        return kind, emit


for _declared, _instruction in _OPERATORS.items():
    _define_lanewise(_declared, _instruction)
_define_lanewise(lanes.maximum, _larger)
_define_lanewise(lanes.minimum, _smaller)


@defines(lanes.where_below)
def _where_below(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(call: Emitter) -> Any:
        is_below = call.builder.fcmp_ordered("<", call.values[0], call.as_lanes(1, a))
        return call.builder.select(is_below, call.as_lanes(2, a), call.as_lanes(3, a))

    return a, emit


def _reduce(call: Emitter, name: str, operands: list[Any], flags: tuple[str, ...]) -> Any:
    kind = call.kinds[0]
    function = cgutils.get_or_insert_function(
        call.builder.module,
        ir.FunctionType(call.values[0].type.element, [each.type for each in operands]),
        f"llvm.vector.reduce.{name}.v{kind.count}f{kind.dtype.bitwidth}",
    )
    return call.builder.call(function, operands, fastmath=flags)


@defines(lanes.largest)
def _largest(kind: Any) -> Any:
    return kind.dtype, lambda call: _reduce(call, "fmax", [call.values[0]], ("nnan", "nsz"))


@defines(lanes.total)
def _total(kind: Any) -> Any:
    def emit(call: Emitter) -> Any:
        vector = call.values[0]
        return _reduce(call, "fadd", [vector.type.element(0), vector], ("reassoc",))

    return kind.dtype, emit


@defines(lanes.tagged)
def _tagged(kind: Any, first_index: Any) -> Any:
    def emit(call: Emitter) -> Any:
        builder = call.builder
        integers = _integers(kind)
        first = builder.trunc(call.scalar(1, types.intp), integers.element)
        offsets = ir.Constant(integers, list(range(kind.count)))
        indices = builder.or_(_broadcast(builder, first, kind.count), offsets)
        bits = builder.bitcast(call.values[0], integers)
        kept = builder.and_(bits, _constant(integers, -(1 << lanes.INDEX_BITS)))
        return builder.bitcast(builder.or_(kept, indices), call.values[0].type)

    return kind, emit


@defines(lanes.tag_of)
def _tag_of(value: Any) -> Any:
    def emit(call: Emitter) -> Any:
        bits = call.builder.bitcast(call.values[0], ir.IntType(value.bitwidth))
        tag = call.builder.and_(bits, bits.type((1 << lanes.INDEX_BITS) - 1))
        return call.builder.zext(tag, call.context.get_value_type(types.intp))

    return types.intp, emit


class _Exp2Format(NamedTuple):
    degree: int  # of the polynomial
    lowest_exponent: int
    mantissa_bits: int
    exponent_bias: int


# Float32 stops well short of the subnormal numbers, which are slow on some processors.
# Float64 goes down to 0.
_EXP2_FORMATS = {32: _Exp2Format(5, -60, 23, 127), 64: _Exp2Format(11, -1023, 52, 1023)}


def _exp2_coefficients(degree: int) -> list[float]:
    """A near-minimax polynomial for 2**x on [-1/2, 1/2] that gives exactly 1 at 0."""
    series = np.polynomial.Polynomial([math.log(2) ** n / math.factorial(n) for n in range(1, 20)])
    economised = series.convert(kind=np.polynomial.Chebyshev, domain=[-0.5, 0.5]).truncate(degree)
    return [1.0, *map(float, economised.convert(kind=np.polynomial.Polynomial).coef)]


@defines(lanes.exp2)
def _exp2(kind: Any) -> Any:
    form = _EXP2_FORMATS[kind.dtype.bitwidth]

    def emit(call: Emitter) -> Any:
        builder = call.builder
        vector = call.values[0].type
        integers = _integers(kind)
        x = _larger(builder, call.values[0], _constant(vector, form.lowest_exponent))

        # Adding this rounds to a whole number, and leaves the biased exponent in the last bits.
        rounder = _constant(vector, 1.5 * 2**form.mantissa_bits + form.exponent_bias)
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))

        # Horner's rule gives 2**fraction.
        *lower, value = (_constant(vector, each) for each in _exp2_coefficients(form.degree))
        for coefficient in reversed(lower):
            product = builder.fmul(value, fraction, flags=_FUSE)
            value = builder.fadd(product, coefficient, flags=_FUSE)

        shift = _constant(integers, form.mantissa_bits)
        power = builder.shl(builder.bitcast(rounded, integers), shift)
        return builder.fmul(value, builder.bitcast(power, vector))

    return kind, emit
