"""Single queries on worlds and indexes, against the batch calls, and the handle that makes them safe."""

import contextlib
import copy
import gc
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from index_oracles import KINDS, Scene
from numba import njit, prange
from numba.core.errors import TypingError
from world_oracles import random_body, rngs

import mini2d
from mini2d import ALL, ANY_ARENA, World, jit

INF = np.inf


@njit(nogil=True)
def ask(space, box, dx, dy, radius, reach):
    x, y = box[0], box[1]
    return (
        jit.query(space, x, y, box[2], box[3]),
        [hit for hit in jit.within(space, x, y, radius)],
        jit.nearest(space, x, y, reach),
        jit.raycast(space, x, y, dx, dy, reach),
    )


@njit
def ask_filtered(world, box, dx, dy, radius, reach, mask, arena, ignore):
    x, y = box[0], box[1]
    return (
        jit.query(world, x, y, box[2], box[3], mask=mask, arena=arena, ignore=ignore),
        [hit for hit in jit.within(world, x, y, radius, ignore=ignore, mask=mask, arena=arena)],
        jit.nearest(world, x, y, reach, mask, arena, ignore),
        jit.raycast(world, x, y, dx, dy, max_distance=reach, mask=mask, arena=arena, ignore=ignore),
    )


def assert_same_answers(compiled, *arguments):
    """From Python, each function is its batch call."""
    (ids, hits, *firsts), (same_ids, same_hits, *same) = compiled(*arguments), compiled.py_func(*arguments)
    if not isinstance(arguments[0], World):
        ids, hits, same_ids, same_hits = map(sorted, (ids, hits, same_ids, same_hits))
    assert (list(ids), hits, firsts) == (list(same_ids), same_hits, same)


@given(st.integers(0, 2**32), st.sampled_from(list(KINDS)), st.sampled_from([0, 1, 9, 60, 700]))
def test_an_index_gives_the_batch_answers_after_each_edit(seed, kind, count):
    scene = Scene(seed)
    index = KINDS[kind](scene.boxes(count))
    for _ in range(4):
        for box, (dx, dy), radius, reach in zip(
            scene.boxes(4), scene.directions(4), scene.lengths(4), scene.limits(4), strict=True
        ):
            assert_same_answers(ask, index, box, dx, dy, radius, reach)
        index.insert(scene.boxes(scene.rng.choice([1, 3, 150])))
        index.move(scene.rng.choice(index.ids, 2), scene.boxes(2))
        index.remove(scene.rng.choice(index.ids, 2))


@njit
def ask_ignoring(index, box, radius, ignore):
    x, y = box[0], box[1]
    return (
        jit.query(index, x, y, box[2], box[3], ignore=ignore),
        [hit for hit in jit.within(index, x, y, radius, ignore=ignore)],
        jit.nearest(index, x, y, ignore=ignore),
        jit.raycast(index, x, y, 1.0, 0.5, ignore=ignore),
    )


@given(st.integers(0, 2**32), st.sampled_from(list(KINDS)))
def test_ignoring_a_body_of_an_index_is_like_removing_it(seed, kind):
    scene = Scene(seed)
    index = KINDS[kind](scene.boxes(60))
    index.remove([3, 7])
    index.pairs()
    index.insert(scene.boxes(2))
    body = scene.rng.choice(index.ids)
    box, radius = index.boxes[index.ids.searchsorted(body)].copy(), scene.lengths(1)[0]
    without = copy.deepcopy(index)
    without.remove(body)
    ids, hits, *firsts = ask_ignoring(without, box, radius, -1)
    for function in ask_ignoring, ask_ignoring.py_func:
        own_ids, own_hits, *own_firsts = function(index, box, radius, body)
        assert (sorted(own_ids), sorted(own_hits), own_firsts) == (sorted(ids), sorted(hits), firsts)
    with pytest.raises(KeyError, match="ignore is 62"):
        ask_ignoring(index, box, radius, 62)


@njit(parallel=True)
def forces_and_nearest(grid, points, radius):
    sums, nearest = np.zeros((len(points), 3)), np.empty(len(points), np.int64)
    for i in prange(len(points)):
        x, y = points[i, 0], points[i, 1]
        for _, dx, dy in jit.within(grid, x, y, radius, ignore=i):
            sums[i, 0] += dx
            sums[i, 1] += dy
            sums[i, 2] += 1
        nearest[i] = jit.nearest(grid, x, y, ignore=i)[0]
    return sums, nearest


@pytest.mark.parametrize("radius", [1.0, 9.0])
def test_a_grid_with_a_period_goes_the_short_way_round(radius):
    points, period = np.random.default_rng(0).uniform(-20, 30, (300, 2)), (10, 12)
    grid, hits = mini2d.Grid(points, period=period), mini2d.neighbors(points, radius, period=period)
    sums, nearest = forces_and_nearest(grid, points, radius)
    np.testing.assert_allclose(sums, np.c_[hits.sum(hits.vectors, per_hit=True), hits.counts], atol=1e-9)
    assert nearest.tolist() == mini2d.nearest_neighbors(points, 1, period=period).indices[:, 0].tolist()
    with pytest.raises(ValueError, match="answers only within, nearest and pairs"):
        ask_ignoring(grid, np.zeros(4), 1.0, -1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda grid, points: jit.within(grid, points[0], 1.0),
            "jit.within: missing a required argument: 'radius'",
        ),
        (
            lambda grid, points: jit.nearest(grid, points[0], 1.0),
            "x is a 1-dimensional array of float64; give one",
        ),
        (lambda grid, points: jit.nearest(grid, 0, None), "y is None; give one real number"),
        (lambda grid, points: jit.nearest(grid, 0, 0, k=3), "unexpected keyword argument 'k'"),
        (
            lambda grid, points: jit.nearest(grid, 0, 0, ignore=0.5),
            "ignore is of type float64; give one integer",
        ),
        (lambda grid, points: jit.nearest(points, 0, 0), "space is a 2-dimensional array .* such as Grid"),
        (lambda grid, points: jit.radius_pairs(grid, 1), "points is of type mini2d.Index; give a two-dim"),
        (lambda grid, points: jit.radius_pairs(points, 1, "wrap"), "period is of type unicode_type"),
    ],
)
def test_a_wrong_argument_gets_a_short_message(call, message):
    with pytest.raises(TypingError, match=message) as caught:
        njit(call)(mini2d.Grid([]), np.zeros((2, 2)))
    assert "No implementation" not in str(caught.value) and str(caught.value).count("\n") < 16


@pytest.mark.parametrize("bad", [1, 7])
def test_a_bad_query_on_a_kept_space_in_prange_spoils_no_other(bad):
    @njit(parallel=True)
    def nearest_of_each(kept, xs):
        ids = np.full(len(xs), 99)
        for row in prange(len(xs)):
            ids[row] = jit.nearest(kept[0], xs[row], 0.0)[0]
        return ids

    xs = np.where(np.arange(10) == bad, np.nan, 0)
    with warnings.catch_warnings(record=True) as warned, contextlib.suppress(SystemError, ValueError):
        warnings.simplefilter("always")
        ids = nearest_of_each(numba.typed.List([mini2d.Grid([(1, 1)])]), xs)
        assert ids.tolist() == [-(row == bad) for row in range(10)] and warned


def test_ignore_may_be_optional_and_a_bad_number_may_be_caught():
    @njit
    def nearest_or_failure(space, x, skips):
        ignore = 0 if skips else None
        try:
            return jit.nearest(space, x, 0, INF, ALL, 0, ignore)[0]
        except Exception:
            return -9

    world = world_of([(0, 0), (5, 0)])
    assert [nearest_or_failure(world, 1.0, skips) for skips in (False, True)] == [0, 1]
    assert nearest_or_failure(world, np.nan, False) == -9


def populate(world, rng, lattice):
    def options(count=None):
        return {
            "static": rng.random(count) < 0.5,
            "trigger": rng.random(count) < 0.2,
            "layer": rng.choice([1, 2, 3], count),
            "arena": rng.choice([0, 0, 0, 1, ANY_ARENA], count),
        }

    for _ in range(6):
        random_body(rng, lattice, 9).add_to(world, **options())
    corner = mini2d.decompose([(0, 0), (3, 0), (3, 1), (1, 1), (1, 3), (0, 3)])
    world.add_compounds(rng.integers(-9, 9, (2, 2)), corner, **options(2))
    world.add_capsules(*rng.integers(-30, 30, (2, 3, 2)), 0.1, **options(3))
    many = rng.choice([0, 1500])
    world.add_circles(rng.integers(-20, 20, (many, 2)), 0.5, **options(many))


@given(rngs, st.booleans())
def test_a_world_gives_the_batch_answers_after_each_edit(rng, lattice):
    world = World()
    for _ in range(3):
        populate(world, rng, lattice)
        for _ in range(2):
            for _ in range(4):
                x, y, dx, dy = np.round(rng.uniform(-1, 1, 4) * (12, 12, 2, 2), 0 if lattice else 9)
                box = np.array([x, y, x, y]) + rng.choice([0, 1, 20]) * np.array([0, 0, 1, 1])
                numbers = box, dx, dy, rng.choice([0, 2.0, 15]), rng.choice([0, 3, INF])
                filters = rng.choice([1, 2, ~1]), rng.choice([0, 1, ANY_ARENA]), rng.integers(-1, 11)
                assert_same_answers(ask_filtered, world, *numbers, *filters)
            assert_same_answers(ask, world, *numbers)
            world.position[rng.choice(world.ids, rng.choice([2, 200]))] += (1, 0)
            world.remove(rng.choice(world.ids, rng.choice([1, len(world)])))


@njit(parallel=True, nogil=True)
def nearest_of_all(space, points):
    ids, counts = np.empty(len(points), np.int64), np.zeros(len(points), np.int64)
    for row in prange(len(points)):
        x, y = points[row, 0], points[row, 1]
        ids[row] = jit.nearest(space, x, y)[0]
        for _ in jit.within(space, x, y, 2.0):
            counts[row] += 1
    return ids, counts


def world_of(points):
    world = World()
    world.add_circles(points, 0.1)
    return world


@pytest.mark.parametrize("make", [world_of, mini2d.Grid])
def test_queries_in_prange_even_as_the_space_gets_a_tree(make):
    rng = np.random.default_rng(0)
    turns = rng.uniform(0, 7, 20_000)
    ring = np.column_stack([np.cos(turns), np.sin(turns)]) * rng.uniform(90, 100, (len(turns), 1))
    space, points = make(ring), rng.uniform(-100, 100, (3000, 2))
    ids, counts = nearest_of_all(space, points)
    layer = space._store.space.dynamic if make is world_of else space._state.proxies
    assert layer.tree.entries.size
    assert ids.tolist() == space.nearest(points).indices[:, 0].tolist()
    assert counts.tolist() == space.within(points, 2).counts.tolist()


def is_free(world):
    def probe():
        is_taken = world._lock.acquire(blocking=False)
        return is_taken and world._lock.release() is None

    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(probe).result()


@pytest.mark.parametrize("row", [0, 500, 999])
def test_a_bad_number_in_prange_is_raised_whichever_thread_meets_it(row):
    world, points = world_of([(0, 0)]), np.zeros((1000, 2))
    points[row] = np.nan
    with pytest.raises(ValueError, match=r"x, y is \[nan, nan\]"):
        nearest_of_all(world, points)
    assert is_free(world)


@pytest.mark.parametrize("make", [world_of, mini2d.BVH])
@pytest.mark.parametrize(
    ("box", "numbers", "message"),
    [
        ([0, 0, -1, 1], (1, 0, 1, 1), "the box is"),
        ([np.nan, 0, 1, 1], (1, 0, 1, 1), "the box is"),
        ([0, 0, 1, 1], (INF, 0, 1, 1), "dx, dy is"),
        ([0, 0, 1, 1], (1, 0, -1, 1), "radius is -1"),
        ([0, 0, 1, 1], (1, 0, INF, 1), "radius is inf"),
        ([0, 0, 1, 1], (1, 0, 1, np.nan), "max_distance is nan"),
    ],
)
def test_bad_numbers_are_refused(make, box, numbers, message):
    space, arguments = make([(0, 0)]), (np.array(box, float), *map(float, numbers))
    with pytest.raises(ValueError, match=message):
        ask(space, *arguments)
    with pytest.raises(ValueError, match="is"):
        ask.py_func(space, *arguments)
    assert make is not world_of or is_free(space)


def test_wrong_filters_and_spaces_are_named():
    world, numbers = world_of([(0, 0)]), (np.zeros(4), 1.0, 0.0, 1.0, 1.0)
    with pytest.raises(KeyError, match="ignore is 1"):
        ask_filtered(world, *numbers, 1, 0, 1)
    with pytest.raises(TypingError, match="an Index has no mask"):
        ask_filtered(mini2d.Grid([]), *numbers, ALL, 0, 0)
    with pytest.raises(TypeError, match="an Index has no mask"):
        jit.nearest(mini2d.Grid([]), 0, 0, mask=1)
    with pytest.raises(TypingError, match="give a World or an Index"):
        ask(np.zeros(2), *numbers)
    with pytest.raises(TypingError, match="pass it to the function as an argument"):
        njit(lambda: jit.nearest(world, 0, 0))()


@pytest.mark.filterwarnings("ignore::numba.NumbaPendingDeprecationWarning")
def test_a_space_that_outlives_its_call_is_seen_as_it_is_now():
    @njit
    def watch(space):
        while True:
            yield jit.nearest(space, 0, 0)[0]

    @njit
    def nearest_in_each(spaces):
        return [jit.nearest(space, 0, 0)[0] for space in spaces], spaces[0]

    world = world_of([(1, 0), (2, 0)])
    watcher, kept = watch(world), numba.typed.List([world])
    assert next(watcher) == 0
    world.remove([0, *world.add_circles(np.zeros((5000, 2)), 1)])
    assert next(watcher) == 1
    for spaces in (kept, [world], (world,)):
        assert nearest_in_each(spaces) == ([1], world)
        assert is_free(world)
    del world, kept, spaces
    gc.collect()
    assert next(watcher) == 1


def test_a_call_keeps_no_reference_to_its_space():
    world = world_of([(0, 0)])
    ask(world, np.zeros(4), 1.0, 0.0, 1.0, 1.0)
    held = weakref.ref(world)
    del world
    gc.collect()
    assert held() is None


def test_a_world_may_be_edited_from_objmode_in_the_middle_of_a_loop():
    @njit
    def disturbed(world):
        count = 0
        for _ in jit.within(world, 0, 0, 99):
            with numba.objmode():
                world.add_circles(np.full((300, 2), 5.0), 1)
            count += 1
        return count, len(jit.query(world, 5, 5, 5, 5))

    assert disturbed(world_of(np.zeros((10, 2)))) == (10, 3000)


def test_threads_that_edit_and_ask_two_worlds_take_turns():
    @njit(nogil=True)
    def counts(one, other):
        return [len(jit.query(world, -9, -9, 9, 9)) for world in (one, other) for _ in range(20)]

    worlds, is_done = [world_of(np.zeros((50, 2))) for _ in range(2)], threading.Event()

    def churn():
        while not is_done.is_set():
            for world in worlds:
                with world._lock:
                    old = world.ids
                    world.add_circles(np.zeros((50, 2)), 1)
                    world.remove(old)

    def ask_often(one, other):
        return set().union(*(counts(one, other) for _ in range(300)))

    counts(*worlds)
    with ThreadPoolExecutor(3) as pool:
        editor, askers = pool.submit(churn), [pool.submit(ask_often, *worlds[::step]) for step in (1, -1)]
        try:
            assert [asker.result(120) for asker in askers] == [{50}, {50}]
        finally:
            is_done.set()
        editor.result()
