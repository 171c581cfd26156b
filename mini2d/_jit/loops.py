"""What `for` runs over in a user's function: a batch of records at a time, each yielded as a tuple.

The cursor lives in registers, and all else behind one counted reference. So a loop may be left at any point,
and each pass over one iterable has a state of its own.
"""

from typing import Any, NamedTuple

from numba import from_dtype, types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from mini2d._jit import pairs
from mini2d._jit.links import call_kernel, signature_of, stamp_code
from mini2d._jit.pairs import PAIR, STEPS
from mini2d._search.index_kernels import NEAR


class Source(NamedTuple):
    """A loop runs over a plan, which never changes. Without kernels, that is the array of all its records."""

    record: Any
    begin: Any = None  # takes the plan, and returns the state of a pass and the address of its records
    more: Any = None  # takes that state, fills the records and counts them. It returns 0 only at the end.


SOURCES = {
    "within": Source(NEAR),
    "radius_pairs": Source(STEPS, pairs.begin_radius_pairs, pairs.more_radius_pairs),
    "overlap_pairs": Source(PAIR, pairs.begin_overlap_pairs, pairs.more_overlap_pairs),
}


_NUMBERS = (
    "at",
    "count",
    "entry",
)  # of a pass: how many of a batch it has taken, of how many, and which is next


def _yielded(record: Any) -> list[str]:
    return [name for name in record.names if name != "order"]


class Pass(types.SimpleIteratorType):
    def __init__(self, source: str, state: Any) -> None:
        self.source, self.state, record = source, state, SOURCES[source].record
        items = [types.float64 if record[name].base.kind == "f" else types.int64 for name in _yielded(record)]
        super().__init__(f"iter(jit.{source})", types.BaseTuple.from_types(items))


class Loop(types.SimpleIterableType):
    def __init__(self, source: str, plan: Any) -> None:
        self.source, self.plan, begin = source, plan, SOURCES[source].begin
        state = signature_of(begin, plan).return_type[0] if begin else plan
        super().__init__(f"jit.{source}", Pass(source, state))


@register_model(Loop)
class _LoopModel(models.StructModel):
    def __init__(self, manager: Any, kind: Loop) -> None:
        super().__init__(manager, kind, [("plan", kind.plan)])


@register_model(Pass)
class _PassModel(models.StructModel):
    def __init__(self, manager: Any, kind: Pass) -> None:
        number = types.EphemeralPointer(types.intp)
        members = [("state", kind.state), ("records", types.voidptr), *((name, number) for name in _NUMBERS)]
        super().__init__(manager, kind, members)


def loop_over(source: str) -> Any:
    """Make what turns a plan into its loop."""

    @intrinsic
    def loop(typing: Any, plan: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            made = context.make_helper(builder, signature.return_type)
            made.plan = args[0]
            context.nrt.incref(builder, plan, args[0])
            return made._getvalue()

        return Loop(source, plan)(plan), emit

    return loop


def _load(context: Any, builder: Any, kind: Pass, cursor: Any, name: str, at: Any) -> Any:
    """A field of the record `at`, or if that field is a column, its entry `at`."""
    record = SOURCES[kind.source].record
    field, offset = record.fields[name]
    stride = cgutils.intp_t(field.base.itemsize if field.shape else record.itemsize)
    start = builder.gep(cursor.records, [builder.add(builder.mul(at, stride), cgutils.intp_t(offset))])
    value = builder.load(builder.bitcast(start, context.get_value_type(from_dtype(field.base)).as_pointer()))
    # The compiler then knows that a row is not negative, and drops that test from the user's indexing.
    return builder.zext(value, cgutils.intp_t) if field.base.itemsize == 4 else value


def _move_to(context: Any, builder: Any, kind: Pass, cursor: Any, at: Any) -> None:
    """The entry is read a turn early, or the next turn's loads would wait for this one's stores."""
    is_ordered = "order" in SOURCES[kind.source].record.names
    builder.store(at, cursor.at)
    builder.store(_load(context, builder, kind, cursor, "order", at) if is_ordered else at, cursor.entry)


def _refill(context: Any, builder: Any, kind: Pass, cursor: Any) -> None:
    more = SOURCES[kind.source].more
    count = call_kernel(context, builder, more, signature_of(more, kind.state), [cursor.state])
    builder.store(count, cursor.count)
    _move_to(context, builder, kind, cursor, cgutils.intp_t(0))


@lower_builtin("getiter", Loop)
def _begin(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    plan, begin = context.make_helper(builder, kind, args[0]).plan, SOURCES[kind.source].begin
    cursor = context.make_helper(builder, kind.iterator_type)
    for name in _NUMBERS:
        setattr(cursor, name, cgutils.alloca_once_value(builder, cgutils.intp_t(0)))
    if begin:
        begun = call_kernel(context, builder, begin, signature_of(begin, kind.plan), [plan])
        cursor.state, address = cgutils.unpack_tuple(builder, begun)
        cursor.records = builder.inttoptr(address, cgutils.voidptr_t)
        _refill(context, builder, kind.iterator_type, cursor)
    else:
        records = context.make_array(kind.plan)(context, builder, plan)
        cursor.state, cursor.records = plan, builder.bitcast(records.data, cgutils.voidptr_t)
        builder.store(records.nitems, cursor.count)
        context.nrt.incref(builder, kind.plan, plan)
    return cursor._getvalue()


@lower_builtin("iternext", Pass)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    """It refills after the last record. Before the first, LLVM would split the user's body across two blocks,
    and numba could then not drop the counting of references to the arrays in it."""
    kind = signature.args[0]
    cursor, (record, _, more) = context.make_helper(builder, kind, args[0]), SOURCES[kind.source]
    stamp_code(context, builder)
    at, count = builder.load(cursor.at), builder.load(cursor.count)
    is_valid = builder.icmp_signed("<", at, count)
    result.set_valid(is_valid)
    with builder.if_then(is_valid, likely=True):
        entry, following = builder.load(cursor.entry), builder.add(at, cgutils.intp_t(1))
        items = [_load(context, builder, kind, cursor, name, entry) for name in _yielded(record)]
        result.yield_(context.make_tuple(builder, kind.yield_type, items))
        _move_to(context, builder, kind, cursor, following)
        if more:
            with cgutils.if_unlikely(builder, builder.icmp_signed(">=", following, count)):
                _refill(context, builder, kind, cursor)
