"""The decorators: `kernel` for what is called, `part` and `inline` for its pieces."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.typing.templates import builtin_registry
from numba.extending import register_jitable

from mini2d._runtime.cache import KernelCache
from mini2d._runtime.linking import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

KERNELS: list[Any] = []


def _name_closure(function: Callable[..., Any]) -> None:
    """Name a closure after what it closes over, or its siblings would share its symbol and cache file."""
    if function.__closure__:
        values = (cell.cell_contents for cell in function.__closure__)
        names = (f"{v.__module__}.{v.__qualname__}" if callable(v) else repr(v) for v in values)
        function.__qualname__ += f"[{','.join(names)}]"


def kernel(function: Function) -> Function:
    """Compile a function once, for Python and for other kernels. It may allocate, and releases the GIL."""
    _name_closure(function)
    options = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = Kernel(function, targetoptions=options | {"_nrt": True})  # or it would follow its caller
    compiled._cache = KernelCache(function)
    KERNELS.append(compiled)
    return compiled


def bare_kernel(function: Function) -> Function:
    """A `kernel` that neither allocates nor returns an array, and so counts no references.

    In a plain kernel, each array taken from a tuple or sliced inside a loop costs two atomic operations.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


class _WhoeverCalls(dict[Any, Any]):
    """numba keeps a compiled part for each set of caller's options, which ends its key. Ours ignore those."""

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key[:3])

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key[:3], value)


def _piece(function: Function, forceinline: bool) -> Function:
    _name_closure(function)
    # Without reference counts, passing an array costs no atomic operation.
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": forceinline}
    register_jitable(**options)(function)
    template = builtin_registry.functions[-1]
    if getattr(template, "key", None) is function:
        template._impl_cache = _WhoeverCalls()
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
    return numba.njit(inline="always")(function)
