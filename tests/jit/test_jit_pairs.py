"""The pair loops, against naive answers and the batch calls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit, prange
from numba.core.errors import TypingError
from numpy.testing import assert_array_equal
from pair_oracles import generators, hard_scene, naive_pairs, sizes
from search_oracles import SCENES, all_distances, all_vectors

import mini2d
from mini2d import jit


@njit(fastmath=True)
def steps_of(points, radius, period):
    return [step for step in jit.radius_pairs(points, radius, period=period)]


@njit
def pairs_of(boxes):
    return [pair for pair in jit.overlap_pairs(boxes)]


def in_order(rows, width):
    return np.array(sorted(rows)).reshape(-1, width)


@given(generators, sizes, st.sampled_from(list(SCENES)), st.sampled_from([0, 0.1, 1, 3, 1e9]), st.booleans())
def test_radius_pairs_are_the_naive_ones(rng, count, scene, radius, wraps):
    points = SCENES[scene](rng, min(count, 330))
    period = tuple(rng.choice([0.5, 4, 6, 20, np.inf], 2)) if wraps else (np.inf, np.inf)
    i, j = np.nonzero(np.triu(all_distances(points, None, period) <= radius, 1))
    expected = np.column_stack([i, j, all_vectors(points, points, period)[i, j]])
    assert_array_equal(in_order(steps_of(points, float(radius), period), 4), expected)
    assert_array_equal(in_order(jit.radius_pairs(points, radius, period), 4), expected)


@given(generators, sizes)
def test_overlap_pairs_are_the_naive_ones(rng, count):
    boxes = hard_scene(rng, min(count, 330))
    assert_array_equal(in_order(pairs_of(boxes), 2), naive_pairs(boxes))
    assert_array_equal(in_order(jit.overlap_pairs(boxes), 2), naive_pairs(boxes))


@njit
def digests(points, radius, period, boxes):
    """For each loop, the count and a hash of its pairs that their order does not change."""
    sums = np.zeros((2, 2), np.int64)
    for i, j, _, _ in jit.radius_pairs(points, radius, period):
        sums[0, 0], sums[0, 1] = sums[0, 0] + 1, sums[0, 1] + (i * 1_000_003 + j) ** 2
    for i, j in jit.overlap_pairs(boxes):
        sums[1, 0], sums[1, 1] = sums[1, 0] + 1, sums[1, 1] + (i * 1_000_003 + j) ** 2
    return sums


@pytest.mark.parametrize("period", [np.inf, 100.0])
@pytest.mark.parametrize("scene", ["even", "stacks", "knot", "crowds", "line"])
def test_more_pairs_than_any_buffer_holds(scene, period):
    rng = np.random.default_rng(0)
    points = np.vstack([SCENES[scene](rng, 2500), rng.uniform(0, 100, (20_000, 2))])
    boxes = mini2d.boxes_from_centers(points, 1.0)
    batches = mini2d.radius_pairs(points, 2.0, period=period), mini2d.overlap_pairs(boxes)
    expected = [[len(pairs), ((pairs @ [1_000_003, 1]) ** 2).sum()] for pairs in batches]
    assert digests(points, 2.0, period, boxes).tolist() == expected


def test_any_layout_and_type_of_array_gives_the_same_pairs():
    points = np.random.default_rng(0).integers(0, 20, (90, 2)) * 1.0
    boxes, frozen = np.tile(points, 2), points.astype(np.float32)
    frozen.flags.writeable = False
    expected = digests(points, 2.0, np.inf, boxes)
    assert expected.all()
    assert_array_equal(digests(points, 2.0, np.inf, points), expected)
    assert_array_equal(digests(frozen, 2.0, np.inf, np.asfortranarray(boxes)), expected)
    assert_array_equal(digests(boxes[:, 1:3][:, ::-1], 2.0, np.inf, boxes.astype(np.uint8)[:, 2:]), expected)


def test_the_ways_to_give_a_period():
    @njit
    def firsts(points, lengths):
        a, b = jit.radius_pairs(points, 3, (10, 10.0)), jit.radius_pairs(points, 3, lengths)
        return next(iter(a)), next(iter(b)), next(iter(jit.radius_pairs(points, 20, None)))

    points = np.array([[1.0, 1], [9, 9]])
    assert firsts(points, np.array([10, 10])) == ((0, 1, -2, -2), (0, 1, -2, -2), (0, 1, 8, 8))
    with pytest.raises(ValueError, match=r"period has shape \(0,\)"):
        firsts(points, np.empty(0, np.int64))


@njit
def planned(points):
    return jit.radius_pairs(points.copy(), 99.0)


@njit
def misuse(points):
    pairs, nested, rest = jit.radius_pairs(points, 99.0), 0, 0
    steps = iter(planned(points))
    next(steps)
    for i, _, _, _ in pairs:
        points[i] = np.nan
        for _ in pairs:
            nested += 1
        for _ in pairs:
            break
    for _ in steps:
        rest += 1
    for _ in steps:
        rest += 1
    return nested, rest


def test_loops_may_nest_stop_outlive_their_function_and_write_to_their_input():
    assert misuse(np.random.default_rng(0).random((50, 2))) == (1225**2, 1224)


def test_a_loop_in_a_generator_outlives_its_array():
    @njit
    def lazily(boxes):
        for i, j in jit.overlap_pairs(boxes):  # noqa: UP028, since numba has no `yield from`
            yield i, j

    assert len(set(lazily(np.zeros((400, 4))))) == 400 * 399 // 2


def test_each_turn_of_a_prange_may_have_a_loop():
    @njit(parallel=True)
    def counts(frames):
        totals = np.zeros(len(frames), np.int64)
        for frame in prange(len(frames)):
            for _ in jit.radius_pairs(frames[frame], 0.1):
                totals[frame] += 1
        return totals

    frames = np.random.default_rng(0).random((40, 300, 2))
    assert counts(frames).tolist() == [len(mini2d.radius_pairs(frame, 0.1)) for frame in frames]


@njit(parallel=True)
def checksums(frames, radii):
    """Of each frame's pairs, as points and as boxes."""
    sums = np.zeros((len(frames), 2), np.int64)
    for frame in prange(len(frames)):
        for i, j, _, _ in jit.radius_pairs(frames[frame, :, :2], radii[frame], 3.0):
            sums[frame, 0] += 1000 * i + j
        for i, j in jit.overlap_pairs(frames[frame]):
            sums[frame, 1] += 1000 * i + j
    return sums


@pytest.mark.parametrize("radius", [0.2, 1.4])
@pytest.mark.parametrize("bad", [0, 5])
def test_bad_input_in_prange_finds_nothing_and_spoils_no_other_frame(bad, radius):
    frames = np.tile(np.random.default_rng(0).random((8, 200, 2)) * 3, 2) + np.array([0, 0, 0.1, 0.1])
    radii, good = np.full(8, radius), np.delete(np.arange(200), [0, 77])
    expected = checksums(frames, radii)
    pairs = (
        mini2d.radius_pairs(frames[bad, good, :2], radius, period=3),
        mini2d.overlap_pairs(frames[bad, good]),
    )
    expected[bad], expected[bad + 1, 0] = [(good[own] @ [1000, 1]).sum() for own in pairs], 0
    frames[bad, 0, 0], frames[bad, 77, 1], radii[bad + 1] = np.nan, np.inf, -1
    with pytest.warns(RuntimeWarning, match=r"points row 0|boxes row 0|radius is -1") as warned:
        assert np.array_equal(checksums(frames, radii), expected)
    assert len(warned) == 3


@pytest.mark.parametrize(
    ("points", "radius", "period", "message"),
    [
        ([[0, 0], [np.nan, 1]], 1, 9, r"points row 1 is \[nan, 1.0\]"),
        ([[0, 1e101]], 1, 9, "points row 0"),
        ([[0, 0, 0]], 1, 9, r"points has shape \(1, 3\)"),
        ([[0]], 1, 9, r"points has shape \(1, 1\)"),
        ([[0, 0]], -1, 9, "radius is -1"),
        ([[0, 0]], np.inf, 9, "radius is inf"),
        ([[0, 0]], np.nan, 9, "radius is nan"),
        ([[0, 0]], 1, 0, "period is"),
        ([[0, 0]], 1, np.nan, "period is"),
    ],
)
def test_bad_points_are_refused(points, radius, period, message):
    for loop in (steps_of, jit.radius_pairs):
        with pytest.raises(ValueError, match=message):
            loop(np.array(points, float), float(radius), (float(period), 9.0))


@pytest.mark.parametrize("box", [[0, 0, np.nan, 1], [2, 0, 1, 1], [-np.inf, 0, 1, 1], [0, 0, 1]])
def test_bad_boxes_are_refused(box):
    with pytest.raises(ValueError, match=r"boxes (row 0|has shape)"):
        pairs_of(np.array([box], float))


def test_an_array_of_the_wrong_kind_is_named():
    for boxes in (np.zeros(4), np.zeros((2, 4), complex)):
        with pytest.raises(TypingError, match="two-dimensional array of real numbers"):
            pairs_of(boxes)
