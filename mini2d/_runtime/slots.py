"""Calls to a kernel that many scenes never reach. It is compiled or loaded when its first call comes.

The caller reads the kernel's address from a slot. While that is empty, it calls back into Python to fill it.
"""

import ctypes
import traceback
import typing
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils

_FILL, _FAILED = "mini2d_fill_slot", 1

_slots: dict[str, ctypes.c_void_p] = {}  # by symbol
_unfilled: dict[int, tuple[ctypes.c_void_p, Callable[[], int]]] = {}  # by the slot's own address


def _example(hint: Any) -> Any:
    if hint is None or hint in (bool, int, float):
        return hint and hint()
    if typing.get_origin(hint) is tuple:
        return tuple(map(_example, typing.get_args(hint)))
    if typing.get_origin(hint) is typing.Annotated:
        return typing.get_args(hint)[1].empty(0)
    return hint(*map(_example, hint.__annotations__.values()))


def declared_result(function: Callable[..., Any]) -> Any:
    """The type of a function's result by its annotation, since a caller cannot wait to see it compiled."""
    return numba.typeof(_example(function.__annotations__["return"]))


def define_slot(symbol: str, find_address: Callable[[], int]) -> None:
    if symbol not in _slots:
        slot = _slots[symbol] = ctypes.c_void_p()
        _unfilled[ctypes.addressof(slot)] = slot, find_address
        binding.add_symbol(symbol, ctypes.addressof(slot))


def _fill(place: int) -> None:
    if waiting := _unfilled.get(place):  # or another thread has filled it
        waiting[0].value = waiting[1]()
        _unfilled.pop(place, None)


def fill_slots() -> None:
    """Compile or load all that the kernels so far may yet call."""
    while places := list(_unfilled):
        for place in places:
            _fill(place)


@ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
def _fill_for_kernel(place: int) -> int:
    """No exception can pass through here, so the kernel raises one if its slot is still empty."""
    try:
        _fill(place)
    except KeyboardInterrupt:
        pass
    except BaseException:
        traceback.print_exc()
        return _FAILED
    return 0


binding.add_symbol(_FILL, ctypes.cast(_fill_for_kernel, ctypes.c_void_p).value)


def function_in_slot(context: Any, builder: Any, symbol: str, shape: Any) -> Any:
    """Emit the code that fetches the address of a function of this `shape`."""
    module, pointer = builder.module, cgutils.voidptr_t
    slot = module.globals.get(symbol) or ir.GlobalVariable(module, pointer, symbol)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        fill = cgutils.get_or_insert_function(module, ir.FunctionType(cgutils.int32_t, [pointer]), _FILL)
        status = builder.call(fill, [builder.bitcast(slot, pointer)])
        with builder.if_then(builder.icmp_signed("==", status, status.type(_FAILED))):
            context.call_conv.return_user_exc(builder, RuntimeError, ("mini2d could not compile a kernel",))
        with builder.if_then(cgutils.is_null(builder, builder.load(slot))):
            context.call_conv.return_user_exc(builder, KeyboardInterrupt)
    return builder.bitcast(builder.load(slot), shape.as_pointer())
