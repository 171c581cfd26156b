"""Every query of a world broadcasts over leading axes, and its hits read the world's columns by id."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from world_oracles import rngs

import mini2d
from mini2d import World

ROOMS, ROBOTS, PROBES = SHAPE = 3, 4, 2
TRIANGLE = np.array([(0, 0), (1, 0), (0, 1)], float)


def rooms(rng):
    world = World()
    world.add_column("hp", 0.0)
    world.remove(world.add_circles((0, 0), 1))
    places, arenas = rng.uniform(0, 8, (ROOMS * 12, 2)), np.arange(ROOMS).repeat(12)
    ids = world.add_circles(places, 0.5, arena=arenas, hp=rng.random(len(places)))
    return world, ids.reshape(ROOMS, 12)[:, :ROBOTS, None]


def calls(rng, world, robots):
    """By method: arguments with different leading axes, and how many axes of each are not leading."""
    points, sizes = (world.position[robots], 1), (rng.uniform(1, 4, PROBES), 0)
    ways, angles = (rng.normal(0, 4, (ROBOTS, PROBES, 2)), 1), (rng.uniform(0, 3, (ROOMS, 1, 1)), 0)
    corners, outlines = (
        rng.uniform(0, 6, (*SHAPE, 2)),
        (TRIANGLE * rng.uniform(1, 4, (ROBOTS, PROBES, 1, 1)), 2),
    )
    return [
        ("query", {"boxes": (np.concatenate([corners, corners + 2], axis=-1), 1)}),
        ("query", {"boxes": (corners, 1)}),
        ("within", {"points": points, "radius": sizes}),
        ("within", {"points": points, "radius": sizes, "direction": ways, "half_angle": angles}),
        ("overlap", {"position": points, "vertices": outlines, "angle": angles}),
        ("nearest", {"points": points, "max_distance": sizes}),
        ("raycast", {"origins": points, "directions": ways}),
        ("raycast_all", {"origins": points, "directions": ways, "max_distance": sizes}),
        ("line_of_sight", {"starts": points, "ends": ways}),
        ("shape_cast", {"position": points, "vertices": outlines, "displacement": ways, "radius": (0.1, 0)}),
        ("sweep", {"ids": (robots, 0), "displacement": ways}),
    ]


@settings(max_examples=5)
@given(rngs)
def test_a_batch_with_leading_axes_answers_as_its_queries_do_alone(rng):
    world, robots = rooms(rng)
    filters = {"arena": (np.arange(ROOMS)[:, None, None], 0), "ignore": (robots, 0)}
    for name, arguments in calls(rng, world, robots):
        ask, arguments = getattr(world, name), arguments | filters
        k = {"k": 3} if name == "nearest" else {}
        whole = ask(**{key: value for key, (value, _) in arguments.items()}, **k)
        for place in np.ndindex(SHAPE):
            own = {
                key: np.broadcast_to(value, SHAPE + np.shape(value)[np.ndim(value) - row :])[place]
                for key, (value, row) in arguments.items()
            }
            alone = ask(**own, **k)
            if name == "line_of_sight":
                assert whole[place] == alone[0]
            elif name == "raycast_all":
                assert_array_equal(whole[np.ravel_multi_index(place, SHAPE)], alone[0])
            elif isinstance(whole, mini2d.Hits):
                assert whole.shape == SHAPE and whole.counts[place] == alone.counts[0]
                assert_array_equal(whole[place], alone[0])
            else:
                for field in {"indices", "distances", "fractions", "points", "vectors"} & set(dir(whole)):
                    assert_array_equal(getattr(whole, field)[place], getattr(alone, field)[0])
            if name in ("query", "within", "overlap", "nearest"):
                assert_array_equal(whole.sum(world.position)[place], alone.sum(world.position)[0])
                assert whole.argmax(world["hp"])[place] == alone.argmax(world["hp"])[0]


def test_hits_with_leading_axes_are_numbered_flat():
    world = World()
    world.add_circles([(0, 0), (9, 0)], 1)
    hits = world.within([[(0, 0)], [(9, 0)]], [1, 9])
    assert len(hits) == 4 and hits.counts.tolist() == [[1, 2], [1, 2]] and hits[-1, 0].tolist() == [1]
    assert hits.pairs()[:, 0].tolist() == [0, 1, 1, 2, 3, 3] and hits[2].tolist() == [1]
    assert pickle.loads(pickle.dumps(hits.where(hits.distances > 0))).counts.tolist() == [[0, 1], [0, 1]]
    near = world.nearest([[(0, 0)], [(9, 0)]], 2, [1, 9])
    assert near.sum(near.distances, per_hit=True).tolist() == [[0, 8], [0, 8]]
    assert "4 queries" in hits._repr_html_() and "4 queries" in near._repr_html_()
    assert (
        world.within(np.empty((0, 3, 2)), 1).counts.shape == world.query(np.empty((0, 3, 4))).shape == (0, 3)
    )
    with pytest.raises(IndexError, match="out of range"):
        hits[0, 2]
    with pytest.raises(ValueError, match=r"points \(2, 3\), radius \(2,\)"):
        world.within(np.zeros((2, 3, 2)), [1, 2])


def test_hits_read_a_column_by_id():
    world = World()
    world.add_column("hp", 0.0)
    world.add_column("is_boss", False)
    places = [(0, 0), (10, 0), (20, 0), (900, 0)]
    dead, weak, boss, _ = world.add_circles(
        places, 1, hp=[1, 5, 99, 1], mass=[1, 1, 3, 1], is_boss=[0, 0, 1, 0]
    )
    world.remove(dead)
    hits, near = world.within((0, 0), 50), world.nearest((0, 0), 3, 50)
    world.add_circles([(0, 0), (0, 0)], 1, hp=1000)
    for found in hits, near, pickle.loads(pickle.dumps(hits)), hits.where(True):
        assert found.argmax(world["hp"]).tolist() == [boss] and found.argmin(world["hp"]).tolist() == [weak]
        assert found.sum(world["hp"]).tolist() == found.sum(world["hp"], per_hit=True).tolist() == [104]
        assert found.mean(world.position, weights=world.mass).tolist() == [[17.5, 0]]
    assert hits.where(world["is_boss"]).indices.tolist() == [boss]

    world.remove(weak)
    with pytest.raises(KeyError, match="body 1, which has been removed"):
        hits.sum(world["hp"])
    assert hits.where(world.has(hits.indices)).sum(world["hp"]).tolist() == [99]


def test_hits_of_a_slide_read_a_column_by_id():
    world = World()
    world.add_column("worth", 0)
    world.remove(world.add_circles((0, 0), 1))
    hero = world.add_circles((0, 0), 1)
    world.add_circles([(3, 0), (6, 0)], 1, trigger=True, static=True, worth=[5, 7])
    world.add_boxes((9, 0), 1, static=True, worth=100)
    slide = world.move_and_slide(hero, (20, 0))
    assert slide.triggers.sum(world["worth"]).tolist() == [12]
    assert slide.hits.sum(world["worth"]).tolist() == [100]


def test_hits_among_rows_read_a_column_in_the_order_of_its_rows():
    world = World()
    world.remove(world.add_circles([(0, 0), (1, 0), (2, 0)], 1, mass=[1, 2, 4])[0])
    assert mini2d.neighbors(world.position[:], 5).sum(world.mass).tolist() == [4, 2]
