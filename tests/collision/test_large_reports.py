"""Large reports are written in pieces, into recycled memory, and measured late. None of that may show."""

import pickle

import numpy as np
import pytest

import mini2d
from mini2d import World
from mini2d._collision import contacts, events
from mini2d._spatial.collect import Buffers

FIELDS = "a", "b", "normals", "points", "depths", "times", "impulses", "is_trigger", "began", "ended"


def lively_world(seed):
    """Piled, bouncing and passing bodies, with gaps in their ids."""
    rng, world = np.random.default_rng(seed), World(gravity=(0, -10))
    world.add_boxes((20, -1), (30, 1), static=True)
    for add in world.add_circles, world.add_boxes:
        motion = {"velocity": rng.normal(0, 8, (300, 2)), "restitution": rng.choice([0, 0.9], 300)}
        ids = add(rng.random((300, 2)) * (40, 15), 0.4, trigger=rng.random(300) < 0.1, **motion)
    world.remove(ids[::7])
    return world


def copied(report):
    return [getattr(report, name).tolist() for name in FIELDS]


def history(world):
    return [copied(world.step(1 / 60) if frame % 4 else world.collide()) for frame in range(12)]


@pytest.mark.parametrize("size", [1, 37, 10_000])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_report_in_pieces_equals_a_whole_one(size, threads, monkeypatch):
    whole = history(lively_world(size))
    assert any(0.0 in frame[FIELDS.index("depths")] for frame in whole), "no pair met and parted"
    monkeypatch.setattr(contacts, "_PAIRS_PER_PIECE", size)
    monkeypatch.setenv("MINI2D_NUM_THREADS", str(threads))
    assert mini2d.get_num_threads() == threads
    assert history(lively_world(size)) == whole


@pytest.mark.parametrize("name", FIELDS)
def test_memory_is_recycled_only_after_its_last_view(name, monkeypatch):
    monkeypatch.setattr(events, "_LARGE_REPORT", 0)
    monkeypatch.setattr(events, "_REPORTS", spare := Buffers(most=1 << 24))
    world = lively_world(0)
    world.step(1 / 60)
    view = getattr(world.step(1 / 60), name)[1:]
    values = view.copy()
    history(world)
    assert len(view) and np.array_equal(view, values)
    spare.clear()
    del view
    assert len(spare) == 1


def wide_world(seed, has_boxes):
    """Large enough to be measured late, with coincident circles, gaps in its ids and a few slanted shapes."""
    rng, world = np.random.default_rng(seed), World()
    world.add_circles(rng.integers(0, 400, (8400, 2)) / 4, 0.5, layer=rng.choice([1, 2], 8400))
    if has_boxes:
        world.add_boxes(rng.random((500, 2)) * 100, rng.random((500, 2)), trigger=rng.random(500) < 0.2)
        world.add_boxes(rng.random((50, 2)) * 100, 1, angle=rng.random(50), static=True)
        world.add_polygons(rng.random((50, 2)) * 100, [(0, 0), (2, 0), (0, 1)], radius=0.1)
        world.remove(world.ids[::50])
    return world


@pytest.mark.parametrize("has_boxes", [False, True])
def test_contacts_that_are_measured_late_are_those_of_the_call(has_boxes, monkeypatch):
    world, twin = wide_world(1, has_boxes), wide_world(1, has_boxes)
    late = [world.collide() for _ in range(2)]
    assert late[0]._measure is not None
    picked = late[0].between(2, 1)
    again = picked.between(1, 2)
    world.position[:] *= 2
    world.radius[:], world.angle[:] = 3, 1
    world.remove(world.ids[1000:])
    world.add_polygons((0, 0), [(0, 0), (9, 0), (0, 9)])

    monkeypatch.setattr(contacts, "_MOST_IN_CACHE", 10**9)
    prompt = [twin.collide() for _ in range(2)]
    assert prompt[0]._measure is None and len(prompt[0]) > 8000
    assert copied(picked) == copied(prompt[0].between(2, 1))
    assert copied(again) == copied(prompt[0].between(2, 1).between(1, 2))
    assert copied(late[0]) == copied(prompt[0])
    assert copied(pickle.loads(pickle.dumps(late[1]))) == copied(prompt[1])


def test_a_heap_in_one_spot_is_refused_before_its_contacts_are_measured():
    world = World()
    world.add_circles(np.zeros((8000, 2)), 1)
    with pytest.raises(mini2d.TooManyPairs, match="each counts as 16"):
        world.collide()


def test_events_of_long_tables_are_the_differences_of_their_pairs():
    """The remembered table is overwritten while it is still being merged, as it grows and as it shrinks."""
    rng, world, before = np.random.default_rng(0), World(), set()
    world.add_circles(rng.random((1500, 2)) * 40, 0.5)
    for radius in (0.5, 0.55, 0.9, 0.3, 0.6):
        world.position[:] += rng.normal(0, 0.1, (1500, 2))
        world.radius[:] = radius
        report = world.collide()
        now = set(zip(report.a.tolist(), report.b.tolist(), strict=True))
        assert list(map(tuple, report.began.tolist())) == sorted(now - before)
        assert list(map(tuple, report.ended.tolist())) == sorted(before - now)
        before = now
