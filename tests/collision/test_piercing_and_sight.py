"""Piercing rays against asking each body alone, and lines of sight against shapely."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from world_oracles import Body, compound_twins, crowd, random_body, rngs, separation

from mini2d import World


def check_piercing(rng, world, origins, directions):
    count, ids, rays = len(world), world.ids, len(origins)
    world.layer[:], world.trigger[:] = rng.choice([1, 1, 1, 2, 4], count), rng.random(count) < 0.1
    reach, radius, most = rng.choice([9, np.inf]), rng.choice([0, 0, 1, 9]), rng.choice([None, 0, 1, 3, 20])
    mask, stop, ignore = rng.choice([7, 7, 5], rays), rng.choice([0, 0, 2, 6], rays), rng.choice(ids, rays)
    hits = world.raycast_all(
        origins, directions, reach, radius, stop=stop, max_hits=most, mask=mask, ignore=ignore
    )
    options = {"stop": int(stop[0]), "max_hits": most, "mask": int(mask[0]), "ignore": ignore[0]}
    alone = world.raycast_all(origins[0], directions[0], float(reach), float(radius), **options)
    assert_array_equal(alone.indices, hits[0])

    world.arena[:], layers = ids, world.layer[:].astype(int)
    each = world.raycast(origins[:, None], directions[:, None], np.full(count, reach), radius, arena=ids)
    for ray in range(rays):
        seen = ids[each.found[ray] & (layers & mask[ray] > 0) & (ids != ignore[ray])]
        order = seen[np.argsort(each.distances[ray, seen], kind="stable")]
        order = order[: min([*np.flatnonzero(layers[order] & stop[ray]) + 1, len(order)])][:most]
        places = slice(*hits.offsets[ray : ray + 2])
        assert_array_equal(hits[ray], order)
        assert_array_equal(hits.distances[places], each.distances[ray, order])
        assert_allclose(origins[ray] + hits.vectors[places], each.points[ray, order], atol=1e-12)


@given(rngs, st.booleans())
def test_a_piercing_ray_lists_what_each_body_alone_would_stop(rng, lattice):
    world, _ = crowd(rng, lattice, 70, 12)
    check_piercing(rng, world, *np.round(rng.uniform(-12, 12, (2, 8, 2)), 0 if lattice else 9))


@given(rngs)
def test_a_piercing_ray_names_a_compound_once(rng):
    check_piercing(rng, compound_twins(rng)[0], rng.uniform(0, 30, (8, 2)), rng.normal(size=(8, 2)))


@pytest.mark.parametrize("seed", range(8))
def test_a_piercing_ray_names_a_long_slanted_wall_once(seed):
    rng, world = np.random.default_rng(seed), World()
    starts = rng.uniform(0, 100, (300, 2))
    world.add_capsules(starts, starts + rng.normal(0, 40, (300, 2)), 0, static=True)
    world.nearest(rng.uniform(0, 100, (3000, 2)))
    assert world._store.space.static.table.entries.has_slanted
    check_piercing(rng, world, rng.uniform(0, 100, (20, 2)), rng.normal(size=(20, 2)))


def test_a_ray_through_thousands_lists_them_in_order_and_max_pairs_counts_only_those_kept():
    world = World()
    ids = world.add_circles([(3 * x, 0) for x in range(5000)], 1)
    assert_array_equal(world.raycast_all((20_000, 0), (-1, 0)).indices, ids[::-1])
    hits = world.raycast_all([[(-5, 0)], [(-5, 9)]], [(1, 0), (-1, 0)], max_hits=3, max_pairs=3)
    assert hits.counts.tolist() == [3, 0, 0, 0]
    assert world.raycast_all((0, 0), (1, 0), stop=[1, 2], max_hits=2).counts.tolist() == [1, 2]


@given(rngs)
def test_a_line_is_clear_if_it_touches_nothing(rng):
    world, bodies = crowd(rng, False, 6, 8)
    starts, ends = rng.uniform(-9, 9, (2, 10, 2))
    for start, end, is_clear in zip(starts, ends, world.line_of_sight(starts, ends), strict=True):
        line = Body("capsule", tuple((start + end) / 2), [(end - start) / 2], 0.0, 0.0)
        assert is_clear == all(separation(body, line) > 0 for body in bodies)
        assert world.line_of_sight(end, start).tolist() == [is_clear]


@given(rngs)
def test_on_a_lattice_only_a_touch_at_the_very_ends_is_clear(rng):
    world, body = World(), random_body(rng, True, 1)._replace(radius=0.0)
    body.add_to(world)
    starts, ends = rng.integers(-3, 4, (2, 60, 2))
    ends[(starts == ends).all(axis=1)] += 1
    lines = shapely.linestrings(np.stack([starts, ends], axis=1))
    is_clear = shapely.relate_pattern(lines, body.core(), "FF*******")
    assert_array_equal(world.line_of_sight(starts, ends), is_clear)


@given(rngs, st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([0, 1e5]))
def test_the_point_that_a_ray_hit_sees_its_origin_and_not_through_the_body(rng, scale, offset):
    world = World()
    for _ in range(12):
        random_body(rng, False, 12).shifted(offset).scaled(scale).add_to(world)
    origins, directions = (rng.uniform(-20, 20, (200, 2)) + offset) * scale, rng.normal(size=(200, 2))
    hits = world.raycast(origins, directions)
    kept = hits.found & (hits.distances > 0)
    origins, points, normals = origins[kept], hits.points[kept], hits.normals[kept]
    assert world.line_of_sight(points, origins).all() and world.line_of_sight(origins, points).all()
    outlines = world.outlines(hits.indices[kept])
    is_thick = (outlines.radii > 0) | (np.diff(outlines.offsets) > 2)
    assert not world.line_of_sight(points, points - scale * normals)[is_thick].any()


@given(rngs)
def test_compounds_block_as_their_pieces_do(rng):
    whole, apart, _ = compound_twins(rng)
    starts = rng.uniform(0, 30, (100, 2))
    hits = whole.raycast(starts, rng.normal(size=(100, 2)))
    assert whole.line_of_sight(hits.points[hits.found], starts[hits.found])[
        hits.distances[hits.found] > 0
    ].all()
    ends = starts + rng.normal(0, 4, (100, 2))
    assert_array_equal(whole.line_of_sight(starts, ends), apart.line_of_sight(starts, ends))


def test_sight_broadcasts_and_takes_the_filters():
    world = World()
    guard, _, _ = world.add_circles(
        [(0, 0), (5, 0), (0, 5)], 1, layer=[1, 2, 1], trigger=[False, False, True]
    )
    ends = [(9, 0), (0, 9)]
    assert world.line_of_sight((0, 0), ends).tolist() == [False, False]
    assert world.line_of_sight([[(0, 0)]] * 2, ends, ignore=guard).tolist() == [[False, True]] * 2
    assert world.line_of_sight((0, 0), ends, ignore=guard, mask=1, triggers=True).tolist() == [True, False]
    assert world.line_of_sight((0, 0), (9, 0), arena=[0, 1]).tolist() == [False, True]
    still = [(0, 0), (1, 0), (2, 0)]
    assert world.line_of_sight(still, still).tolist() == [False, True, True]
    assert world.line_of_sight([], (0, 0)).shape == (0,)
