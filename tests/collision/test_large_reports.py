"""Large reports are written in pieces and into recycled memory. Neither may show."""

import numpy as np
import pytest

import mini2d
from mini2d import World
from mini2d._collision import contacts, events
from mini2d._motion import step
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
    monkeypatch.setattr(step, "_MANY_KEYS", 0)
    monkeypatch.setattr(step, "_KEYS_PER_PIECE", 100)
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
