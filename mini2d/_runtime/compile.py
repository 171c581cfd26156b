"""The decorators: `kernel` for what is called, and `part` and `inline` for what is compiled into it."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy.ma  # noqa: F401  (numba would import it in the first call, where a fork does not wait)
from numba.core.registry import CPUDispatcher

from mini2d._runtime.compiler import register_part
from mini2d._runtime.linking import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: list[Any] = []


def _name_closure(function: Function) -> Function:
    """Name a closure after what it closes over, or its siblings would share its symbol and cache file."""
    if function.__closure__:
        values = (cell.cell_contents for cell in function.__closure__)
        names = (f"{v.__module__}.{v.__qualname__}" if callable(v) else repr(v) for v in values)
        function.__qualname__ += f"[{','.join(names)}]"
    return function


def _kernel(function: Function, allocates: bool) -> Function:
    compiled: Any = Kernel(_name_closure(function), allocates)
    KERNELS.append(compiled)
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function once, for Python and for other kernels. It may allocate, and releases the GIL."""
    return _kernel(function, allocates=True)


def bare_kernel(function: Function) -> Function:
    """A `kernel` that neither allocates nor returns an array, and so counts no references.

    In a plain kernel, each array taken from a tuple or sliced inside a loop costs two atomic operations.
    """
    return _kernel(function, allocates=False)


def part(function: Function) -> Function:
    """Mark a function that is compiled into each kernel that uses it.

    It may slice arrays, but neither allocates nor returns one. From Python it runs as plain Python.
    """
    register_part(_name_closure(function), forceinline=False)
    return function


def inline(function: Function) -> Function:
    """Mark a `part` that is small or hot enough to be copied into every caller."""
    register_part(_name_closure(function), forceinline=True)
    return function


def pasted(function: Function) -> Function:
    """Mark a large `part` with one caller. It is compiled as part of that caller, and so optimised once."""
    vars(function)["compiled_as"] = "pasted"
    # As `numba.njit(inline="always")`, which `NUMBA_DISABLE_JIT` would switch off.
    return CPUDispatcher(function, targetoptions={"nopython": True, "inline": "always"})
