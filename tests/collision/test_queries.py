"""World's queries: exact shapes against shapely, and the trees against asking each body alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from world_oracles import Body, crowd, disc, rngs, separation

from mini2d import ANY_ARENA, World

CLOSE = 1e-9


@given(rngs, st.booleans())
def test_distances_are_those_to_the_exact_shapes(rng, lattice):
    world, bodies = crowd(rng, lattice, 10, 6)
    points = np.round(rng.uniform(-8, 8, (3, 2)), 0 if lattice else 9)
    near = world.nearest(points, 12)
    assert not near.found[:, 10:].any()
    assert (near.distances[:, 10:] == np.inf).all()
    for query, point in enumerate(points):
        ids, distances = near.indices[query, :10], near.distances[query, :10]
        np.testing.assert_allclose(
            distances, [max(0, separation(bodies[i], disc(point))) for i in ids], atol=CLOSE
        )
        assert sorted(ids) == list(range(10))
        assert list(zip(distances, ids, strict=True)) == sorted(zip(distances, ids, strict=True))
        for body, vector in zip(ids, near.vectors[query], strict=False):
            assert separation(bodies[body], disc(point + vector)) < CLOSE
        # A reported distance, used as a limit, finds that body.
        reach = distances[3]
        inside = world.within(point, reach)
        assert inside.indices.tolist() == sorted(ids[distances <= reach])
        assert sorted(inside.distances) == distances[distances <= reach].tolist()
        assert world.nearest(point, 4, max_distance=reach).indices.tolist() == [ids[:4].tolist()]


@given(rngs, st.booleans())
def test_box_queries_test_the_exact_shapes(rng, lattice):
    world, bodies = crowd(rng, lattice, 10, 4)
    centres, halves = (np.round(rng.uniform(low, 3, (3, 2)), 0 if lattice else 9) for low in (-3, 0))
    hits = world.query(np.hstack([centres - halves, centres + halves]))
    for centre, half, found in zip(centres, halves, hits, strict=True):
        for index, body in enumerate(bodies):
            gap = separation(body, Body("box", tuple(centre), [half], 0.0, 0.0))
            if abs(gap) > CLOSE or (lattice and body.radius == 0):
                assert (index in found) == (gap <= CLOSE), (body, centre, half)


def test_a_huge_query_box_keeps_its_near_side_exact():
    world = World()
    world.add_polygons((0, 0), [(1, 0), (3, 1), (2, 2)])
    world.add_circles((2, 5), 1)
    boxes = [[-1e100, -1e100, 1, 1e100], [-1e100, -1e100, 0.999999, 1e100], [-1e100, -1e100, 1e100, 1e100]]
    assert world.query(boxes).counts.tolist() == [2, 0, 2]


@given(rngs, st.booleans())
def test_the_trees_find_what_each_body_alone_would(rng, lattice):
    world, _ = crowd(rng, lattice, 70, 15)
    ids, queries = world.ids, 12
    world.layer[:], world.trigger[:] = rng.integers(1, 4, 70), rng.random(70) < 0.2
    world.arena[:] = rng.choice([0, 0, 0, 5, ANY_ARENA], 70)
    origins, moves = np.round(rng.uniform(-15, 15, (2, queries, 2)), 0 if lattice else 9)
    mask, arena = rng.integers(1, 4, queries), rng.choice([0, 0, 5, 6, ANY_ARENA], queries)
    ignore, movers, radius = rng.integers(-1, 70, (queries, 3)), rng.choice(ids, queries), rng.integers(0, 2)
    filters = {"mask": mask, "arena": arena, "ignore": ignore}
    rays = world.raycast(origins, moves, 20, radius, **filters)
    sweeps, near = world.sweep(movers, moves, **filters), world.nearest(origins, **filters)

    arenas = world.arena[:]
    seen = (world.layer[:].astype(int) & mask[:, None] > 0) & (ids != ignore[..., None]).all(axis=1)
    seen &= (arenas == arena[:, None]) | (arenas == ANY_ARENA) | (arena[:, None] == ANY_ARENA)
    solid = seen & ~world.trigger[:]
    world.arena[:] = ids
    alone = {"arena": ids, "triggers": True}
    each_ray = world.raycast(origins[:, None], moves[:, None], np.full(70, 20), radius, **alone).distances
    each_sweep = world.sweep(movers[:, None], moves[:, None].repeat(70, 1), **alone).fractions
    each_near = world.nearest(origins.repeat(70, 0), arena=np.tile(ids, queries)).distances.reshape(-1, 70)
    for indices, values, each, allowed in (
        (rays.indices, rays.distances, each_ray, solid),
        (sweeps.indices, sweeps.fractions, each_sweep, solid),
        (near.indices[:, 0], near.distances[:, 0], each_near, seen),
    ):
        each = np.where(allowed, each, np.inf)
        assert values.tolist() == each.min(axis=1).tolist()
        assert indices.tolist() == np.where(values < np.inf, each.argmin(axis=1), -1).tolist()


def test_rays_broadcast_over_arenas_robots_and_beams():
    world = World()
    robots = world.add_circles([(0, 0), (3, 0), (0, 0), (5, 0)], 1, arena=[0, 0, 1, 1]).reshape(2, 2, 1)
    hits = world.raycast(
        world.position[robots], [(1, 0), (-1, 0), (0, 1)], arena=world.arena[robots], ignore=robots
    )
    assert hits.indices.tolist() == [[[1, -1, -1], [-1, 0, -1]], [[3, -1, -1], [-1, 2, -1]]]
    assert hits.distances[:, 0, 0].tolist() == [2, 4]
    assert np.isnan(hits.points[~hits.found]).all()
    assert not hits.normals[~hits.found].any()


@pytest.mark.parametrize("scale", [5e-324, 1e-200, 3, 1e90])
def test_a_direction_may_have_any_length(scale):
    world = World()
    world.add_boxes((5, 5), (1, 2))
    hits = world.raycast([(0, 5), (0, 0)], [(scale, 0), (scale, scale)], [4, 9])
    np.testing.assert_allclose(hits.distances, [4, 4 * 2**0.5])
    np.testing.assert_allclose(hits.points, [(4, 5), (4, 4)])


def test_a_single_query_is_asked_for_each_radius_mask_or_arena():
    world = World()
    world.add_circles([(3, 0), (5, 0), (0, 0)], 1, layer=[1, 2, 4], arena=[0, 1, 9])
    assert world.query((0, 0, 9, 9), arena=range(3)).pairs().tolist() == [[0, 0], [1, 1]]
    assert world.within((0, 0), np.array([1, 2])).counts.tolist() == [0, 1]
    assert world.nearest((0, 0), mask=[2, 1], arena=ANY_ARENA).indices.tolist() == [[1], [0]]
    assert world.raycast((0, 0), (1, 0), radius=[0, 1]).distances.tolist() == [2, 1]
    assert world.sweep(2, (8, 0), arena=[1, 0]).fractions.tolist() == [3 / 8, 1 / 8]


def test_a_zero_direction_tests_the_origin_alone():
    world = World()
    world.add_circles((0, 0), 1)
    assert world.raycast([(1, 0), (0.9, 0.9), (-2, -2)], (0, 0)).distances.tolist() == [0, np.inf, np.inf]


def test_casts_pass_triggers_and_ignored_bodies():
    world = World()
    ids = world.add_circles([(0, 0), (3, 0), (6, 0), (9, 0), (12, 0)], 1, trigger=[0, 1, 0, 0, 0])
    world.remove(ids[4])
    assert world.raycast((0, 0), (1, 0), ignore=[0, 2, 4, -1]).indices.tolist() == [3]
    assert world.raycast((0, 0), (1, 0), ignore=0, triggers=True).indices.tolist() == [1]
    assert [world.sweep(0, (20, 0), triggers=on).indices.item() for on in (False, True)] == [2, 1]


def test_a_sweep_hits_what_the_body_would_collide_with():
    world = World()
    world.add_circles([(0, 0), (3, 0), (6, 0), (9, 0)], 1, mask=[1, 2, 1, 1], arena=[4, 4, 0, 4])
    assert world.sweep(0, (20, 0)).indices.tolist() == [3]
    assert world.sweep(0, (20, 0), mask=1).indices.tolist() == [1]
    assert world.sweep(0, (20, 0), arena=0).indices.tolist() == [2]
    assert world.sweep(0, [(7, 0), (6.9, 0)]).fractions.tolist() == [1, np.inf]


def test_a_one_way_body_blocks_a_sweep_from_its_solid_side_only():
    world = World()
    world.add_boxes((0, 0), (5, 1), static=True, one_way=(0, 1))
    movers = world.add_circles([(0, 4), (0, -4), (-9, 0), (0, 2), (0, 0.5)], 1, layer=2, mask=1)
    hits = world.sweep(movers, [(0, -8), (0, 8), (20, 0), (0, -1), (0, -1)])
    assert hits.fractions.tolist() == [0.25, np.inf, np.inf, 0, np.inf]


@given(rngs)
def test_a_few_queries_after_a_move_answer_as_a_table_does(rng):
    world = World()
    world.add_boxes(rng.integers(0, 90, (3000, 2)), 0.5, layer=rng.integers(1, 4, 3000), radius=0.5)
    points, step, mask = rng.integers(40, 50, (2, 2)), rng.integers(-3, 4, 2), rng.integers(1, 4, 2)
    for ask in (
        lambda: world.query(np.hstack([points, points + 2]), mask=mask),
        lambda: world.within(points, [1, 3], mask=mask),
        lambda: world.nearest(points, 9, 2, mask=mask),
        lambda: world.raycast(points, step, 2, 0.5, mask=mask),
        lambda: world.sweep(7, step),
    ):
        world.position[:] = world.position[:][::-1]
        local = ask().indices
        assert not world._store.space.dynamic.has_table
        world.nearest(np.zeros((500, 2)))
        assert world._store.space.dynamic.has_table
        assert ask().indices.tolist() == local.tolist()
