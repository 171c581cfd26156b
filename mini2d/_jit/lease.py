"""`Lease`: all that the single queries know of a world or an index, during one call of a user's function."""

import ctypes
from typing import Any

from mini2d._collision.bodies import Bodies
from mini2d._jit.callbacks import in_python
from mini2d._runtime.compile import bare_kernel, inline
from mini2d._runtime.structs import Struct, struct
from mini2d._runtime.types import Boxes, Ints
from mini2d._spatial.layer import Layer, Space, rent_of, wants_tree

FIRST_ROOM = 96  # for the hits of a query, which runs again if it has more

_FREE_RENT = 32  # threads that all wrote to a layer would lose more than so many blocks cost


@struct
class Lease(Struct):
    """Python adds the `lender`, and the functions `tend` and `unlock`."""

    key: int  # by which kernels name it to Python
    is_open: bool  # the call is still running, so no other thread can edit the space
    has_refused: bool  # a query has raised an error
    has_lost_error: bool  # and that on a thread of `prange`, where numba drops it
    space: Space

    bodies: Bodies  # of a world

    # Of an index. Rows and ids are the same unless some ids were skipped.
    boxes: Boxes
    ids: Ints
    skipped: int


def lease_of(key: int) -> Any:
    return ctypes.cast(key, ctypes.py_object).value


def _tend(key: int) -> None:
    lease = lease_of(key)
    lease.tend(lease)


_tend_in_python = in_python(_tend)


@inline
def _charge(layer: Layer) -> bool:
    """Charge a layer for one query, and say whether it needs its owner first."""
    rent = rent_of(layer, 1)
    if rent > _FREE_RENT:
        layer.rent += rent
    if layer.is_outdated:
        return layer.layer_bits != 0
    return layer.debt > 0 and layer.has_table and wants_tree(layer)


@bare_kernel
def before_query(lease: Lease) -> None:
    """Let a layer get its tree in the middle of a call, as it does between the pieces of a batch."""
    if _charge(lease.space.static) | _charge(lease.space.dynamic):
        _tend_in_python((lease.key,))
