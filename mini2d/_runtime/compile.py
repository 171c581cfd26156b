"""The decorators that compile the package: `kernel` for entry points, `step` and `inline` for their parts."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from mini2d._runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: list[Any] = []


def _name_closure(function: Callable[..., Any]) -> None:
    """Name a closure after what it closes over, or its siblings would share its symbol and cache file."""
    if function.__closure__:
        values = (cell.cell_contents for cell in function.__closure__)
        names = (f"{v.__module__}.{v.__qualname__}" if callable(v) else repr(v) for v in values)
        function.__qualname__ += f"[{','.join(names)}]"


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It may allocate, releases the GIL and is cached on disk."""
    _name_closure(function)
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled._cache = KernelCache(function)
    KERNELS.append(compiled)
    return compiled


def _part(function: Function, forceinline: bool) -> Function:
    _name_closure(function)
    # Without reference counts, passing an array costs no atomic operation.
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": forceinline}
    return register_jitable(**options)(function)


def step(function: Function) -> Function:
    """Mark a part of a kernel. It may slice arrays, but neither allocates nor returns one.

    Called from Python, it runs as plain Python.
    """
    return _part(function, forceinline=False)


def inline(function: Function) -> Function:
    """Mark a `step` that is small or hot enough to be copied into every caller."""
    return _part(function, forceinline=True)
