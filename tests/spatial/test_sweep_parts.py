"""The sweep's rarer ways: ties, the fallbacks, and large jobs that are split by threads."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pair_oracles import generators, hard_scene, meeting, naive_pairs, random_filters, sizes, touching

import mini2d
from mini2d import overlap_pairs, scenes
from mini2d._runtime.types import NO_BITS
from mini2d._spatial import collect
from mini2d._spatial.collect import collect_pairs
from mini2d._spatial.sweep import driver
from mini2d._spatial.sweep import rows as sweep_rows
from mini2d._spatial.sweep.fallbacks import has_more_pairs, plane_sweep, plane_sweep_tree, sweep_by_skipping
from mini2d._spatial.sweep.jobs import FILTERED, REPLICA_X, REPLICAS, Search, single_job
from mini2d._spatial.sweep.quantize import pack_boxes, usual_bounds


def in_order(pairs):
    return pairs[np.lexsort(pairs.T[::-1])]


def nested_frames(count):
    """Wall `side` of square `k` is row `side * count + k`."""
    half = np.arange(1.0, count + 1)[:, None]
    return np.vstack(
        [half * side for side in ([-1, -1, 1, -1], [-1, 1, 1, 1], [-1, -1, -1, 1], [1, -1, 1, 1])]
    )


def corners_of_frames(count):
    meetings = np.array([[0, 2], [0, 3], [1, 2], [1, 3]]) * count
    return in_order((meetings + np.arange(count)[:, None, None]).reshape(-1, 2))


def in_one_kernel(boxes):
    def fill(_, keys, limit):
        return driver.sweep(boxes, NO_BITS, NO_BITS, single_job(len(boxes)), keys, limit)

    return collect_pairs(fill, [len(boxes)], 10**7, True)


def counting(boxes, layer=NO_BITS, mask=NO_BITS):
    """A search that keeps no pairs."""
    return Search(boxes, layer, mask, np.empty(8, np.uint64), 10**7)


def packed(boxes):
    refs, words = np.arange(len(boxes), dtype=np.uint32), np.empty(len(boxes) + 1, np.uint64)
    is_lossless = pack_boxes(boxes, refs, usual_bounds(boxes, refs, 16)[1], words)
    return words[:-1].view(np.int16).reshape(-1, 4) * [-1, -1, 1, 1], is_lossless


@given(generators, st.sampled_from([1, 9, 40, 700]))
def test_packed_boxes_keep_the_order_of_coordinates(rng, n):
    boxes = hard_scene(rng, n)
    sides, is_lossless = packed(boxes)
    for axis in range(2):
        exact, rough = boxes[:, axis::2].ravel(), sides[:, axis::2].ravel()
        order = np.argsort(exact)
        rises, rough_rises = np.sign(np.diff(exact[order])), np.sign(np.diff(rough[order]))
        assert np.all((rough_rises == rises) | ((rough_rises == 0) & (not is_lossless)))


def test_a_lattice_is_packed_without_loss():
    assert packed(scenes.tiles(5000))[1]
    assert packed(scenes.tiles(5000) / 64 - 1e6)[1]


@given(
    generators, st.sampled_from([30, 30, 300, 900]), st.sampled_from([1, 1, 1e-320, 2.0**-1060, 0.1, 1e90])
)
def test_tiles_that_miss_by_the_last_bit_do_not_pair(rng, n, scale):
    boxes = (scenes.tiles(n) - 32) * scale
    rows, sides = rng.integers(0, n, 3), rng.integers(0, 2, 3)
    boxes[rows, sides] = np.nextafter(boxes[rows, sides], np.inf)
    assert_array_equal(overlap_pairs(boxes, sort=True), naive_pairs(boxes))


@given(generators, sizes.filter(bool), st.booleans(), st.booleans())
def test_skipping_and_the_plane_sweep_match_the_oracle(rng, n, is_cross, is_filtered):
    boxes, job = hard_scene(rng, n), single_job(n, n // 3 if is_cross else None)
    replicas = rng.choice([0, 0, 0, REPLICA_X, 2 * REPLICA_X, REPLICAS], n).astype(np.uint32)
    job[:n] |= replicas
    allowed, layer, mask = replicas[:, None] & replicas == 0, NO_BITS, NO_BITS
    if is_cross:
        allowed &= (np.arange(n) < n // 3)[:, None] & (np.arange(n) >= n // 3)
    if is_filtered:
        filters = random_filters(rng, n) | {"arena": np.zeros(n, int)}
        job[-1] |= FILTERED
        allowed, layer, mask = allowed & meeting(filters, filters), filters["layer"], filters["mask"]

    def fill(_, keys, limit):
        search, tree = Search(boxes, layer, mask, keys, limit), plane_sweep_tree(boxes, job)
        return plane_sweep(search, tree, n // 2, n, plane_sweep(search, tree, 0, n // 2, 0))

    def skip(_, keys, limit):
        return sweep_by_skipping(Search(boxes, layer, mask, keys, limit), job, 0)[1]

    expected = naive_pairs(boxes, allowed)
    assert_array_equal(collect_pairs(fill, [n], 10**7, True), expected)
    if n > 1 and sweep_by_skipping(counting(boxes, layer, mask), job, 0)[0]:
        assert_array_equal(collect_pairs(skip, [n], 10**7, True), expected)


@pytest.mark.parametrize("count", [300, 3000, 60_000])
def test_nested_frames_meet_only_at_their_corners(count):
    boxes, expected = nested_frames(count), corners_of_frames(count)
    assert_array_equal(in_order(overlap_pairs(boxes)), expected)
    across = overlap_pairs(boxes[: 2 * count], boxes[2 * count :], sort=True)
    assert_array_equal(across, expected - [0, 2 * count])
    with pytest.raises(mini2d.TooManyPairs):
        overlap_pairs(boxes, max_pairs=len(expected) - 1)
    assert_array_equal(in_one_kernel(boxes), expected)


@given(generators, st.sampled_from([700, 1400]), st.booleans())
def test_jobs_split_by_threads_match_the_oracle(rng, n, is_cross):
    boxes, results = hard_scene(rng, n), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "MOST_FOR_ONE_THREAD", 0)
        patch.setattr(sweep_rows, "PIECE", 100)
        patch.setattr(sweep_rows, "_SHARE", 150)
        for threads in (1, 3):
            mini2d.set_num_threads(threads)
            work = driver.sweep_work(boxes, single_job(n, n // 2 if is_cross else None))
            results.append(collect_pairs(*work, 10**7, False))
    assert_array_equal(*results)
    expected = (
        np.argwhere(touching(*np.split(boxes, 2))) + np.array([0, n // 2]) if is_cross else naive_pairs(boxes)
    )
    assert_array_equal(in_order(results[0]), expected)


@given(generators, sizes)
def test_the_short_way_gives_the_same_pairs_in_the_same_order(rng, n):
    boxes = hard_scene(rng, n)
    expected = collect_pairs(*driver.sweep_work(boxes, single_job(n)), 10**7, False)
    assert_array_equal(overlap_pairs(boxes), expected)


@pytest.mark.parametrize("sort", [False, True])
def test_keys_that_are_moved_together_give_the_same_pairs(sort, monkeypatch):
    boxes = np.vstack([scenes.uniform(100_000), np.tile([-90.0, 5000, -80, 5010], (900, 1))])
    expected = overlap_pairs(boxes, sort=sort)
    monkeypatch.setattr(collect, "_MOST_KEYS_KEPT", 0)
    assert_array_equal(overlap_pairs(boxes, sort=sort), expected)


def test_frames_too_close_to_pack_go_to_the_plane_sweep():
    boxes = nested_frames(2000)
    boxes += np.sign(boxes) * 1e12
    assert not sweep_by_skipping(counting(boxes), single_job(8000), 0)[0]
    assert_array_equal(overlap_pairs(boxes, sort=True), corners_of_frames(2000))
    assert_array_equal(in_one_kernel(boxes), corners_of_frames(2000))


@given(generators, st.booleans(), st.booleans())
def test_a_flood_is_never_claimed_falsely_and_a_pile_is_seen_early(rng, is_cross, is_filtered):
    lows = rng.random((400, 2)) * 2
    boxes, job = np.hstack([lows, lows + 1]), single_job(400, 150 if is_cross else None)
    layer, mask = rng.integers(1, 4, (2, 400), np.uint64)
    is_replica, is_second = rng.random(400) < 0.1, np.arange(400) >= 150
    job[:400] |= is_replica * np.uint32(REPLICA_X)
    job[-1] |= FILTERED * is_filtered
    allowed = ~(is_replica[:, None] & is_replica) & ((is_second[:, None] != is_second) | (not is_cross))
    if is_filtered:
        allowed &= (layer[:, None] & mask != 0) & (mask[:, None] & layer != 0)
    count = len(naive_pairs(boxes, allowed))
    assert not has_more_pairs(counting(boxes, layer, mask), job, count)
    assert has_more_pairs(counting(boxes, layer, mask), job, count // 5)
