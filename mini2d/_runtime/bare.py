"""A decorator for kernels that work only on the arrays they are given."""

from typing import Any

from mini2d._runtime.compile import Function, kernel


def bare_kernel(function: Function) -> Function:
    """A `kernel` that neither allocates nor returns an array, and so counts no references.

    In a plain kernel, each array taken from a tuple or sliced inside a loop costs two atomic operations.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled
