"""The BSP against exact fractions and against trying every wall."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_oracles import exact_wall_time
from numpy.testing import assert_allclose, assert_array_equal
from validators import validate_bsp

import mini2d
from mini2d import BSP

seeds = st.integers(0, 2**32)


def random_walls(rng, n, length=1.0):
    starts = rng.uniform(-10, 10, (n, 2))
    return np.hstack([starts, starts + rng.normal(0, length, (n, 2))])


@given(seeds, st.sampled_from([0, 1, 6, 30]), st.sampled_from([1, 2.0**-600, 2.0**300]))
def test_lattice_walls_agree_with_exact_fractions(seed, n, scale):
    rng = np.random.default_rng(seed)
    starts = rng.integers(-6, 7, (n, 2))
    walls = np.hstack([starts, starts + rng.integers(-3, 4, (n, 2))])
    origins, directions = rng.integers(-7, 8, (25, 2)), rng.integers(-4, 5, (25, 2))
    bsp = BSP(walls * float(scale))
    validate_bsp(bsp)
    hits = bsp.raycast(origins * float(scale), directions)
    clear = bsp.line_of_sight(origins * float(scale), (origins + directions) * float(scale))
    for ray, (origin, direction) in enumerate(zip(origins.tolist(), directions.tolist(), strict=True)):
        times = [(exact_wall_time(origin, direction, wall), row) for row, wall in enumerate(walls.tolist())]
        time, row = min(((float(t), row) for t, row in times if t is not None), default=(math.nan, -1))
        assert (hits.indices[ray], clear[ray]) == (row, not time <= 1)
        assert_allclose(hits.points[ray] / scale, origins[ray] + time * directions[ray], atol=1e-12)
        if time > 0:
            assert hits.distances[ray] / scale == pytest.approx(time * math.hypot(*direction))
            assert math.hypot(*hits.normals[ray]) == pytest.approx(1) and hits.normals[ray] @ direction < 0
        else:
            assert not hits.normals[ray].any()


@given(seeds, st.sampled_from([0, 1e9]), st.booleans())
def test_splitting_changes_no_answer(seed, shift, in_line):
    rng = np.random.default_rng(seed)
    walls = random_walls(rng, 25, 4)
    origins = rng.uniform(-12, 12, (100, 2))
    if in_line:  # walls and rays that share a line, but for rounding
        walls[::2, 1::2], origins[::2, 1] = walls[::2, ::2] * 0.3 + 0.1, origins[::2, 0] * 0.3 + 0.1
    walls, origins = walls + shift, origins + shift
    directions, limits = rng.choice(walls.reshape(-1, 2), 100) - origins, rng.uniform(0, 30, 100)
    each = np.array([BSP(wall).raycast(origins, directions, limits).distances for wall in walls])
    hits = BSP(walls).raycast(origins, directions, limits)
    assert_array_equal(hits.distances, each.min(axis=0))
    assert_array_equal(hits.indices[hits.found], each.argmin(axis=0)[hits.found])


@given(seeds)
def test_no_ray_slips_through_a_corner(seed):
    rng = np.random.default_rng(seed)
    angles = (np.arange(12) + rng.random(12)) * np.pi / 6
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(5, 9, (12, 1))
    eyes = rng.uniform(-1, 1, (30, 1, 2))
    assert BSP(np.hstack([corners, np.roll(corners, 1, 0)])).raycast(eyes, corners - eyes).found.all()


@given(seeds)
def test_no_piece_hides_an_earlier_one(seed):
    rng = np.random.default_rng(seed)
    walls, eye, directions = random_walls(rng, 15, 5), rng.uniform(-10, 10, 2), rng.normal(size=(60, 2))
    indices, pieces = BSP(walls).front_to_back(eye)
    lengths = np.hypot(*(pieces[:, 2:] - pieces[:, :2]).T)
    assert_allclose(np.bincount(indices, lengths), np.hypot(*(walls[:, 2:] - walls[:, :2]).T))
    for distances in np.array([BSP(piece).raycast(eye, directions).distances for piece in pieces]).T:
        assert (np.diff(distances[distances < np.inf]) > -1e-9).all()


def test_rays_along_an_axis_and_rays_that_end_on_a_wall():
    box = BSP([[4, 2, 6, 2], [6, 2, 6, 5], [6, 5, 4, 5], [4, 5, 4, 2]])
    hits = box.raycast([[0, 3], [0, 7], [0, 2], [9, 3]], [[1, 0]] * 3 + [[-1, -0.0]])
    assert hits.distances.tolist() == [4, math.inf, 4, 3]
    assert hits.normals.tolist() == [[-1, 0], [0, 0], [-1, 0], [1, 0]]
    assert box.raycast([0, 3], [1, 0], [4, 3.999]).found.tolist() == [True, False]
    assert box.line_of_sight(np.zeros((3, 1, 2)), [[4, 3], [3, 3]]).tolist() == [[False, True]] * 3


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    bsp, rays = BSP(random_walls(rng, 2000, 0.2)), rng.normal(0, 5, (2, 5000, 2))
    validate_bsp(bsp)
    mini2d.set_num_threads(1)
    alone = bsp.raycast(*rays).distances
    mini2d.set_num_threads(3)
    assert_array_equal(bsp.raycast(*rays).distances, alone)


def test_split_lines_stop_at_their_parents():
    lines, depths = BSP([[4, 1, 4, 7], [5, 3, 6, 3]])._split_lines([0, 0, 8, 8])
    assert np.sort(lines.reshape(2, 2, 2), axis=1).tolist() == [[[4, 0], [4, 8]], [[4, 3], [8, 3]]]
    assert depths.tolist() == [0, 1]


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="segments row 1"):
        BSP([[0, 0, 1, 1], [0, 0, math.nan, 1]])
    with pytest.raises(ValueError, match="viewpoint"):
        BSP([]).front_to_back([[0, 0], [1, 1]])
    with pytest.raises(mini2d.TooManyPairs, match="max_pieces"):
        BSP(random_walls(np.random.default_rng(0), 300, 20), max_pieces=1000)
