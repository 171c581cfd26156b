"""Compiles or loads the kernels of `mini2d.jit`, without compiling a function that calls them."""

from typing import Any

import numba
from numba import types

from mini2d._jit import checks, index_queries, world_queries
from mini2d._jit.lease import Lease
from mini2d._jit.loops import SOURCES
from mini2d._jit.pairs import plan_overlap_pairs, plan_radius_pairs


def _link(kernel: Any, first: Any = None) -> Any:
    """Returns the type of its result. All its arguments but the first are numbers."""
    return kernel.link(tuple(kind or first for kind in kernel.fixed_types))[1]


def link_all() -> None:
    _link(checks.room_for_rows)
    _link(checks.check_period_count)
    for source, plan in (("radius_pairs", plan_radius_pairs), ("overlap_pairs", plan_overlap_pairs)):
        _, begin, more = SOURCES[source]
        _link(more, _link(begin, _link(plan, types.float64[:, ::1]))[0])
    for kernel in (*index_queries.KERNELS.values(), *world_queries.KERNELS.values()):
        _link(kernel, numba.typeof(Lease()))
