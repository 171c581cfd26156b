"""Batches: four pairs or constraints side by side, one in each lane of a vector of floats.

What belongs to a batch is kept as a run of fields in a flat array, with a value for each lane in each field.
What belongs to bodies is kept in rows, which are gathered into lanes and scattered back.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from mini2d._runtime.kernels import inline
from mini2d._runtime.types import Floats, Record, Records
from mini2d._runtime.vector import (
    Vector,
    VectorType,
    lane,
    load,
    maximum,
    minimum,
    shuffle,
    splat,
    store,
    vector_address,
    where,
)

BATCH = 4

Batch = Any  # what `fields_view` gives, in annotations
Places = tuple[int, int, int, int]  # one for each lane
Four = tuple[Record, Record, Record, Record]
Pair = tuple[Vector, Vector]

_joined, _evens, _odds = shuffle(0, 1, 2, 3), shuffle(0, 4, 2, 6), shuffle(1, 5, 3, 7)
_low_half, _high_half = shuffle(0, 1), shuffle(2, 3)


class _ViewType(types.Type):
    def __init__(self, names: tuple[str, ...], lanes: int) -> None:
        self.names = names
        self.field_type = types.float64 if lanes == 1 else VectorType(types.float64, lanes)
        super().__init__(f"View({' '.join(names)}, {lanes})")


register_model(_ViewType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _ViewType

    def generic_resolve(self, view: _ViewType, name: str) -> Any:
        return view.field_type if name in view.names else None


def _field_address(context: Any, builder: Any, view: _ViewType, start: Any, name: str) -> Any:
    address = builder.gep(start, [ir.IntType(64)(8 * BATCH * view.names.index(name))])
    return builder.bitcast(address, context.get_value_type(view.field_type).as_pointer())


@lower_getattr_generic(_ViewType)
def _get(context: Any, builder: Any, view: _ViewType, start: Any, name: str) -> Any:
    return builder.load(_field_address(context, builder, view, start, name), align=8)


@lower_setattr_generic(_ViewType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    view, given = signature.args
    value = context.cast(builder, args[1], given, view.field_type)
    builder.store(value, _field_address(context, builder, view, args[0], name), align=8)


def fields_view(names: str, lanes: int) -> Callable[[Floats, int], Batch]:
    """Make `view(floats, start)`, whose attributes are the fields that lie there: of all lanes, or of one."""

    @intrinsic
    def view(typing: Any, floats: Any, start: Any) -> Any:
        kind = _ViewType(tuple(names.split()), lanes)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = vector_address(context, builder, signature, args, VectorType(types.float64, lanes))
            return builder.bitcast(address, context.get_value_type(kind))

        return kind(floats, start), emit

    return view


@intrinsic
def prefetch_record(typing: Any, record: Any) -> Any:
    """Start fetching all the cache lines of a record."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, start = ir.IntType(32), builder.bitcast(args[0], cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for offset in range(0, record.size, 64):
            builder.call(hint, [builder.gep(start, [word(offset)]), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(record), emit


@inline
def lane_start(slot: int, fields: int) -> int:
    """Where the first field of a slot lies. A slot is its batch times BATCH, plus its lane."""
    return (slot >> 2) * (fields * BATCH) + (slot & 3)


@inline
def zeros() -> Vector:
    return splat(0.0, BATCH)


@inline
def lanes_of(indices: Vector) -> Places:
    first, second = uint64(lane(indices, 0)), uint64(lane(indices, 1))
    return first, second, uint64(lane(indices, 2)), uint64(lane(indices, 3))


@inline
def four_of(records: Records, indices: Vector) -> Four:
    at = lanes_of(indices)
    return records[at[0]], records[at[1]], records[at[2]], records[at[3]]


@inline
def gather_xy(rows: Floats, at: Places) -> Pair:
    """The two floats that start at each place."""
    even = _joined(load(rows, at[0], 2), load(rows, at[2], 2))
    odd = _joined(load(rows, at[1], 2), load(rows, at[3], 2))
    return _evens(even, odd), _odds(even, odd)


@inline
def gather_vectors(column: Floats, rows: Places) -> Pair:
    """The xs and the ys of four rows of an `(n, 2)` array."""
    two = uint64(2)
    return gather_xy(column, (rows[0] * two, rows[1] * two, rows[2] * two, rows[3] * two))


@inline
def scatter_xy(rows: Floats, at: Places, x: Vector, y: Vector) -> None:
    even, odd = _evens(x, y), _odds(x, y)
    store(rows, at[0], _low_half(even, even))
    store(rows, at[1], _low_half(odd, odd))
    store(rows, at[2], _high_half(even, even))
    store(rows, at[3], _high_half(odd, odd))


@inline
def absolute(values: Vector) -> Vector:
    return maximum(values, 0.0 - values)


@inline
def clamp(values: Vector, low: Vector, high: Vector) -> Vector:
    return minimum(maximum(values, low), high)


@inline
def inverse_above(values: Vector, least: Vector) -> Vector:
    """One over each value, or 0 where that is no more than `least`."""
    return where(values > least, 1.0 / values, 0.0)
