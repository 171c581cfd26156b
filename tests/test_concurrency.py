"""Python threads, child processes and Ctrl-C."""

import contextlib
import gc
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jobs import answers, digest, make_subjects
from numpy.testing import assert_array_equal

import mini2d
from mini2d import scenes


@pytest.fixture(scope="module")
def expected():
    mini2d.set_num_threads(1)
    return answers(make_subjects())


def test_python_threads_share_objects_that_build_their_tables_on_first_use(expected):
    mini2d.set_num_threads(3)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answers, [make_subjects()] * 4)) == [expected] * 4


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
@pytest.mark.slow
def test_children_agree_with_a_parent_that_has_used_threads(expected, method):
    mini2d.set_num_threads(3)
    subjects = make_subjects()
    assert answers(subjects) == expected
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(answers, [subjects] * 2).get(timeout=600) == [expected] * 2
        pool.close()  # after the demo, children inherit SDL's handler of SIGTERM and cannot be terminated
        pool.join()


def test_boxes_rewritten_during_a_call_give_an_error_or_rows_in_range():
    frames = scenes.uniform(150_000), scenes.clustered(150_000), np.full((150_000, 4), np.nan)
    boxes, done, finished = frames[0].copy(), threading.Event(), 0

    def scribble():
        while not done.is_set():
            for frame in (*frames, frames[0], frames[0], frames[0], frames[0]):
                boxes[:] = frame

    with ThreadPoolExecutor(1) as pool:
        pool.submit(scribble)
        try:
            while finished < 10:
                with contextlib.suppress(ValueError, RuntimeError):
                    pairs = mini2d.overlap_pairs(boxes, max_pairs=10**6)
                    assert ((pairs >= 0) & (pairs < len(boxes))).all()
                    finished += 1
        finally:
            done.set()


def test_a_world_changed_from_several_threads_stays_whole():
    world = mini2d.World(gravity=(0, -10))
    world.add_tiles(np.ones((1, 100)), 1)

    def meddle(seed):
        rng, mine = np.random.default_rng(seed), np.empty(0, np.int64)
        for turn in range(25):
            added = world.add_polygons(
                rng.uniform(1, 100, (200, 2)), [(0, 0), (1, 0), (0, 1)], static=turn % 5 == 0
            )
            mine = np.append(mine, added)
            world.position.add(mine, rng.normal(0, 0.1, (len(mine), 2)))
            world.step(1 / 60)
            world.move_and_slide(added[:5] if turn % 5 else [], (0.1, 0))
            world.raycast(rng.uniform(0, 100, (50, 2)), (0, -1))
            world.remove(mine[::2])
            mine = mine[1::2]
        return mine

    with ThreadPoolExecutor(3) as pool:
        left = np.concatenate([[0], *pool.map(meddle, range(3))])
    assert_array_equal(world.ids, np.sort(left))
    contacts = world.collide()
    assert world.has(contacts.a).all() and world.has(contacts.b).all()


def _long_calls():
    """Calls that would take minutes, each with a short call that shows its subject still works."""
    turn = np.linspace(0, 2 * np.pi, 100_000)
    ring, centers = np.column_stack([np.cos(turn), np.sin(turn)]), np.zeros((2_000_000, 2))
    brute, tree, world = mini2d.BruteForce(ring), mini2d.KDTree(ring), mini2d.World()
    world.add_circles(ring, 0)
    yield lambda at: mini2d.nearest_neighbors(ring, 1, queries=at).indices, centers
    yield lambda at: brute.query(at).counts, centers
    yield lambda at: tree.nearest(at).indices, centers
    yield lambda at: world.nearest(at).indices, centers


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal to stand in for Ctrl-C")
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.slow
def test_ctrl_c_ends_a_long_call_and_leaves_its_subject_usable(threads):
    mini2d.set_num_threads(threads)
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.disable()  # Python drops an interrupt that lands in a finalizer
    try:
        for call, queries in _long_calls():
            before = digest(call(queries[:3]))
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.2)
                call(queries)
            assert digest(call(queries[:3])) == before
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)
        gc.enable()
