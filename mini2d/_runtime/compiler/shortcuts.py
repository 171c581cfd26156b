"""The commonest expressions, in a few instructions each. numba's general way spills values to the stack."""

from typing import Any

from numba import types
from numba.core import cgutils


def _axes(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


def names_one_element(array: Any, index: Any) -> bool:
    """Whether `element_address` serves these types."""
    return (
        type(array) in (types.Array, types.NestedArray)
        and (array.layout, array.aligned, array.ndim) == ("C", True, len(_axes(index)))
        and isinstance(array.dtype, types.Number | types.Boolean | types.Record)
        and all(isinstance(axis, types.Integer) for axis in _axes(index))
    )


def element_address(context: Any, builder: Any, kinds: Any, array: Any, index: Any) -> Any:
    model, offset = context.data_model_manager[kinds[0]], None
    for axis, kind in enumerate(_axes(kinds[1])):
        at = builder.extract_value(index, axis) if isinstance(kinds[1], types.BaseTuple) else index
        at = context.cast(builder, at, kind, types.intp if kind.signed else types.uintp)
        may_wrap = kind.signed and getattr(kind, "literal_value", -1) < 0
        if may_wrap or axis:
            size = builder.extract_value(array, [model.get_field_position("shape"), axis])
        if may_wrap:
            at = builder.select(builder.icmp_signed("<", at, at.type(0)), builder.add(at, size), at)
        offset = builder.add(builder.mul(offset, size), at) if axis else at
    return builder.gep(model.get(builder, array, "data"), [offset])


def _made_of(context: Any, builder: Any, kind: Any, **fields: Any) -> Any:
    model = context.data_model_manager[kind]
    whole = model.get_value_type()(None)
    for name, value in fields.items():
        whole = model.set(builder, whole, value, name)
    return whole


def count_up(context: Any, builder: Any, kind: Any, span: Any) -> Any:
    """The iterator of a `range` without a step. It cannot raise, so nor need its callers check."""
    start, stop = (context.data_model_manager[kind].get(builder, span, name) for name in ("start", "stop"))
    length, zero = builder.sub(stop, start), start.type(0)
    count = builder.select(builder.icmp_signed(">", length, zero), length, zero)
    at, left = (cgutils.alloca_once_value(builder, value) for value in (start, count))
    return _made_of(context, builder, kind.iterator_type, iter=at, stop=stop, step=start.type(1), count=left)


def next_in_range(context: Any, builder: Any, kind: Any, iterator: Any) -> Any:
    """The pair of the next number and whether there is one."""
    model = context.data_model_manager[kind]
    at, step, left = (model.get(builder, iterator, name) for name in ("iter", "step", "count"))
    number, count = builder.load(at), builder.load(left)
    is_valid = builder.icmp_signed(">", count, count.type(0))
    with builder.if_then(is_valid):
        builder.store(builder.sub(count, count.type(1), flags=["nsw"]), left)
        builder.store(builder.add(number, step), at)
    return _made_of(
        context, builder, types.Pair(kind.yield_type, types.boolean), first=number, second=is_valid
    )
