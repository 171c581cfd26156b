"""Shapes that are not in the world, sectors and outlines: against shapely, and against real bodies."""

import math
import pickle

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from world_oracles import compound_twins, crowd, hull, random_body, rngs, same_worlds, separation

import mini2d
from mini2d import TooManyPairs, World

CLOSE = 1e-9
SQUARE = [(-1, -1), (1, -1), (1, 1), (-1, 1)]


def arguments(bodies):
    """Positions, outlines, radii and angles."""
    outlines = [body._replace(angle=0).corners() for body in bodies]
    return [b.position for b in bodies], outlines, [b.radius for b in bodies], [b.angle for b in bodies]


@given(rngs, st.booleans())
def test_overlap_tests_the_exact_shapes(rng, lattice):
    world, bodies = crowd(rng, lattice, 10, 4)
    probes = [random_body(rng, lattice) for _ in range(3)]
    hits = world.overlap(*arguments(probes))
    for probe, found, alone in zip(probes, hits, zip(*arguments(probes), strict=True), strict=True):
        assert_array_equal(world.overlap(*alone).indices, found)
        for index, body in enumerate(bodies):
            gap = separation(body, probe)
            if abs(gap) > CLOSE or (lattice and body.radius == probe.radius == 0):
                assert (index in found) == (gap <= CLOSE), (body, probe)


@given(rngs)
def test_a_shape_meets_what_a_body_in_its_place_would_and_changes_nothing(rng):
    world = compound_twins(rng)[0]
    count = len(world)
    world.layer[:], world.trigger[:] = rng.integers(1, 4, count), rng.random(count) < 0.2
    world.one_way[world.ids[::5]] = (0, 1)
    places, outlines, radii, angles = arguments([random_body(rng, False, 15) for _ in range(20)])
    places, moves = np.add(places, 15), rng.normal(0, 10, (20, 2))
    filters = {"mask": rng.integers(1, 4, 20), "ignore": rng.integers(-1, count, 20)}
    twin = pickle.loads(pickle.dumps(world))
    hits = world.overlap(places, outlines, radii, angles, **filters)
    cast = world.shape_cast(places, outlines, moves, radii, angles, **filters)
    assert same_worlds(world, twin)

    ghosts = twin.add_polygons(places, outlines, radius=radii, angle=angles, layer=8, mask=filters["mask"])
    sweep = twin.sweep(ghosts, moves, **filters)
    for name in ("indices", "fractions", "points", "normals"):
        assert_array_equal(getattr(cast, name), getattr(sweep, name))
    contacts = twin.collide().between(8, 3)
    pairs = np.column_stack([contacts.a - count, contacts.b])
    pairs = pairs[pairs[:, 1] != filters["ignore"][pairs[:, 0]]]
    assert hits.pairs().tolist() == sorted(pairs.tolist())


def test_queries_leave_pending_events_and_later_bodies_alone():
    world = World()
    world.add_circles([(0, 0), (1, 0)], 1)
    assert world.overlap((0, 0), SQUARE).indices.tolist() == [0, 1]
    assert world.shape_cast((9, 0), SQUARE, (-12, 0)).fractions.tolist() == [0.5]
    assert world.collide().began.tolist() == [[0, 1]]
    sliver = world.add_polygons((20, 0), [(0, 0), (4, 0), (0, 1)])
    assert world.bounds(sliver).tolist() == [[20, 0, 24, 1]]
    assert not World().shape_cast((0, 0), SQUARE, (1, 0)).found.any()


def test_one_shape_is_asked_once_for_each_entry_of_a_list():
    world = World()
    world.add_circles((0, 3), 0.5)
    beam = [(0, 0), (4, 0)]
    assert world.overlap((0, 0), beam, angle=[0, math.pi / 2]).counts.tolist() == [0, 1]
    assert world.overlap((0, 0), beam, radius=[1, 2.5, 3]).counts.tolist() == [0, 1, 1]
    assert world.overlap((0, 0), [beam, [(0, 3)]]).counts.tolist() == [0, 1]
    assert world.shape_cast((0, 0), beam, [(0, 5), (5, 0)]).found.tolist() == [True, False]
    assert world.within((0, 0), 5, direction=[(0, 1), (1, 0)], half_angle=1).counts.tolist() == [1, 0]
    assert world.within((0, 0), 5, direction=(1, 0), half_angle=[1, 2]).counts.tolist() == [0, 1]
    assert len(world.overlap(np.empty((0, 2)), beam)) == len(world.shape_cast([], beam, (1, 0))) == 0


def sector(point, radius, heading, half_angle):
    angles = heading + np.linspace(-half_angle, half_angle, 2000)
    arc = point + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return shapely.make_valid(shapely.Polygon([point, *arc]))


@given(rngs)
def test_sectors_test_the_exact_shapes(rng):
    world, bodies = crowd(rng, False, 20, 8)
    points, radii = rng.uniform(-6, 6, (4, 2)), rng.uniform(1, 9, 4)
    headings, halves = rng.uniform(-7, 7, 4), rng.uniform(0, math.pi, 4) * rng.choice([0.05, 1], 4)
    directions = rng.uniform(0.1, 9, (4, 1)) * np.column_stack([np.cos(headings), np.sin(headings)])
    hits = world.within(points, radii, direction=directions, half_angle=halves)
    for found, *cone in zip(hits, points, radii, headings, halves, strict=True):
        region = sector(*cone)
        for index, body in enumerate(bodies):
            gap = body.core().distance(region) - body.radius
            if not 0 < gap < 1e-4:
                assert (index in found) == (gap <= 0), (body, cone)


@given(rngs)
def test_a_sector_names_a_compound_once_and_measures_to_its_nearest_piece(rng):
    whole, apart, owners = compound_twins(rng)
    points, cone = rng.uniform(0, 30, (40, 2)), {"direction": rng.normal(size=(40, 2)), "half_angle": 0.4}
    hits, (query, piece) = whole.within(points, 6, **cone), apart.within(points, 6, **cone).pairs().T
    assert_array_equal(hits.pairs(), np.unique(np.column_stack([query, owners[piece]]), axis=0))
    disc = whole.within(points, 6)
    distances = dict(zip(map(tuple, disc.pairs()), disc.distances, strict=True))
    assert hits.distances.tolist() == [distances[tuple(pair)] for pair in hits.pairs()]
    assert_array_equal(whole.within(points, 6, direction=(1, 1)).pairs(), disc.pairs())


def test_the_sides_of_a_sector_touch():
    world = World()
    world.add_boxes([(-1, 3), (-1, -3), (-1.001, 0.5), (3, 1)], [(1, 1), (1, 1), (1, 0.1), (1, 1)])
    assert world.within((0, 0), 4, direction=(1, 0), half_angle=math.pi / 2).indices.tolist() == [0, 1, 3]
    assert world.within((0, 0), 4, direction=(1, 0), half_angle=0).indices.tolist() == [3]


@given(rngs, st.booleans())
def test_outlines_are_the_shapes_that_were_added(rng, lattice):
    world, bodies = crowd(rng, lattice, 8, 4)
    ids = rng.integers(0, 8, 5)
    outlines = world.outlines(ids)
    assert outlines.bodies.tolist() == ids.tolist()
    for place, (vertices, radius, body) in enumerate(outlines):
        assert radius == bodies[body].radius
        assert hull(vertices).hausdorff_distance(bodies[body].core()) < CLOSE
        assert len(vertices) < 3 or shapely.LinearRing(vertices).is_ccw
        assert_array_equal(outlines[place - 5][0], vertices)


def test_a_compound_has_an_outline_for_each_piece():
    world, corner = World(), [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
    world.remove(world.add_circles((0, 0), 1))
    world.add_compounds((5, 0), mini2d.decompose(corner), angle=math.pi / 2)
    outlines = pickle.loads(pickle.dumps(world.outlines()))
    assert outlines.bodies.tolist() == [1, 1]
    union = shapely.union_all([shapely.Polygon(vertices) for vertices, _, _ in outlines])
    assert_allclose([union.area, *union.bounds], [3, 3, 0, 5, 2])
    assert len(World().outlines()) == len(list(world.outlines([]))) == 0
    with pytest.raises(KeyError, match="removed"):
        world.outlines(0)


def test_large_batches_agree_on_any_number_of_threads():
    world, places = World(), mini2d.scenes.points(20_000)
    world.add_circles(places[:5000] + 1, 2)
    answers = []
    for threads in (1, 3):
        mini2d.set_num_threads(threads)
        cone = world.within(places, 30, direction=(1, 2), half_angle=0.5)
        cast, pierced = world.shape_cast(places, SQUARE, (30, 9)), world.raycast_all(places, (1, 2), 90)
        found = world.overlap(places, SQUARE, 9).pairs(), cone.pairs(), cast.indices, pierced.pairs()
        answers.append([*found, world.line_of_sight(places, places + 2)])
    for one, other in zip(*answers, strict=True):
        assert one.any()
        assert_array_equal(one, other)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda w: w.overlap((0, math.nan), SQUARE), ValueError, "position"),
        (lambda w: w.overlap((0, 0), [(0, 0), (math.inf, 0)]), ValueError, "vertices row 1"),
        (lambda w: w.overlap((0, 0), [(0, 0), (4, 0), (1, 1), (0, 4)]), ValueError, "concave"),
        (lambda w: w.overlap((0, 0), np.empty((0, 2))), ValueError, "1 to 4,096"),
        (lambda w: w.overlap((0, 0), SQUARE, -1), ValueError, "radius"),
        (lambda w: w.overlap((0, 0), SQUARE, 0, math.nan), ValueError, "angle"),
        (lambda w: w.overlap((0, 0), SQUARE, 0, "up"), TypeError, "angle"),
        (lambda w: w.overlap([(0, 0)] * 3, [SQUARE] * 2), ValueError, r"vertices \(2,\)"),
        (lambda w: w.overlap((0, 0), SQUARE, ignore=7), KeyError, "ignore"),
        (lambda w: w.overlap((0, 0), SQUARE, max_pairs=1), TooManyPairs, "max_pairs"),
        (lambda w: w.shape_cast((0, 0), SQUARE, (math.inf, 0)), ValueError, "displacement"),
        (lambda w: w.shape_cast([(0, 0)] * 3, SQUARE, [(1, 0)] * 2), ValueError, "displacement"),
        (lambda w: w.within((0, 0), 1, direction=(0, 0), half_angle=1), ValueError, "direction row 0"),
        (lambda w: w.within((0, 0), 1, direction=(1, 0), half_angle=45), ValueError, "radians"),
        (lambda w: w.within((0, 0), 1, direction=(1, 0), half_angle=-1), ValueError, "half_angle"),
        (lambda w: w.within((0, 0), 1, half_angle=1), ValueError, "direction"),
        (lambda w: w.raycast_all((0, 0), (1, 0), max_pairs=1), TooManyPairs, "max_pairs"),
        (lambda w: w.raycast_all((0, 0), (1, 0), max_hits=-1), ValueError, "max_hits"),
        (lambda w: w.raycast_all((0, 0), (1, 0), max_hits=1.5), TypeError, "max_hits"),
        (lambda w: w.raycast_all((0, 0), (1, 0), stop=0.5), TypeError, "stop"),
        (lambda w: w.raycast_all((0, 0), (1, 0), -1), ValueError, "max_distance"),
        (lambda w: w.line_of_sight((0, 0), (math.nan, 0)), ValueError, "ends"),
        (lambda w: w.line_of_sight([(0, 0)] * 2, [(1, 0)] * 3), ValueError, "broadcast"),
    ],
)
def test_bad_input_is_named(call, error, words):
    world = World()
    world.add_circles([(0, 0), (1, 0)], 1)
    with pytest.raises(error, match=words):
        call(world)
