"""Decorators for steps that are large enough for compile time to matter.

numba compiles a `step` anew for each kind of caller, and optimises it again inside every step above it.
"""

import numba

from mini2d._runtime.compile import Function


def routine(function: Function) -> Function:
    """A `step` that is compiled once, whoever calls it."""
    options = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
    return numba.njit(error_model="numpy", **options)(function)


def pasted(function: Function) -> Function:
    """A `step` with one caller, which is compiled as part of that caller."""
    return numba.njit(inline="always")(function)
