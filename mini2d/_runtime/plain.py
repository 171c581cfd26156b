"""Kernels by numba's public means alone, for a numba that lacks an internal which the usual way needs.

They give the same answers. They take several times as long to compile, and small calls are slower.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from mini2d._runtime.settings import OPTIONS, argument_types, jit_enabled

_switching = threading.RLock()


def make_kernel(function: Callable[..., Any], allocates: bool) -> Any:
    with jit_enabled():
        compiled = numba.jit(nogil=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no source, or no folder to write to
        compiled.enable_caching()
    is_switched_off = numba.config.DISABLE_JIT

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if not is_switched_off:
            return compiled(*arguments)
        with _switching, jit_enabled():
            return compiled(*arguments)

    del call.__wrapped__  # or numba would read the parameters from there

    @intrinsic
    def cast(typing: Any, given: Any) -> Any:
        wanted = types.Tuple(argument_types(function, given))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = context.cast(builder, args[0], given, wanted)
            context.nrt.incref(builder, wanted, values)
            return values

        return wanted(given), emit

    overload(call, strict=False)(lambda *arguments: lambda *arguments: compiled(*cast(arguments)))
    return call


def register_piece(function: Callable[..., Any], forceinline: bool) -> None:
    register_jitable(**OPTIONS | {"forceinline": forceinline})(function)
