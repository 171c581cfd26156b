"""What mini2d asks of numba, however a kernel is compiled."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numba
from numba import types

from mini2d._runtime.types import BitMask

# Whatever is not set here is inherited from the first caller, which may be a user's function.
OPTIONS = {"nopython": True, "error_model": "numpy", "fastmath": False, "forceinline": False}

_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean, BitMask: types.uint64}


def fixed_types(function: Callable[..., Any]) -> list[Any]:
    """For each parameter of a kernel, the type to which its annotation casts it, or None."""
    return [_NUMBERS.get(each.annotation) for each in inspect.signature(function).parameters.values()]


def argument_types(function: Callable[..., Any], given: Any) -> tuple[Any, ...]:
    """The types that a kernel takes when another kernel gives it these."""
    pairs = zip(fixed_types(function), given, strict=True)
    return tuple(fixed or types.unliteral(kind) for fixed, kind in pairs)


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """`NUMBA_DISABLE_JIT` is for the user's code. Kernels use instructions that Python does not have."""
    before, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = before
