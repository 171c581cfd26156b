"""Portable vector values for kernels. LLVM maps them to whatever the processor has.

`load(array, at, lanes)` gives a vector. Vectors take `+ - * / & | ^ << >>` and comparisons, lane by lane,
with each other or with a number. `bits` turns a comparison into an integer with one bit per lane::

    hits = bits((load(low, at, 8) <= top) & (load(high, at, 8) >= bottom))

Positions count elements from the start of a C-contiguous array of any shape. With `NUMBA_BOUNDSCHECK=1`,
a load or store that leaves its array raises `IndexError`.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

Vector = Any  # a vector value, in annotations

_LANE = ir.IntType(32)
_WORD = ir.IntType(64)
_FALSE = ir.IntType(1)(0)


class VectorType(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _shuffled(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_LANE, len(order)), order))


def _as_vector(context: Any, builder: Any, value: Any, source: Any, kind: VectorType) -> Any:
    if isinstance(source, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(kind), ir.Undefined)
    single = builder.insert_element(empty, context.cast(builder, value, source, kind.element), _LANE(0))
    return _shuffled(builder, single, empty, [0] * kind.lanes)


def _pointers(context: Any, builder: Any, kind: Any, array: Any, positions: Any, count: int) -> list[Any]:
    """Where `count` elements lie, from each of the int64 `positions` on."""
    model = context.data_model_manager[kind]
    for at in positions if config.BOUNDSCHECK else ():
        size = model.get(builder, array, "nitems")
        past = builder.icmp_signed(">", builder.add(at, _WORD(count)), size)
        with cgutils.if_unlikely(builder, builder.or_(past, builder.icmp_signed("<", at, _WORD(0)))):
            context.call_conv.return_user_exc(builder, IndexError, ("vector access is out of bounds",))
    data = model.get(builder, array, "data")
    return [builder.gep(data, [at]) for at in positions]


def vector_address(context: Any, builder: Any, signature: Any, args: Any, kind: VectorType) -> Any:
    """Where a vector lies, for a call that begins with an array and a position."""
    at = context.cast(builder, args[1], signature.args[1], types.int64)
    (first,) = _pointers(context, builder, signature.args[0], args[0], [at], kind.lanes)
    return builder.bitcast(first, context.get_value_type(kind).as_pointer())


def _lanes(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, _LANE(index)) for index in range(vector.type.count)]


def _packed(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, _LANE(index))
    return vector


def _addresses(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Where each lane lies, for a call that begins with an array and a vector of positions."""
    element = signature.args[1].element
    positions = [context.cast(builder, at, element, types.int64) for at in _lanes(builder, args[1])]
    return _pointers(context, builder, signature.args[0], args[0], positions, 1)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """`lanes` (a constant) elements of `array`, from position `at` on."""
    if array.layout != "C" or not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = VectorType(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(vector_address(context, builder, signature, args, kind), align=1)

    return kind(array, at, lanes), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write all lanes of `vector` to `array`, from position `at` on."""
    if array.layout != "C" or array.dtype != vector.element:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], vector_address(context, builder, signature, args, vector), align=1)
        return context.get_dummy_value()

    return types.none(array, at, vector), emit


@intrinsic
def gather(typing: Any, array: Any, positions: Any) -> Any:
    """`array[positions]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _packed(builder, [builder.load(at) for at in _addresses(context, builder, signature, args)])

    return VectorType(array.dtype, positions.lanes)(array, positions), emit


@intrinsic
def scatter(typing: Any, array: Any, positions: Any, vector: Any) -> Any:
    """`array[positions] = vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = _addresses(context, builder, signature, args)
        for at, value in zip(addresses, _lanes(builder, args[2]), strict=True):
            builder.store(value, at)
        return context.get_dummy_value()

    return types.none(array, positions, VectorType(array.dtype, positions.lanes)), emit


@intrinsic
def tally(typing: Any, counts: Any, positions: Any) -> Any:
    """Add one to `counts` at each position in turn, and return what each held before.

    On many processors a load waits until every earlier store has its address. Knowing a whole vector
    of addresses at once makes a counting sort several times faster there than a plain loop.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        before = []
        for at in _addresses(context, builder, signature, args):
            before.append(builder.load(at))
            builder.store(builder.add(before[-1], before[-1].type(1)), at)
        return _packed(builder, before)

    return VectorType(counts.dtype, positions.lanes)(counts, positions), emit


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start fetching position `at` of `array` into the cache. Any position is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.data_model_manager[array].get(builder, args[0], "data")
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _LANE, _LANE, _LANE])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(hint, [address, _LANE(0), _LANE(3), _LANE(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in each of `lanes` (a constant) lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    element = types.unliteral(value)
    kind = VectorType(element, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], element, kind)

    return kind(element, lanes), emit


@intrinsic
def pack(typing: Any, values: Any) -> Any:
    """A vector from a tuple of numbers of one type."""
    kind = VectorType(values.dtype, values.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _packed(builder, cgutils.unpack_tuple(builder, args[0]))

    return kind(values), emit


@intrinsic(prefer_literal=True)
def field_of(typing: Any, records: Any, name: Any, index: Any) -> Any:
    """A vector of one field of a tuple of records. `name` is a constant, `index` 0 or a place in an array."""
    if not isinstance(name, types.StringLiteral):
        return None
    element, offset = records.dtype.typeof(name.literal_value), records.dtype.offset(name.literal_value)
    element = getattr(element, "dtype", element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, values = context.get_data_type(element).as_pointer(), []
        for record in cgutils.unpack_tuple(builder, args[0]):
            start = cgutils.get_record_member(builder, record, offset, pointer.pointee)
            values.append(builder.load(builder.gep(start, [args[2]])))
        return _packed(builder, values)

    # A flag is a byte, which is compared with 0 to make a vector of flags.
    lane_type = types.uint8 if element == types.boolean else element
    return VectorType(lane_type, records.count)(records, name, types.int64), emit


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    """One lane of `vector`."""
    return vector.element(vector, index), lambda context, builder, _, args: builder.extract_element(*args)


def shuffle(*order: int) -> Callable[[Vector, Vector], Vector]:
    """Make a function that picks the lanes `order` from two vectors laid end to end."""

    @intrinsic
    def pick(typing: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _shuffled(builder, args[0], args[1], list(order))

        return VectorType(first.element, len(order))(first, first), emit

    return pick


@intrinsic
def permute(typing: Any, vector: Any, order: Any) -> Any:
    """The lanes of `vector` that the integer vector `order` names."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _packed(builder, [builder.extract_element(args[0], at) for at in _lanes(builder, args[1])])

    return vector(vector, order), emit


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """`vector` with lanes of `dtype`. Floats round to nearest, or toward zero into integers that they fit."""
    source, target = vector.element, dtype.instance_type
    kind = VectorType(target, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        signed = getattr(source, "signed", False)
        wider = getattr(source, "bitwidth", 1) < target.bitwidth
        if isinstance(source, types.Float):
            name = "fptosi" if isinstance(target, types.Integer) else "fpext" if wider else "fptrunc"
        elif isinstance(target, types.Float):
            name = "sitofp" if signed else "uitofp"
        else:
            name = "trunc" if not wider else "sext" if signed else "zext"
        return getattr(builder, name)(args[0], context.get_value_type(kind))

    return kind(vector, dtype), emit


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of `dtype`. Narrow lanes fill a wide one from its low end."""
    target = dtype.instance_type
    kind = VectorType(target, vector.lanes * vector.element.bitwidth // target.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(kind))

    return kind(vector, dtype), emit


@intrinsic
def bits(typing: Any, flags: Any) -> Any:
    """The result of a comparison as a uint64, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(flags.lanes)), _WORD)

    return types.uint64(flags), emit


def _common_type(*operands: Any) -> VectorType | None:
    kinds = {operand for operand in operands if not isinstance(operand, types.Number | types.Boolean)}
    kind = kinds.pop() if len(kinds) == 1 else None
    return kind if isinstance(kind, VectorType) else None


def _operands(context: Any, builder: Any, sources: Any, values: Any) -> tuple[Any, ...]:
    """The element type, then each operand as a vector."""
    kind = _common_type(*sources)
    assert kind is not None
    spread = (_as_vector(context, builder, *operand, kind) for operand in zip(values, sources, strict=True))
    return kind.element, *spread


def _compare(symbol: str, builder: Any, element: Any, left: Any, right: Any) -> Any:
    if isinstance(element, types.Float):
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, left, right)
    signed = getattr(element, "signed", False)
    return (builder.icmp_signed if signed else builder.icmp_unsigned)(symbol, left, right)


@intrinsic
def where(typing: Any, flags: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `flags` holds, and `other` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, if_true, if_false = _operands(context, builder, signature.args[1:], args[1:])
        return builder.select(args[0], if_true, if_false)

    kind = _common_type(chosen, other)
    return kind and (kind(flags, chosen, other), emit)


def _extreme(symbol: str) -> Callable[[Vector, Vector], Vector]:
    @intrinsic
    def extreme(typing: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            element, left, right = _operands(context, builder, signature.args, args)
            return builder.select(_compare(symbol, builder, element, left, right), left, right)

        kind = _common_type(first, second)
        return kind and (kind(first, second), emit)

    return extreme


# Where a lane of either argument is NaN, these give the second.
minimum, maximum = _extreme("<"), _extreme(">")


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    """The correctly rounded square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{vector.lanes}f{vector.element.bitwidth}"
        shape = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)

    return vector(vector), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of `word`, or 64 for zero, as a uint64."""
    return types.uint64(types.uint64), lambda context, builder, _, args: builder.cttz(*args, _FALSE)


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    """The number of set bits of `word`, as a uint64."""
    return types.uint64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])


def _define(operation: Any, build: Callable[..., Any], compares: bool = False) -> None:
    """Let vectors take an operator. `build` gets the builder, the element type and the two operands."""

    @infer_global(operation)
    class Template(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            kind = _common_type(*args)
            return kind and (VectorType(types.boolean, kind.lanes) if compares else kind)(*args)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *_operands(context, builder, signature.args, args))

    for operands in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(operation, *operands)(emit)


def _arithmetic(instructions: tuple[str, str, str], builder: Any, element: Any, left: Any, right: Any) -> Any:
    on_floats, on_signed, on_unsigned = instructions
    on_integers = on_signed if getattr(element, "signed", True) else on_unsigned
    return getattr(builder, on_floats if isinstance(element, types.Float) else on_integers)(left, right)


# LLVM's instruction for each operator: on floats, on signed integers and on unsigned ones.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}
for _name, _instructions in _INSTRUCTIONS.items():
    _define(getattr(operator, f"__{_name}__"), functools.partial(_arithmetic, _instructions))
    _define(getattr(operator, f"__i{_name}__"), functools.partial(_arithmetic, _instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), functools.partial(_compare, _symbol), compares=True)
