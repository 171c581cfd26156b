"""A large World that is changed a little at a time answers as one built afresh does, and rebuilds nothing."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from world_oracles import rngs

from mini2d import ALL, ANY_ARENA, TooManyPairs, World
from mini2d._collision import store

DRAWS = {
    "position": lambda rng, n: rng.integers(0, 120, (n, 2)),
    "radius": lambda rng, n: rng.integers(0, 3, n),
    "static": lambda rng, n: rng.random(n) < 0.75,
    "layer": lambda rng, n: rng.integers(1, 4, n),
    "mask": lambda rng, n: rng.choice(np.array([ALL, ALL, 1, 2], np.uint64), n),
}


def add(world, rng, count, arenas):
    values = {name: draw(rng, count) for name, draw in DRAWS.items()}
    return world.add_circles(**values, arena=rng.choice(arenas, count))


def change(world, rng, arenas):
    """Make one small change, and return the places where it may show."""
    ids = rng.choice(np.concatenate([world.ids[-9:], rng.choice(world.ids, 9)]), rng.integers(1, 5))
    before, action = world.position[ids], rng.choice(["add", "remove", "compact", "arena", *DRAWS])
    if action == "add":
        ids = add(world, rng, len(ids), [*arenas, 5, ANY_ARENA])
    elif action == "remove":
        world.remove(ids)
    elif action == "compact":
        world.remove([*ids, *world.add_circles(np.zeros((len(world), 2)), 1)])
    else:
        world[action][ids] = (
            rng.choice([0, 9], len(ids)) if action == "arena" else DRAWS[action](rng, len(ids))
        )
    return np.concatenate([before, world.position.get(ids)])


def answers(world, points):
    points, arena = points.repeat(4, axis=0), np.tile([0, 5, 9, ANY_ARENA], len(points))
    near, rays = world.nearest(points, 3, arena=arena), world.raycast(points - 3, (1, 1), arena=arena, mask=2)
    return world.candidates(), world.within(points, 2, arena=arena).pairs(), near.indices, rays.indices


@settings(max_examples=max(4, settings().max_examples // 10))
@given(rngs, st.sampled_from([[0], [0, 7, ANY_ARENA]]))
def test_small_changes_give_the_answers_of_a_fresh_world(rng, arenas):
    world = World()
    add(world, rng, 6000, arenas)
    for _ in range(15):
        points = np.concatenate([change(world, rng, arenas) for _ in range(rng.integers(1, 4))])
        fresh = pickle.loads(pickle.dumps(world))
        for got, wanted in zip(answers(world, points), answers(fresh, points), strict=True):
            np.testing.assert_array_equal(got, wanted)


@pytest.fixture
def level():
    """Static coins at x = 0, 3, 6 ..., and as many dynamic balls in a row above them."""
    world = World()
    for y in (0, 10):
        world.add_circles(np.column_stack([3 * np.arange(5000), np.full(5000, y)]), 1, static=y == 0)
    world.nearest(np.zeros((500, 2)))
    return world


def test_small_changes_build_no_table(level, monkeypatch):
    monkeypatch.setattr(store, "build_table", None)
    for coin in range(20):
        level.remove(coin)
        dropped = level.add_circles((-9, 3 * coin), 1, static=True).item()
        level.position[[4999, 5000]] = (-12, 3 * coin), (-10.5, 3 * coin)
        assert level.collide().began.tolist()[-1] == [5000, dropped]
        assert level.raycast((-5, 0), (1, 0)).indices.tolist() == [coin + 1]
    assert level._store.space.static.pending.size == 21


def test_pending_bodies_count_toward_max_pairs(level):
    level.position[[0, 1]] = 0, 10
    assert level.candidates(max_pairs=2).tolist() == [[0, 5000], [1, 5000]]
    with pytest.raises(TooManyPairs, match="max_pairs=1 "):
        level.collide(max_pairs=1)


def test_a_character_stands_on_a_static_body_that_was_just_added(level):
    level.remove(0)
    floor = level.add_boxes((0, -5), (1, 1), static=True)
    slide = level.move_and_slide(5000, (0, -20))
    assert (slide.indices.tolist(), slide.moved.tolist()) == (floor.tolist(), [[0, -13]])


def test_sliding_one_body_keeps_the_table_of_the_others(level):
    table = level._store.space.dynamic.table
    for _ in range(5):
        level.move_and_slide(5000, (0, 1), (0, 0))
        assert level.raycast((0, 99), (0, -1)).indices.tolist() == [5000]
    assert level._store.space.dynamic.has_table and level._store.space.dynamic.table is table


@given(rngs, st.sampled_from([1e-6, 1.0, 1e9]), st.sampled_from([0.0, 1e6]))
def test_long_slanted_walls_answer_the_same_in_cells_as_when_they_are_dynamic(rng, scale, far):
    starts = rng.uniform(0, 300, (150, 2))
    ends = starts + rng.normal(0, 80, (150, 2))
    points, directions = (rng.uniform(0, 300, (400, 2)) + far) * scale, rng.normal(size=(400, 2))
    reports = []
    for static in (True, False):
        world = World()
        world.add_capsules(
            (starts + far) * scale,
            (ends + far) * scale,
            0.25 * scale,
            static=static,
            mass=np.inf,
            layer=1,
            mask=2,
        )
        balls = world.add_circles(points, 2 * scale, layer=2, mask=1)
        contacts, boxes = world.collide(), np.hstack([points, points + 40 * scale])
        answers = world.query(boxes, mask=1).pairs(), world.within(points, 30 * scale, mask=1).pairs()
        answers += world.nearest(points, 5, mask=1).indices, world.raycast(points, directions, mask=1).indices
        answers += (
            world.sweep(balls, directions * 50 * scale).indices,
            contacts.a,
            contacts.b,
            world.candidates(),
        )
        reports.append([answer.tolist() for answer in answers])
        world.query(boxes, mask=1, max_pairs=len(answers[0]))
        assert world._store.space.static.table.entries.has_slanted == static
    assert reports[0] == reports[1]


@pytest.mark.parametrize("odd", [None, "radius", "half_size", "angle", "layer"])
def test_a_large_world_finds_the_one_body_that_differs(odd):
    rng, reports = np.random.default_rng(0), []
    centres = rng.uniform(0, 130, (9000, 2))
    centres[-1] = centres[0] + 0.3
    for is_alone in (False, True):
        world = World()
        ids = world.add_boxes(centres[[0, -1]] if is_alone else centres, 0.5)
        if odd:
            world[odd][ids[-1]] = 2 if odd == "layer" else 0.25
        contacts = world.collide().between(1, 2 if odd == "layer" else 1)
        (pair,) = np.flatnonzero((contacts.a == 0) & (contacts.b == ids[-1]))
        reports.append([contacts.depths[pair], *contacts.normals[pair], *contacts.points[pair]])
    assert reports[0] == reports[1]
