"""The decorators: `kernel` for what is called, `part` and `inline` for its pieces."""

import sys
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numba

from mini2d._runtime.settings import jit_enabled

try:
    from mini2d._runtime.compiler.kernels import make_kernel
    from mini2d._runtime.compiler.pieces import register_piece
except (ImportError, AttributeError) as error:
    from mini2d._runtime.plain import make_kernel, register_piece

    warnings.warn(
        f"mini2d will be slower with numba {numba.__version__}: {error}", RuntimeWarning, stacklevel=1
    )

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: list[Any] = []


def _name_closure(function: Callable[..., Any]) -> None:
    """Name a closure after what it closes over, or its siblings would share its symbol and cache file."""
    if function.__closure__:
        values = (cell.cell_contents for cell in function.__closure__)
        names = (f"{v.__module__}.{v.__qualname__}" if callable(v) else repr(v) for v in values)
        function.__qualname__ += f"[{','.join(names)}]"


def _kernel(function: Function, allocates: bool) -> Function:
    _name_closure(function)
    KERNELS.append(compiled := make_kernel(function, allocates))
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function once, for Python and for other kernels. It may allocate, and releases the GIL."""
    return _kernel(function, allocates=True)


def bare_kernel(function: Function) -> Function:
    """A `kernel` that neither allocates nor returns an array, and so counts no references.

    In a plain kernel, each array taken from a tuple or sliced inside a loop costs two atomic operations.
    """
    return _kernel(function, allocates=False)


def rare(compiled: Function) -> Function:
    """Have other kernels compile this one only once they call it. That call may raise `KeyboardInterrupt`."""
    vars(compiled)["is_rare"] = True
    if function := getattr(compiled, "py_func", None):
        function.compiled_as += ("rare",)
    return compiled


def compile_rare_kernels() -> None:
    """Compile or load those that the kernels so far may yet call."""
    if slots := sys.modules.get("mini2d._runtime.slots"):
        slots.fill_slots()


def _piece(function: Function, forceinline: bool) -> Function:
    _name_closure(function)
    register_piece(function, forceinline)
    return function


def part(function: Function) -> Function:
    """Mark a piece that is compiled into each kernel that uses it.

    It may slice arrays, but neither allocates nor returns one. From Python it runs as plain Python.
    """
    return _piece(function, forceinline=False)


def inline(function: Function) -> Function:
    """Mark a `part` that is small or hot enough to be copied into every caller."""
    return _piece(function, forceinline=True)


def pasted(function: Function) -> Function:
    """Mark a large `part` with one caller. It is compiled as part of that caller, and so optimised once."""
    vars(function)["compiled_as"] = "pasted"
    with jit_enabled():
        return numba.njit(inline="always")(function)
