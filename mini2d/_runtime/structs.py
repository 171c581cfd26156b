"""State with named fields that Python and kernels share. A kernel takes it as one pointer.

    @struct
    class Entries(Struct):
        boxes: Boxes
        size: int

Both sides read every field, and write numbers and the contents of arrays. Only Python replaces an array or
a nested struct, and never while a kernel reads it. The constructor checks arrays; an assignment does not.
"""

import ctypes
import hashlib
import math
import operator
import platform
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from mini2d._runtime.types import Layout

Declared = TypeVar("Declared", bound=type)

# What holds a number of each annotation: in ctypes, and in numba.
_C_TYPES = {int: ctypes.c_int64, float: ctypes.c_double, bool: ctypes.c_bool, np.uint64: ctypes.c_uint64}
_NUMBA_TYPES = {int: types.int64, float: types.float64, bool: types.boolean, np.uint64: types.uint64}
# Arrays and ctypes objects begin with the address of their data. An array's shape comes two words later.
_DATA = object.__basicsize__
_SHAPE = _DATA + 2 * ctypes.sizeof(ctypes.c_void_p)


def _check_offsets() -> None:
    """Kernels would read stray memory if Python, ctypes or numpy laid their objects out otherwise."""

    def word(address: int) -> int:
        return ctypes.c_size_t.from_address(address).value

    array, number = np.empty((3, 2)), ctypes.c_int64()
    if not (
        word(id(number) + _DATA) == ctypes.addressof(number)
        and word(id(array) + _DATA) == array.ctypes.data
        and word(word(id(array) + _SHAPE)) == len(array)
    ):
        raise ImportError(
            f"mini2d does not know how Python {platform.python_version()} and numpy {np.__version__} "
            "lay out arrays in memory; install an older numpy, or a newer mini2d"
        )


_check_offsets()


class Struct(ctypes.Union):
    """A union of one structure, because numba would hash the whole format of a structure in every call."""

    layouts: ClassVar[dict[str, Layout]]  # of the array fields
    _empty: ClassVar[dict[str, Any]]
    _kinds: ClassVar[dict[str, Any]]
    _stamp: ClassVar[str]

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            model = self._empty.get(name)
            if model is not None and not (
                value.dtype == model.dtype and value.shape[1:] == model.shape[1:] and value.flags.c_contiguous
            ):
                raise TypeError(f"{name} is {value.dtype} in shape {value.shape}, or is not contiguous")
        ctypes.Union.__init__(self, **(self._empty | fields))

    def resize(self, capacity: int, *names: str, keep: int = 0) -> None:
        """Give these arrays `capacity` rows, of which the first `keep` are the old ones."""
        for name in names:
            array = self.layouts[name].empty(capacity)
            array[:keep] = getattr(self, name)[:keep]
            setattr(self, name, array)


def ample(count: int) -> int:
    """A capacity that lets `count` grow a little before the next resize."""
    return count + count // 4 + 16


class _StructType(types.Type):
    def __init__(self, declared: Any) -> None:
        self.declared = declared
        super().__init__(f"{declared.__module__}.{declared.__qualname__}#{declared._stamp}")


register_model(_StructType)(models.OpaqueModel)


def _holder(field: str) -> property:
    """ctypes would try to copy a struct that is assigned to a field, unless it comes wrapped."""
    return property(
        operator.attrgetter(field), lambda owner, value: setattr(owner, field, ctypes.py_object(value))
    )


def _describe(kind: Any) -> Any:
    """A field's type, in words that are the same under every numpy, as its `repr` is not."""
    if isinstance(kind, Layout):
        return np.dtype(kind.dtype).descr, kind.row
    return kind.__name__, getattr(kind, "_stamp", "")


def _stamp(kinds: dict[str, Any]) -> str:
    """A digest of the fields, so that no cached kernel reads a struct whose layout has changed."""
    fields = [(name, _describe(kind)) for name, kind in kinds.items()]
    return hashlib.sha256(repr(fields).encode()).hexdigest()[:12]


def struct(declared: Declared) -> Declared:
    """Turn a class's annotations into fields. Arrays start empty, and numbers as zero."""
    hints = declared.__annotations__
    kinds = {name: getattr(hint, "__metadata__", [hint])[0] for name, hint in hints.items()}
    nested = [name for name, kind in kinds.items() if isinstance(kind, type) and issubclass(kind, Struct)]
    # A nested struct is stored under another name, behind a property.
    stored_as = {name: f"_{name}" if name in nested else name for name in kinds}
    fields = [(stored_as[name], _C_TYPES.get(kind, ctypes.py_object)) for name, kind in kinds.items()]
    whole: Any = type("Fields", (ctypes.Structure,), {"_fields_": fields})
    layouts = {name: kind for name, kind in kinds.items() if isinstance(kind, Layout)}
    members = {
        **vars(declared),
        **{name: _holder(stored_as[name]) for name in nested},
        "layouts": layouts,
        "_empty": {name: layout.empty(0) for name, layout in layouts.items()},
        "_kinds": kinds,
        "_stamp": _stamp(kinds),
        "_offsets": {name: getattr(whole, stored_as[name]).offset for name in kinds},
        "_anonymous_": ("_whole",),
        "_fields_": [("_whole", whole)],
    }
    made: Any = type(declared)(declared.__name__, (Struct,), members)
    kind = _StructType(made)
    typeof_impl.register(made)(lambda value, context: kind)
    return made


def _field_type(owner: _StructType, name: str) -> Any:
    kind = owner.declared._kinds.get(name)
    if isinstance(kind, Layout):
        return types.Array(numba.from_dtype(np.dtype(kind.dtype)), 1 + len(kind.row), "C")
    return kind and (_NUMBA_TYPES.get(kind) or _StructType(kind))


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, owner: _StructType, name: str) -> Any:
        return _field_type(owner, name)


def _pointer(builder: Any, base: Any, offset: int, element: Any) -> Any:
    start = builder.gep(builder.bitcast(base, cgutils.voidptr_t), [cgutils.intp_t(offset)])
    return builder.bitcast(start, element.as_pointer())


def _constant(builder: Any, base: Any, offset: int, element: Any = cgutils.voidptr_t) -> Any:
    """Load what no kernel changes, so that a loop need not load it again after each store."""
    value = builder.load(_pointer(builder, base, offset, element))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def array_at(context: Any, builder: Any, kind: Any, data: Any, shape: Any, strides: Any) -> Any:
    """A contiguous array at `data`, which it does not own. Only `shape[0]` may be other than a constant."""
    model = context.data_model_manager[kind]
    place = model.get_field_position
    count, *row = shape
    is_constant = isinstance(count, int)
    rows = count if is_constant else 0
    known = {
        place("nitems"): rows * math.prod(row),
        place("itemsize"): strides[-1],
        place("shape"): [rows, *row],
        place("strides"): list(strides),
    }
    array = model.get_value_type()([known.get(field) for field in range(model.field_count)])
    data = builder.bitcast(data, array.type.elements[place("data")])
    array = builder.insert_value(array, data, place("data"))
    if is_constant:
        return array
    items = builder.mul(count, count.type(math.prod(row)), flags=["nsw"]) if row else count
    array = builder.insert_value(array, items, place("nitems"))
    return builder.insert_value(array, count, [place("shape"), 0])


@unbox(_StructType)
def _unbox(kind: _StructType, value: Any, context: Any) -> Any:
    return NativeValue(context.builder.load(_pointer(context.builder, value, _DATA, cgutils.voidptr_t)))


@lower_getattr_generic(_StructType)
def _get(context: Any, builder: Any, owner: _StructType, value: Any, name: str) -> Any:
    kind, offset = _field_type(owner, name), owner.declared._offsets[name]
    if not isinstance(kind, types.Array | _StructType):
        place = _pointer(builder, value, offset, context.get_data_type(kind))
        return context.unpack_value(builder, kind, place)
    held = _constant(builder, value, offset)
    data = _constant(builder, held, _DATA)
    if isinstance(kind, _StructType):
        return data
    count = _constant(builder, _constant(builder, held, _SHAPE), 0, cgutils.intp_t)
    row = owner.declared.layouts[name].empty(1)
    return array_at(context, builder, kind, data, (count, *row.shape[1:]), row.strides)


@lower_setattr_generic(_StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    owner, given = signature.args
    kind, offset = _NUMBA_TYPES[owner.declared._kinds[name]], owner.declared._offsets[name]
    place = _pointer(builder, args[0], offset, context.get_data_type(kind))
    context.pack_value(builder, kind, context.cast(builder, args[1], given, kind), place)


@intrinsic
def _local(typing: Any, dtype: Any) -> Any:
    record = dtype.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(ir.ArrayType(ir.IntType(8), record.size))
        space.align = 64
        return builder.bitcast(space, context.get_value_type(record))

    return record(dtype), emit


# `local(dtype)` is an unfilled record on the stack of the function that calls it, which must not return it.
local: Callable[[np.dtype[Any]], Any] = _local
