"""Structs, as Python and kernels see them."""

import numba
import numpy as np
import pytest

from mini2d._runtime.structs import Struct, _stamp, local, struct
from mini2d._runtime.types import Layout, Vectors

PAIR = np.dtype([("values", "f8", 2)])


@struct
class Inner(Struct):
    points: Vectors
    is_seen: bool


@struct
class Outer(Struct):
    inner: Inner
    total: float
    bits: np.uint64


@numba.njit
def add_up(outer):
    sums = local(PAIR).values
    sums[0] = sums[1] = 0.0
    for row in range(len(outer.inner.points)):
        sums += outer.inner.points[row]
        outer.inner.points[row, 1] = -1
    outer.total, outer.inner.is_seen = sums[0] * sums[1], True
    outer.bits = ~outer.bits


def test_both_sides_see_each_others_changes():
    outer = Outer(inner=Inner(points=np.array([[1.0, 2], [3, 4]])), bits=1)
    add_up(outer)
    assert (outer.total, outer.bits, outer.inner.is_seen) == (24, 2**64 - 2, True)
    outer.inner.resize(1, "points", keep=1)
    add_up(outer)
    assert outer.total == -1
    outer.inner = Inner()
    add_up(outer)
    assert outer.total == 0


@pytest.mark.parametrize("points", [np.zeros((2, 3)), np.zeros((2, 2), np.float32), np.zeros((2, 4))[:, ::2]])
def test_an_array_of_another_layout_is_refused(points):
    with pytest.raises(TypeError, match="points"):
        Inner(points=points)


def test_a_structs_stamp_does_not_depend_on_how_numpy_names_a_type():
    """numpy 1 calls `np.bool_` by that name, and numpy 2 calls it `np.bool`."""
    spellings = np.bool_, bool, "?", np.dtype(bool)
    assert len({_stamp({"flags": Layout(spelling)}) for spelling in spellings}) == 1
    assert _stamp({"flags": Layout(bool)}) != _stamp({"flags": Layout(np.uint8)})
