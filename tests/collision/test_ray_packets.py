"""Rays that share an origin give what the same rays give one by one, to the bit."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mini2d
from mini2d import ALL, ANY_ARENA, RayHits, World, decompose
from mini2d._collision.queries.batch import run_queries
from mini2d._collision.queries.ray_packets import Scan
from mini2d._collision.queries.rays import cast_rays
from mini2d._results.queries import cut_block
from mini2d._world.queries import _ray_batch

NAMES = "indices", "distances", "points", "normals"
CORNER = decompose([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)])
seeds = st.integers(0, 2**32 - 1)


def turned(angles):
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def one_by_one(
    world, origins, directions, reach=np.inf, radius=0, mask=ALL, arena=0, ignore=None, triggers=False
):
    filters = mask, arena, ignore, triggers
    batch = _ray_batch(world._store, origins, directions, reach, radius, filters)
    queries, shape = batch.queries(), batch.shape
    block = np.empty(6 * queries.count)
    run_queries(world._store, cast_rays, queries, block)
    return RayHits(*(cut_block((block, shape), name) for name in NAMES))


def assert_same(hits, expected):
    for name in NAMES:
        ours, theirs = getattr(hits, name), getattr(expected, name)
        np.testing.assert_array_equal(ours, theirs, name, strict=True)
        assert ours.tobytes() == theirs.tobytes() and ours.flags.carray


def check(world, *rays, **filters):
    hits = world.raycast(*rays, **filters)
    assert isinstance(hits._source[1], Scan), "these rays were not cast as packets"
    assert_same(hits, one_by_one(world, *rays, **filters))


class Scene:
    """Every kind of shape. On a lattice, beams run along sides and through corners, and hits tie."""

    def __init__(self, seed, count=None):
        self.rng = rng = np.random.default_rng(seed)
        self.is_lattice, self.side = rng.random() < 0.5, rng.choice([8, 20, 60])
        self.scale = rng.choice([1, 1, 1, 0.1, 32, 1e-120, 1e80])
        self.offset = rng.choice([0, 0, 0, -1000.3, 1e7, 1e13])
        self.world = world = World()
        for kind in rng.integers(7, size=rng.integers(1, 9)):
            n = count or rng.choice([1, 3, 10, 60])
            body = {
                "arena": rng.choice([ANY_ARENA, 0, 1], n),
                "layer": rng.integers(1, 4, n),
                "trigger": rng.random(n) < 0.1,
            }
            body["static"], at = rng.random(n) < rng.random(), self.places(n)
            body["radius"] = self.sizes(n) * (kind == 0 or rng.random() < 0.3)
            if kind in (2, 4, 5, 6):
                body["angle"] = rng.integers(8, size=n) * np.pi / 4 if self.is_lattice else rng.random(n) * 7
            if kind == 0:
                world.add_circles(at, **body)
            elif kind < 3:
                world.add_boxes(at, self.sizes(n, 2), **body)
            elif kind == 3:
                world.add_capsules(at, self.places(n) if n < 9 else at + self.sizes(n, 2), **body)
            elif kind == 4:
                world.add_polygons(
                    at, np.array([(-1, 0), (1, -1), (0, 2)])[: rng.integers(1, 4)] * self.scale, **body
                )
            elif kind == 5:
                world.add_polygons(at, turned(np.linspace(0, 6, rng.choice([5, 40]))) * self.scale, **body)
            else:
                world.add_compounds(at, [piece * self.scale for piece in CORNER], **body)

    def places(self, *shape):
        places = self.rng.random((*shape, 2)) * self.side
        return ((np.round(2 * places) / 2 if self.is_lattice else places) + self.offset) * self.scale

    def sizes(self, *shape):
        sizes = self.rng.random(shape) * (self.rng.random(shape) < 0.9)
        return (np.round(2 * sizes) / 2 if self.is_lattice else sizes) * self.scale

    def directions(self, packets, beams):
        rng, even = self.rng, np.arange(beams) * 2 * np.pi / beams
        return [
            turned(even),
            turned(even * rng.choice([-1, 0.2, 1e-4]) + rng.random((packets, 1)) * 7),
            rng.integers(-3, 4, (beams, 2)) * rng.choice([1, 1e-310, 1e99]),
            rng.normal(size=(packets, beams, 2)),
        ][rng.integers(4)]


@given(seeds)
def test_packets_agree_with_single_rays(seed):
    scene = Scene(seed)
    rng, world = scene.rng, scene.world
    for _ in range(3):
        packets, beams = rng.integers(22, 30), rng.choice([6, 8, 17, 64, 65, 200])
        owners = rng.choice(world.ids, (packets, 1))
        origins = world.position[owners] if rng.random() < 0.3 else scene.places(packets, 1)
        directions = scene.directions(packets, beams)
        if rng.random() < 0.2:  # straight at the corners of boxes
            directions = world.bounds(rng.choice(world.ids, beams))[:, :2] - origins

        def either(*choices):
            return choices[rng.integers(len(choices))]

        reach = either(
            np.inf,
            0,
            5 * scene.scale,
            *(9 * scene.sizes(*s) for s in [(packets, 1), (beams,), (packets, beams)]),
        )
        filters = {
            "mask": either(ALL, 1, rng.integers(4, size=(packets, 1))),
            "arena": either(0, ANY_ARENA, np.sort(rng.choice([ANY_ARENA, 0, 1, 2], (packets, 1)), axis=0)),
            "ignore": either(None, owners, rng.choice(world.ids, (packets, 1, 3))),
            "triggers": either(True, False),
        }
        check(
            world,
            origins,
            directions,
            reach,
            either(0, 0, 0.5 * scene.scale, scene.sizes(packets, 1)),
            **filters,
        )
        moved = rng.choice(world.ids, 2)
        world.position[moved] = scene.places(2)


@pytest.mark.parametrize("seed", range(8))
def test_a_crowd_draws_the_horizon_in(seed):
    scene = Scene(seed, 1500)
    origins = scene.places(150, 1)
    origins = (
        origins[np.argsort(origins[:, 0, 0])] + (np.arange(150) % 50 > 40)[:, None, None] * 99 * scene.scale
    )
    for reach in (np.inf, 10 * scene.scale):
        check(scene.world, origins, scene.directions(150, 32), reach, arena=seed % 2)


def test_a_polygon_too_big_to_gather_and_a_packet_cut_between_threads():
    world = World()
    world.add_polygons((30, 0), 5 * turned(np.arange(4000) * np.pi / 2000), static=True)
    world.add_circles(np.random.default_rng(0).uniform(-20, 20, (50, 2)), 0.5)
    check(world, (0, 0), turned(np.arange(360)))
    world.remove(0)
    try:
        for threads in (1, 3):
            mini2d.set_num_threads(threads)
            check(world, [[(0, 0)], [(1, 1)]], turned(np.arange(100_003)), 15)
    finally:
        mini2d.set_num_threads(None)
    check(World(), (0, 0), turned(np.arange(200)))


@pytest.mark.parametrize("seed", range(6))
def test_packets_are_found_in_any_layout(seed):
    scene = Scene(seed)
    world, rng, origins, beams = scene.world, scene.rng, scene.places(12), turned(np.arange(150))
    ids, reaches = rng.choice(world.ids, 12), 30 * scene.sizes(150)
    check(world, origins[0], beams, reaches, ignore=ids[0])
    check(world, origins[0].tolist(), beams.tolist(), ignore=ids[None])
    check(world, origins[0], beams, ignore=ids[:2].repeat(75))
    check(world, origins, beams[:, None], reaches[:, None], ignore=ids)
    check(world, origins.reshape(3, 1, 4, 2), beams[:, None], arena=[0, 1, 0, ANY_ARENA])
    check(world, origins.reshape(3, 4, 1, 2), turned(rng.random((4, 150)) * 7), 30 * scene.sizes(3, 1, 1))
    check(world, origins.reshape(12, 1, 1, 2), beams.reshape(15, 10, 2), reaches[:10])
    check(world, origins[:, None], beams, mask=np.repeat([1, 2], 75))
    check(world, origins[0], beams, 30 * scene.sizes(3, 1), arena=[[0], [1], [2]])
    counts = rng.permutation([1, 2, 3, 70] * 3)
    rays = origins.repeat(counts, axis=0), rng.normal(size=(counts.sum(), 2)), 30 * scene.sizes(counts.sum())
    check(world, *rays, ignore=np.column_stack([ids, ids[::-1]]).repeat(counts, axis=0))
    check(world, origins[0], (1, 1), reaches)
    each_alone = {"ignore": rng.choice(world.ids, 150), "mask": np.arange(150) % 3}
    assert_same(
        world.raycast(origins[0], beams, **each_alone), one_by_one(world, origins[0], beams, **each_alone)
    )


@pytest.mark.parametrize("count", [3, 400])
@pytest.mark.parametrize("is_flat", [False, True])
def test_what_is_read_late_is_still_right(count, is_flat):
    scene = Scene(5, count)
    world, given = scene.world, [scene.places(9, 1), turned(np.arange(90.0)), 1 + 50 * scene.sizes(90)]
    given.append(0.1 * scene.sizes(9, 1))
    if is_flat:
        given = [
            np.broadcast_to(array, (9, 90, 2)[: 3 - index // 2]).copy() for index, array in enumerate(given)
        ]
    hits, expected = world.raycast(*given, arena=ANY_ARENA), one_by_one(world, *given, arena=ANY_ARENA)
    assert expected.found.any() and not {"points", "normals"} & set(vars(hits))
    for array in (*given, hits.distances, hits.indices, expected.distances, expected.indices):
        array[...] = 1
    world.position, world.angle, world.radius = (0, 0), 1, 2
    world.remove(world.ids)
    world.add_polygons((0, 0), [(0, 0), (1, 0), (0, 1)])
    assert_same(hits, expected)


@pytest.mark.parametrize("beams", [1, 5, 200])
def test_hits_pickle_as_their_four_arrays_and_take_new_ones(beams):
    world = World()
    world.add_boxes((3, 0), 1)
    directions = turned(np.arange(beams) / 9)
    hits, expected = world.raycast((0, 0), directions), one_by_one(world, (0, 0), directions)
    for twin in (pickle.loads(pickle.dumps(hits)), copy.copy(hits)):
        assert set(vars(twin)) == set(NAMES)
        assert_same(twin, expected)
    assert hits.points is hits.points
    hits.normals = None
    assert hits.normals is None


def test_bad_packets_are_refused_as_rays_are():
    world, origins, beams = World(), np.zeros((4, 1, 2)), turned(np.arange(64))
    for error, message, options in [
        (ValueError, r"arena has shape \(3,\).*\(4, 64\)", {"arena": [1, 2, 3]}),
        (ValueError, "radius is -1", {"radius": -1}),
        (KeyError, "not an id", {"ignore": 5}),
        (TypeError, "mask", {"mask": "all"}),
    ]:
        with pytest.raises(error, match=message):
            world.raycast(origins, beams, **options)
    assert world.raycast(origins[:0], beams).points.shape == (0, 64, 2)


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4])
def test_a_ray_that_runs_almost_along_a_rounded_side_hits_nothing_before_it(quarters, angle):
    world, heading = World(), angle + quarters * np.pi / 2
    world.add_boxes((0, 0), 1, angle=angle)
    ahead, aside = turned(heading), turned(heading + np.pi / 2)
    beams = turned(heading + np.arange(-8, 9) * 1e-16)
    distances = np.array([world.raycast(4 * aside - 4.5 * ahead, beam, radius=3).distances for beam in beams])
    assert (distances > 3.5 - 1e-6).all()
    assert angle or np.isfinite(distances).any()


@pytest.mark.parametrize("beam", [0, 62])
@pytest.mark.parametrize("number", [np.nan, np.inf, -1e200])
def test_a_bad_direction_among_turning_beams_is_named(beam, number):
    world, beams = World(), turned(np.random.default_rng(0).uniform(0, 7, (5, 63)))
    world.add_circles((0, 0), 1)
    beams[3, beam, 1] = number
    with pytest.raises(ValueError, match="directions row 3"):
        world.raycast(np.zeros((5, 1, 2)), beams)
    with pytest.raises(ValueError, match=f"directions row {beam}"):
        world.raycast(np.full((5, 1, 2), 2), beams[3])
    with pytest.raises(ValueError, match=f"directions row {3 * 63 + beam}"):
        world.raycast(np.full((5 * 63, 2), 2), beams.reshape(-1, 2))
