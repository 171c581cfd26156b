"""mini2d's way through numba's compiler, against plain Python and numba's own way."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import uint64

from mini2d._runtime.kernels import bare_kernel, inline, kernel, part

ROW = np.dtype([("flag", "?"), ("cells", "f4", (2, 3))], align=True)


def indexing(cube, flags, rows, i, j):
    cube[i, j, -1] += cube[uint64(1), np.int8(j), 0] + cube[-1, -1, i]
    flags[i] = not flags[j]
    flags[0] = cube[i, j, 2]
    rows[i].cells[j, 2] = rows[-1].cells[1, i] + cube[i][j][1]
    rows[j] = rows[i]
    return rows[0].cells.sum() + cube.T[2, j, i]


def loops(start, stop, step):
    total, last = 0, -99
    for at in range(start, stop):
        if at == step:
            continue
        for inner in range(at):
            total, last = 3 * total % 1009 + inner, total
    for at in range(start, stop, step):
        total, last = last + at, total
    for small in range(uint64(abs(stop))):
        total += np.int64(small)
    return total, last


def extremes(a, b, c):
    return min(a, b), max(a, b), min(c, a, b), max(b, c, a), min(uint64(3), c), max(np.int32(c), 2)


def both_ways(function):
    return kernel(function), numba.njit(function)


INDEXING, LOOPS, EXTREMES = map(both_ways, (indexing, loops, extremes))


@given(st.integers(-2, 1), st.integers(-2, 1))
def test_indexing(i, j):
    results = []
    for function in INDEXING:
        rows = np.zeros(2, ROW)
        rows["cells"] = np.arange(12).reshape(2, 2, 3)
        cube, flags = np.arange(12).reshape(2, 2, 3), np.array([True, False])
        results.append([function(cube, flags, rows, i, j), cube, flags.view("u1"), rows["cells"]])
    np.testing.assert_equal(*results)


@given(st.integers(-6, 9), st.integers(-6, 9), st.integers(-3, 3).filter(bool))
def test_loops(start, stop, step):
    assert LOOPS[0](start, stop, step) == LOOPS[1](start, stop, step)


@given(
    st.sampled_from([0.0, -0.0, np.nan, 1.5]), st.sampled_from([0.0, -0.0, np.nan, -2]), st.integers(-4, 4)
)
def test_min_and_max_treat_nan_zeros_and_mixed_types_as_numba_does(a, b, c):
    assert repr(EXTREMES[0](a, float(b), c)) == repr(EXTREMES[1](a, float(b), c))


@inline
def _checked(x):
    if x < 0:
        raise ValueError("negative")
    return x


@part
def _scaled(x, by=2, plus=0):
    return _checked(x) * by + plus


@part
def _halved(x):
    return None if x % 2 else x // 2


@bare_kernel
def _uses_pieces(x):
    return _scaled(x) + _scaled(x, plus=1, by=10), _halved(x)


def test_pieces_take_keywords_and_raise_through_their_callers():
    assert [_uses_pieces(3), _uses_pieces(4)] == [(37, None), (49, 2)]
    with pytest.raises(ValueError, match="negative"):
        _uses_pieces(-1)


@kernel
def _is_nan(x: float):
    return x != x


@part
def _is_number(x):
    return x == x


def test_a_users_function_calls_kernels_and_pieces_without_lending_them_its_options():
    caller = numba.njit(fastmath=True)(lambda x: (_is_nan(x), _is_number(x), _scaled(4)))
    assert caller(np.nan) == (True, False, 8)
