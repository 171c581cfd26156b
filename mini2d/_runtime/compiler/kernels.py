"""Puts a kernel together from the compiler, the linker and the cache."""

from collections.abc import Callable
from typing import Any

from mini2d._runtime.cache import KernelCache
from mini2d._runtime.compiler.pipeline import Pipeline
from mini2d._runtime.linking import Kernel
from mini2d._runtime.settings import OPTIONS, fixed_types


def make_kernel(function: Callable[..., Any], allocates: bool) -> Any:
    options = OPTIONS | {"nogil": True, "no_cfunc_wrapper": True, "_nrt": allocates}
    vars(function)["compiled_as"] = options, fixed_types(function)
    compiled: Any = Kernel(function, targetoptions=options, pipeline_class=Pipeline)
    compiled._cache = KernelCache(function)
    return compiled
