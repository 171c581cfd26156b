"""Adding bodies, columns, events, and what a World does with bad input, threads and interruptions."""

import itertools
import pickle
import re
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from world_oracles import rngs, same_worlds

import mini2d
from mini2d import ALL, World, decompose

TRIANGLE = [(0, 0), (1, 0), (0, 1)]


@pytest.fixture
def world():
    """A static box 0, circles 1 and 2, and a removed body 3."""
    world = World()
    world.add_column("hp", 100)
    world.add_boxes((0, -1), (10, 1), static=True)
    world.remove(world.add_circles([(0, 0.5), (1, 0.5), (9, 9)], 1)[2])
    world.collide()
    return world


def write(name, key, value):
    return lambda world: world[name].__setitem__(key, value)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (write("position", [1, 2], [(0, 0), (np.nan, 1)]), ValueError, "position row 1"),
        (write("position", [1, 3], (5, 5)), KeyError, "row 1 is 3, which was removed"),
        (write("position", -1, (5, 5)), KeyError, "not an id"),
        (write("position", [1, 2], [1, 2, 3]), ValueError, "shape"),
        (write("position", [True, False, True], 0), TypeError, r"world.ids\[flags\]"),
        (write("velocity", ([1, 2], [0, 1]), 0), IndexError, "one component"),
        (lambda w: w.add_boxes((0, 0), 1, one_way=True), TypeError, "normal of the solid side"),
        (lambda w: w.add_tiles(np.ma.array([[1, 1]], mask=[[0, 1]]), 1), ValueError, "masked"),
        (lambda w: w.add_polygons((0, 0), [[], TRIANGLE]), ValueError, "outline 0 has 0"),
        (lambda w: w.raycast((0, 0), (1, 0), triggers=[False, False]), ValueError, "whole call"),
        (lambda w: bool(w.static), ValueError, "ambiguous"),
        (write("position", 1.5, 0), TypeError, "integers"),
        (write("position", slice(1, 2), 0), IndexError, "world.ids"),
        (write("velocity", ([1, 2], 1), np.inf), ValueError, "velocity"),
        (write("radius", (1, 2), 1), IndexError, "in a list"),
        (write("radius", [1, 2], [2, -1]), ValueError, "radius row 1 .* negative"),
        (write("half_size", [0, 1], 3), ValueError, "only boxes"),
        (write("half_size", 0, (1, -1)), ValueError, "negative"),
        (write("mass", 1, 0), ValueError, "positive"),
        (write("static", 1, 2), ValueError, "True or False"),
        (write("layer", 1, 2**64), ValueError, "64 bits"),
        (write("hp", 1, 0.5), TypeError, "float default"),
        (write("mana", 1, 0), KeyError, "add_column"),
        (lambda w: w["hp"].add([1, 1], 2**62), ValueError, "64 bits"),
        (lambda w: w.radius.add([1, 1], -0.75), ValueError, "negative"),
        (lambda w: w.mask.add(1, 1), TypeError, "do not add up"),
        (lambda w: w.remove([1, 3]), KeyError, "removed"),
        (lambda w: setattr(w, "gravity", (0, np.nan)), ValueError, "gravity"),
        (lambda w: setattr(w, "gravity", 9.8), ValueError, "x, y"),
        (lambda w: w.add_column("hp"), ValueError, "already"),
        (lambda w: w.add_column("_id"), ValueError, "underscore"),
        (lambda w: w.add_column("name", "orc"), TypeError, "real numbers"),
        (lambda w: w.add_circles([(0, 0), (1, 1)], [1, 2, 3]), ValueError, "radius has shape"),
        (lambda w: w.add_circles((0, 0), -1), ValueError, "negative"),
        (lambda w: w.add_circles((0, 1e101), 1), ValueError, "smaller units"),
        (lambda w: w.add_circles((0, 0), 1, colour=3), TypeError, "'colour' is not a body option"),
        (lambda w: w.add_circles((0, 0), 1, half_size=3), TypeError, "half_size"),
        (lambda w: w.add_capsules([(0, 0)] * 2, [(1, 1)] * 3, 1), ValueError, "end has shape"),
        (lambda w: w.add_polygons([(0, 0)] * 3, [TRIANGLE] * 2), ValueError, "3 .* 2 outlines"),
        (lambda w: w.add_polygons((0, 0), [(0, 0), (4, 0), (1, 1), (0, 4)]), ValueError, "decompose"),
        (lambda w: w.add_polygons((0, 0), [(0, 0), (1, 1), (1, 0), (0, 1)]), ValueError, "crosses"),
        (lambda w: w.add_polygons((0, 0), [TRIANGLE, []]), ValueError, "outline 1 has 0"),
        (lambda w: w.add_polygons((0, 0), np.zeros((4097, 2))), ValueError, "4,096"),
        (lambda w: w.add_polygons((0, 0), [TRIANGLE, [(0, np.inf)]]), ValueError, r"vertices\[1\] row 0"),
        (lambda w: w.add_tiles([1, 0], 16), ValueError, "rows, columns"),
        (lambda w: w.add_tiles([[1]], 0), ValueError, "positive"),
        (lambda w: w.add_tiles([[1]], 1, layer=[1, 2]), ValueError, "layer has shape"),
        (lambda w: w.collide(max_pairs=2), mini2d.TooManyPairs, "max_pairs"),
        (lambda w: w.within((0, 0), 50, max_pairs=2), mini2d.TooManyPairs, "max_pairs"),
        (lambda w: w.nearest((0, 0), 10**12), mini2d.TooManyPairs, "max_pairs"),
        (lambda w: w.within((0, 0), -1), ValueError, "negative"),
        (lambda w: w.query([0, 0, 1, 1], ignore=99), KeyError, "ignore row 0 is 99"),
        (lambda w: w.query([[0, 0]] * 2, mask=[1, 2, 3]), ValueError, "mask has shape"),
        (lambda w: w.raycast((0, 0), (np.nan, 1)), ValueError, "directions"),
        (lambda w: w.sweep(3, (1, 1)), KeyError, "removed"),
    ],
)
def test_a_bad_call_raises_and_changes_nothing(world, call, error, words):
    before = pickle.loads(pickle.dumps(world))
    with pytest.raises(error, match=words):
        call(world)
    assert same_worlds(world, before)


def test_columns_read_copies_and_write_through(world):
    world.position[1][0] = 77
    world.position[[1, 2]] += (1, 0)
    world.velocity[[1, 2], 1] = (3, 4)
    world.radius = [0, 2, 3]
    world.mask[:] = [ALL, 1, ~4]
    assert world.position[1].tolist() == [1, 0.5]
    assert np.asarray(world.velocity).tolist() == [[0, 0], [0, 3], [0, 4]]
    assert world.radius[[[1, 2], [2, 0]]].tolist() == [[2, 3], [3, 0]]
    assert world.mask[:].tolist() == [ALL, 1, ALL - 4]
    assert world.position[[]].shape == (0, 2)
    assert repr(world) == "World(3 bodies, 1 static)"


def test_a_whole_column_acts_as_an_array(world):
    world.position += (1, 2)
    world["hp"] -= 1
    world.velocity = world.position
    assert world.ids[world.radius == 1].tolist() == [1, 2]
    assert (world.position + world.velocity).tolist() == [[2, 2], [2, 5], [4, 5]]
    assert np.sum(world["hp"]) == 297
    with pytest.raises(TypeError, match="add method"):
        np.add.at(world["hp"], [1], 5)


def test_an_integer_column_takes_whole_floats_only(world):
    world["hp"][:] = np.array([-2.0, 0.0, 2.0**53])
    for bad in (0.5, np.nan, 2.0**60):
        with pytest.raises(TypeError, match="hp row 1"):
            world["hp"][:] = np.array([1, bad, 1])
    assert world["hp"][:].tolist() == [-2, 0, 2**53]


def test_one_id_reads_a_scalar(world):
    values = world.radius[1], world.position[1, 0], world.radius.get(-1)
    assert [type(value) for value in values] == [np.float64] * 3


def test_outlines_of_different_lengths_may_come_from_pandas():
    pandas = pytest.importorskip("pandas")
    outlines, world = [TRIANGLE, [(0, 0), (1, 0), (1, 1), (0, 1)]], World()
    world.add_polygons((0, 0), pandas.Series(outlines, index=[5, 6]))
    world.add_polygons((0, 0), [pandas.DataFrame(outline, columns=["x", "y"]) for outline in outlines])
    assert world.query((0.9, 0.9))[0].tolist() == [1, 3]


def test_user_columns(world):
    world.add_column("aim", (1.0, 0.0))
    orc = world.add_circles((5, 5), 1, hp=7, aim=(0, 1)).item()
    world["hp"].add([1, orc, 1], [-1, -2, -3])
    world["aim"].add([orc, orc], (0.5, 0))
    assert world["hp"][:].tolist() == [100, 96, 100, 5]
    assert world["hp"].get([[1, -1], [3, orc]], 0).tolist() == [[96, 0], [0, 5]]
    assert world["aim"].get([-1, orc]).tolist() == [[1, 0], [1, 1]]
    np.testing.assert_array_equal(world["hp"].get([1, -1], np.nan), [96, np.nan])
    assert world.layer.get([1, -1], 0).dtype == np.uint64


def test_results_and_input_are_never_shared_with_the_world():
    world, places = World(), np.array([(0.0, 0), (1, 0)])
    ids = world.add_circles(places, 1)
    first = world.collide()
    for array in (places, ids, world.ids, first.a, first.b, first.began, world.position[:]):
        array += 100
    second = world.collide()
    assert (second.a.tolist(), second.b.tolist(), len(second.began), len(second.ended)) == ([0], [1], 0, 0)
    assert first.a.tolist() == [100]


def test_an_empty_world_gives_empty_answers():
    world = World()
    for ids in (
        world.add_circles([], 1),
        world.add_polygons([], TRIANGLE),
        world.add_tiles(np.zeros((3, 3)), 1),
    ):
        assert (ids.shape, ids.dtype) == ((0,), np.int64)
    assert world.add_polygons((0, 0), []).shape == world.add_capsules([], [], 1).shape == (0,)
    world.remove([])
    world.position[:] = world.position[:]
    contacts = world.collide().between(1, 2)
    assert contacts.normals.shape == contacts.began.shape == world.candidates().shape == (0, 2)
    assert world.query([0, 0, 1, 1]).counts.tolist() == world.within((0, 0), 1).counts.tolist() == [0]
    assert world.nearest((0, 0), 2).indices.tolist() == [[-1, -1]]
    assert world.raycast((0, 0), (1, 0)).indices.tolist() == [-1]
    assert world.sweep([], (1, 0)).normals.shape == world.raycast([], (1, 0)).points.shape == (0, 2)
    assert len(world.within([], 1)) == len(world.nearest([], 3)) == len(world.query([])) == 0


def test_removal_during_events():
    world = World()
    world.add_circles([(0, 0), (1.5, 0), (3, 0)], 1)
    assert world.collide().began.tolist() == [[0, 1], [1, 2]]
    world.remove(0)
    assert world.collide().ended.tolist() == [[0, 1]]
    world.remove(1)
    assert world.collide().ended.tolist() == [[1, 2]]
    assert repr(world.collide()) == "Contacts(0 touching, 0 began, 0 ended)"


def test_between_turns_normals_with_the_pair():
    world = World()
    world.add_circles([(0, 0), (1.5, 0), (3, 0)], 1, layer=[1, 2, 1])
    part = world.collide().between(2, 1)
    assert (part.a.tolist(), part.b.tolist(), part.normals.tolist()) == ([1, 1], [0, 2], [[-1, 0], [1, 0]])
    assert part.between(1, 2).normals.tolist() == [[1, 0], [-1, 0]]


def test_the_static_table_is_rebuilt_only_when_a_static_body_changes():
    world = World()
    world.add_boxes((0, -1), (10, 1), static=True)
    world.add_circles([(0, 0.5), (1, 0.5)], 1)
    world.add_circles([(x, -99) for x in range(0, 400, 4)], 1, static=True)
    world.nearest(np.zeros((5000, 2)))
    table = world._store.space.static.table
    assert table.entries.size
    world.position[[0, 1, 2]] += [(0, 0), (1, 0), (2, 0)]
    world.friction[0] = 1
    world.remove(world.add_circles(np.zeros((500, 2)), 1))
    assert len(world.collide()) == 2 + 1
    assert world._store.space.static.has_table and world._store.space.static.table is table
    world.angle[0], world.position[0] = np.pi / 2, (-5, 0)
    assert world.collide().ended.tolist() == [[0, 1], [0, 2]]


@given(rngs, st.sampled_from([16, 0.1, (0.3, 7)]))
def test_tiles_cover_the_solid_cells_once_and_without_cracks(rng, size):
    solid, origin = rng.random(rng.integers(1, 9, 2)) < rng.random(), rng.normal(0, 50, 2)
    world = World()
    ids = world.add_tiles(solid, size, origin)
    cells = np.stack(np.indices(solid.shape)[::-1], axis=-1).reshape(-1, 2)
    assert world.query(origin + (cells + 0.5) * size).counts.tolist() == solid.ravel().tolist()
    for corner in itertools.product((0, 1), repeat=2):
        assert world.query(origin + (cells[solid.ravel()] + corner) * size).counts.all()
    assert world.static[ids].all()


def test_a_room_is_four_boxes():
    assert len(World().add_tiles(np.pad(np.zeros((50, 80)), 2, constant_values=9), 16)) == 4


def assert_cut_into_convex_pieces(outline):
    pieces, whole = decompose(outline), shapely.make_valid(shapely.Polygon(outline))
    shapes = [shapely.Polygon(piece) for piece in pieces]
    assert sum(shape.area for shape in shapes) == pytest.approx(whole.area)
    assert sum(shape.convex_hull.intersection(whole).area for shape in shapes) == pytest.approx(whole.area)
    assert shapely.union_all(shapes).area == pytest.approx(whole.area)
    assert len(World().add_polygons((0, 0), pieces)) == len(pieces)
    return pieces


@given(rngs, st.booleans())
def test_decompose_covers_an_outline_with_convex_pieces(rng, blocky):
    if blocky:
        cells = np.argwhere(rng.random((6, 6)) < 0.7)
        blob = max(
            shapely.get_parts(shapely.union_all(shapely.box(*cells.T, *cells.T + 1))), key=shapely.area
        )
    else:
        blob = shapely.concave_hull(shapely.MultiPoint(rng.normal(size=(40, 2))), rng.random() / 2)
    assert_cut_into_convex_pieces(np.array(blob.exterior.coords)[:: rng.choice([-1, 1])])


def test_decompose_on_odd_outlines():
    assert len(assert_cut_into_convex_pieces([(0, 0), (1, 0), (2, 0), (3, 1), (2, 2), (2, 2), (0, 2)])) == 1
    keyhole = [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)]
    assert_cut_into_convex_pieces(keyhole)
    assert_cut_into_convex_pieces([(0, 0), (1, 1), (2, 0), (2, 2), (1, 1), (0, 2)])
    assert decompose([(0, 0), (2, 2), (1, 1)])[0].tolist() == [[0, 0], [2, 2]]
    twice = [(2, 0), (0, 0), (2, 3), (1, 0), (0, 0), (2, 3)]
    for crossed in (
        twice,
        [(0, 0), (2, 2), (2, 0), (0, 2)],
        [(0, 0), (1, 1), (3, 3), (3, -1), (1, 1), (0, 2)],
    ):
        with pytest.raises(ValueError, match="cross"):
            decompose(crossed)


def test_contacts_are_the_same_on_any_number_of_threads():
    points, results = mini2d.scenes.points(60_000), []
    for threads in (1, 3):
        mini2d.set_num_threads(threads)
        world = World()
        world.add_circles(points, 0.5)
        results.append(world.collide())
    one, many = results
    np.testing.assert_array_equal(many.began, sorted(KDTree(points).query_pairs(1.0)))
    np.testing.assert_allclose(many.points, (points[many.a] + points[many.b]) / 2)
    np.testing.assert_array_equal(one.normals, many.normals)


def test_threads_may_change_one_world_at_once():
    world = World()

    def churn(seed):
        rng, events = np.random.default_rng(seed), 0
        for _ in range(60):
            ids = world.add_polygons(rng.uniform(0, 9, (80, 2)), TRIANGLE, static=seed % 2)
            world.position[ids] += 1
            contacts = world.collide()
            assert world.nearest(world.position[ids]).distances.max() == 0
            world.remove(ids)
            events += len(contacts.began) - len(contacts.ended)
        return events

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(churn, range(4))) == len(world.collide().ended)
    assert len(world) == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.add_polygons(np.zeros((40, 2)), TRIANGLE, static=np.arange(40) % 2),
        lambda world: world.remove(np.arange(4, 204)),
        lambda world: world.add_column("mana"),
        write("position", slice(None), (3, 3)),
        write("angle", 0, 1.5),
        write("static", 1, True),
        lambda world: world.collide(),
    ],
)
def test_an_interrupt_at_any_line_leaves_the_world_before_or_after(world, change):
    world.add_circles(np.arange(400).reshape(200, 2) * 3, 1)
    saved = pickle.dumps(world)
    change(world)
    for fuse in itertools.count():
        victim, lines = pickle.loads(saved), itertools.count()
        victim.within((0, 0), 1)

        def trace(frame, event, _, fuse=fuse, lines=lines):
            if (
                event == "line"
                and re.search("_world|_collision|_dynamics", frame.f_code.co_filename)
                and next(lines) == fuse
            ):
                raise KeyboardInterrupt
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            change(victim)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(previous)
        assert same_worlds(victim, pickle.loads(saved)) or same_worlds(victim, world)
        fresh = pickle.loads(pickle.dumps(victim))
        assert victim.add_circles((0, 0), 1).tolist() == fresh.add_circles((0, 0), 1).tolist()
        assert victim.candidates().tolist() == fresh.candidates().tolist()
    assert fuse > 5


def test_memory_follows_the_living_bodies():
    world, sizes = World(), []
    ids = world.add_capsules(np.zeros((5000, 2)), (1, 1), 1, mask=0)
    world.collide()
    tracemalloc.start()
    for _ in range(200):
        world.remove(ids[:2500])
        ids = np.concatenate([ids[2500:], world.add_capsules(np.zeros((2500, 2)), (1, 1), 1, mask=0)])
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[100:]) < 1.02 * max(sizes[:20])


def test_bodies_are_picked_by_layer_and_bounded():
    world = World()
    world.add_circles([(0, 0), (5, 0), (9, 0)], 1, layer=[1, 6, 4])
    wedge = world.add_polygons((10, 10), [(0, 0), (4, 0), (0, 2)], angle=np.pi / 2, layer=1 << 63)
    world.remove(2)
    assert world.on_layer(4 | 1 << 63).tolist() == [1, 3]
    assert world.bounds([1, *wedge]).tolist() == [[4, -1, 6, 1], [8, 10, 10, 14]]
    assert (world.bounds(0).shape, world.bounds([]).shape) == ((4,), (0, 4))
    with pytest.raises(KeyError, match="removed"):
        world.bounds(2)
    with pytest.raises(ValueError, match="layers"):
        world.on_layer([1, 2])


@pytest.mark.parametrize("pair", [(1, 4.5), [1, 4.5], np.array([1, 4.5])])
def test_two_numbers_are_one_size_beside_any_number_of_boxes(pair):
    for count in (1, 2, 3):
        world = World()
        assert world.half_size[world.add_boxes(np.zeros((count, 2)), pair)].tolist() == [[1, 4.5]] * count
    squares = world.add_boxes(np.zeros((2, 2)), np.array(pair)[:, None])
    assert world.half_size[squares].tolist() == [[1, 1], [4.5, 4.5]]


@pytest.mark.parametrize("removed", [[], [1, 700]])
def test_a_bad_write_of_all_positions_changes_nothing_and_a_good_one_moves_static_bodies_too(removed):
    world = World()
    world.add_circles(np.zeros((2000, 2)), 1, static=np.arange(2000) % 3 == 0)
    world.remove(removed)
    world.query((0, 0))
    places = np.column_stack([5.0 * world.ids, np.ones(len(world))])
    with pytest.raises(ValueError, match=f"position row {len(world) - 1}"):
        world.position[:] = np.vstack([places[:-1], (0, np.nan)])
    assert not world.position[:].any()
    world.position[:] = places
    assert np.array_equal(world.query(places).indices, world.ids)
