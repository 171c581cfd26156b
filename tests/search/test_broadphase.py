import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pair_oracles import generators, hard_scene, meeting, naive_pairs, random_filters, sizes, touching
from validators import validate_table

import mini2d
from mini2d import ALL, ANY_ARENA, Broadphase, scenes
from mini2d._spatial.entries import entries_of
from mini2d._spatial.sweep.jobs import CROSS, SECOND, jobs_by_mask, single_job


@given(generators, sizes, sizes)
def test_masks_and_arenas_match_the_oracle(rng, n_static, n_dynamic):
    static, dynamic = np.split(hard_scene(rng, n_static + n_dynamic), [n_static])
    filters = random_filters(rng, n_static + n_dynamic)
    fixed = {name: values[:n_static] for name, values in filters.items()}
    moving = {name: values[n_static:] for name, values in filters.items()}
    found = Broadphase(static, **fixed).collect(dynamic, **moving, sort=True)
    assert_array_equal(found.dynamic, naive_pairs(dynamic, meeting(moving, moving)))
    assert_array_equal(found.static, np.argwhere(touching(dynamic, static) & meeting(moving, fixed)))


@given(generators, st.sampled_from([None, None, 1e-300, 0.5, 40, 1e100]), st.sampled_from([0, ANY_ARENA]))
def test_a_large_level_matches_the_oracle_at_any_cell_size(rng, cell_size, arena):
    static, dynamic = np.split(rng.permutation(hard_scene(rng, 4600)), [4500])
    found = Broadphase(static, cell_size=cell_size, arena=arena).collect(dynamic, sort=True)
    assert_array_equal(found.static, np.argwhere(touching(dynamic, static)))


@given(generators, sizes)
def test_the_table_holds_every_body_in_its_cells_or_inside_its_ancestors(rng, n):
    boxes, filters = hard_scene(rng, n), random_filters(rng, n)
    broad = Broadphase(boxes, **filters)
    layers, masks, arenas = (broad._given[name] for name in ("layer", "mask", "arena"))
    validate_table(broad._static.table, entries_of(boxes, layers=layers, masks=masks, arenas=arenas))


def test_the_static_set_of_a_level_is_a_csr_table():
    table = Broadphase(scenes.level(5000, 0)[0])._static.table
    assert len(table.runs) == 0 and table.offsets[-1] == table.entries.size >= 5000


def test_a_level_is_the_same_for_every_thread_count():
    bricks, movers = scenes.level(20_000, 100_000)
    broad, results = Broadphase(bricks, arena=0), []
    for threads in (1, 3):
        mini2d.set_num_threads(threads)
        results.append(broad.collect(movers, arena=np.arange(len(movers)) % 2))
    assert_array_equal(results[0].dynamic, results[1].dynamic)
    assert_array_equal(results[0].static, results[1].static)
    assert_array_equal(
        broad.collect(movers, sort=True).static, mini2d.overlap_pairs(movers, bricks, sort=True)
    )


@pytest.mark.parametrize("kinds", [1, 2, 40])
def test_piled_bullets_that_ignore_each_other_are_never_compared(kinds):
    n, enemy = 20_000, np.uint64(1 << 50)
    boxes = np.tile([0.0, 0, 4, 4], (n, 1))
    layer, mask = np.uint64(1) << np.arange(n, dtype=np.uint64) % np.uint64(kinds), np.full(n, enemy)
    layer[:3], mask[:3] = enemy, ALL
    assert len(Broadphase().collect(boxes, layer=layer, mask=mask).dynamic) == 3 * (n - 3) + 3

    jobs, comparisons = jobs_by_mask(boxes, layer, mask, single_job(n)), 0
    while len(jobs):
        size, flags = jobs[-2:].tolist()
        seconds = np.count_nonzero(jobs[-2 - size : -2] & SECOND)
        comparisons += seconds * (size - seconds) if flags & CROSS else size * size // 2
        jobs = jobs[: -2 - size]
    assert comparisons < 4 * n


@pytest.mark.parametrize(
    ("options", "dynamic", "static"),
    [
        ({}, 1, 2),
        ({"layer": [ALL, 1], "mask": [1, 1 << 63]}, 1, 1),
        ({"layer": 2, "mask": ~2}, 0, 2),
        ({"mask": 0}, 0, 0),
        ({"layer": np.array([1, 2], np.uint8), "mask": np.int32(-1)}, 1, 2),
        ({"arena": 5}, 1, 0),
        ({"arena": [5, ANY_ARENA]}, 1, 1),
        ({"arena": [0, 1]}, 0, 1),
    ],
)
def test_filters_as_people_write_them(options, dynamic, static):
    found = Broadphase([0, 0, 1, 1], arena=0).collect([[0, 0], [0, 0]], **options)
    assert (len(found.dynamic), len(found.static)) == (dynamic, static)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"layer": [1, 2, 3]}, ValueError, r"layer has shape \(3,\)"),
        ({"mask": 2**64}, ValueError, "mask .* 64 bits"),
        ({"mask": np.array([1, float(ALL)])}, TypeError, "mask row 1"),
        ({"arena": 0.5}, TypeError, "arena"),
        ({"arena": 2**63}, ValueError, "arena"),
        ({"layer": "walls"}, TypeError, "layer"),
    ],
)
def test_bad_filters_are_named(options, error, words):
    points = [[0, 0], [1, 1]]
    with pytest.raises(error, match=words):
        Broadphase(points, **options)
    with pytest.raises(error, match=words):
        Broadphase(points).collect(points, **options)


@pytest.mark.parametrize("cell_size", [0, -1, np.nan, np.inf])
def test_a_bad_cell_size_is_refused(cell_size):
    with pytest.raises(ValueError, match="cell_size"):
        Broadphase([], cell_size=cell_size)


def test_max_pairs_covers_both_lists():
    broad, points = Broadphase(np.zeros((10, 2))), np.zeros((10, 2))
    assert len(broad.collect(points, max_pairs=145).static) == 100
    with pytest.raises(mini2d.TooManyPairs, match="max_pairs=144"):
        broad.collect(points, max_pairs=144)


def test_later_edits_to_the_input_change_neither_a_level_nor_its_pickle():
    bricks, movers = scenes.level(300, 300)
    layer = np.arange(300, dtype=np.uint64) % np.uint64(3)
    broad = Broadphase(bricks, layer=layer)
    before = broad.collect(movers).static
    bricks[:], layer[:] = 0, 0
    assert len(before)
    assert_array_equal(broad.collect(movers).static, before)
    assert_array_equal(pickle.loads(pickle.dumps(broad)).collect(movers).static, before)


@given(generators, sizes, sizes)
def test_a_plain_frame_is_the_same_by_the_short_way_and_the_long(rng, n_static, n_dynamic):
    static, dynamic = np.split(hard_scene(rng, n_static + n_dynamic), [n_static])
    broad = Broadphase(static)
    for short, long in zip(broad.collect(dynamic), broad.collect(dynamic, arena=[0]), strict=True):
        assert_array_equal(short, long)


@pytest.mark.parametrize("scale, shift", [(1.0, 0), (1e-150, 0), (0.1, 1e9), (1e90, -1e95)])
def test_a_packed_table_tells_a_touch_from_the_nearest_miss(scale, shift):
    rng = np.random.default_rng(0)
    corners = rng.permutation(np.argwhere(rng.random((200, 200)) < 0.45))
    bricks = np.hstack([corners, corners + 1]) * scale + shift
    bricks[:3] += np.array([(-1e4, 0), (1e4, 0), (0, 1e4)]).repeat(2, axis=0).reshape(3, 4) * scale
    near = rng.integers(-2, 203, (300, 2))
    movers = np.vstack([np.hstack([near, near + rng.integers(1, 4, (300, 2))]) * scale + shift, bricks[:3]])
    movers[:300] = np.nextafter(movers, movers + rng.integers(-1, 2, movers.shape) * scale)[:300]
    level = mini2d.Broadphase(bricks)
    assert len(level._static.table.packed)
    touches = (movers[:, None, :2] <= bricks[:, 2:]) & (movers[:, None, 2:] >= bricks[:, :2])
    assert level.collect(movers, sort=True).static.tolist() == np.argwhere(touches.all(axis=2)).tolist()
    assert (
        sorted(level.collect(movers[:50]).static.tolist()) == np.argwhere(touches[:50].all(axis=2)).tolist()
    )


def test_static_and_dynamic_boxes_need_the_arenas_of_both():
    pile = np.zeros((2, 2))
    with pytest.raises(ValueError, match="the static boxes have none"):
        Broadphase(pile).collect(pile, arena=[0, 1])
    with pytest.raises(ValueError, match="arena is not given"):
        Broadphase(pile, arena=[0, 1]).collect(pile)
    assert len(Broadphase(pile, arena=ANY_ARENA).collect(pile).static) == 4
    assert len(Broadphase().collect(pile, arena=[1, 1]).dynamic) == 1
