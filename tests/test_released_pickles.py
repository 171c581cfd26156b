"""What each release pickled opens and works. `fixtures/make_pickles.py` shows what each file holds."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import mini2d

pytest.importorskip("numpy._core.multiarray", reason="numpy 1.26.0 cannot open the arrays of numpy 2")

FIXTURES = Path(__file__).parent / "fixtures"
FILE_COUNTS = {"pickles-v1": 46, "pickles-v2": 56}
INDEXES = ["BruteForce", "BVH", "Grid", "KDTree", "QuadTree", "SweepAndPrune"]
WALL, HERO, COIN = 1, 2, 4
DT = 1 / 64

read_or_not = pytest.mark.parametrize("state", ["read", "unread"])
each_source = pytest.mark.parametrize("source", ["index", "world"])
since_v2 = pytest.mark.parametrize("folder", ["pickles-v2"])


@pytest.fixture(params=FILE_COUNTS)
def folder(request):
    return request.param


@pytest.fixture(params=["as stored", "pickled again"])
def load(request, folder):
    def load(name):
        thing = pickle.loads((FIXTURES / folder / f"{name}.pickle").read_bytes())
        return thing if request.param == "as stored" else pickle.loads(pickle.dumps(thing))

    return load


def assert_close(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def rows(hits):
    return [row.tolist() for row in hits]


def test_every_file_opens_as_its_public_class(load, folder):
    names = sorted(path.stem for path in (FIXTURES / folder).glob("*.pickle"))
    assert len(names) == FILE_COUNTS[folder]
    for name in names:
        kind = name.split("-")[0]
        thing = load(name)[0] if name == "Level-with-world" else load(name)
        assert type(thing) is getattr(mini2d.io if kind.startswith("Level") else mini2d, kind), name
        assert repr(thing)
        if hasattr(thing, "_repr_html_"):
            assert thing._repr_html_()


@pytest.mark.parametrize("kind", INDEXES)
def test_index(load, kind):
    index = load(kind)
    assert index.ids.tolist() == [0, 1, 2, 3, 4] and index.boxes[4].tolist() == [20, 20, 21, 21]
    assert index.pairs(sort=True).tolist() == [[0, 1], [2, 3]]
    assert index.nearest([6, 1.5]).indices.tolist() == [[1]]
    assert index.raycast([6, 0.5], [1, 0]).distances.tolist() == [4]


@pytest.mark.parametrize("kind", INDEXES)
def test_edited_index_keeps_its_ids_and_reuses_none(load, kind):
    index = load(f"{kind}-edited")
    assert index.ids.tolist() == [1, 2, 3, 4, 5]
    assert index.pairs(sort=True).tolist() == [[1, 5], [2, 3], [2, 4], [3, 4]]
    assert index.insert([[0, 0, 1, 1]]).tolist() == [7]
    assert rows(index.query([1, 1], sort=True)) == [[1, 7]]


def test_indexes_keep_their_options(load):
    assert load("Grid").cell_size == load("Grid-edited").cell_size == 8
    tree = load("QuadTree")
    assert tree.stats() == mini2d.QuadTree(tree.boxes, (0, 0, 32, 32), max_depth=1, max_items=1).stats()
    assert tree.stats() != mini2d.QuadTree(tree.boxes).stats()


def test_bsp(load):
    room = load("BSP")
    assert room.segments.tolist() == [[4, -1, 4, 1], [8, -5, 8, 5]]
    assert room.raycast([0, 0], [[1, 0], [2, 1]]).indices.tolist() == [0, 1]
    assert room.line_of_sight([0, 0], [[3, 0], [6, 0]]).tolist() == [True, False]


def test_broadphase_keeps_its_layers_and_arenas(load):
    broad = load("Broadphase")
    assert len(broad) == 5
    for options, met in ({"arena": 0}, [0, 1, 2]), ({"mask": 2, "arena": 0}, [1]), ({"arena": 1}, [3]):
        assert broad.collect([[1, 1, 11, 2]], sort=True, **options).static[:, 1].tolist() == met


def test_candidates(load):
    dynamic, static = found = load("Candidates")
    assert found.dynamic is dynamic and dynamic.tolist() == [[0, 1]]
    assert found.static is static and static.tolist() == [[0, 0], [0, 1], [0, 2]]


@read_or_not
def test_neighbors_on_a_torus(load, state):
    hits = load(f"Hits-neighbors-{state}")
    assert rows(hits) == [[1, 2], [0], [0], []]
    assert hits.distances.tolist() == [5, 2, 5, 2]
    assert hits.vectors.tolist() == [[3, 4], [-2, 0], [-3, -4], [2, 0]]
    assert hits.sum([1, 10, 100, 1000]).tolist() == [110, 1, 1, 0]
    with pytest.raises(ValueError, match="each of the 4 points"):
        hits.sum(np.ones(5))


@read_or_not
def test_neighbors_of_queries(load, state):
    hits = load(f"Hits-queries-{state}")
    assert hits.pairs().tolist() == [[0, 0], [0, 1]] and hits.counts.tolist() == [2, 0]
    assert hits.vectors.tolist() == [[0, -4], [3, 0]] and hits.distances.tolist() == [4, 3]


@read_or_not
def test_nearest_on_a_torus(load, state):
    near = load(f"Nearest-neighbors-{state}")
    assert near.indices.tolist() == [[2, 1], [0, -1], [0, -1], [-1, -1]]
    assert near.distances[:2].tolist() == [[2, 5], [5, np.inf]]
    assert near.vectors[:2].tolist() == [[[-2, 0], [3, 4]], [[-3, -4], [0, 0]]]


@read_or_not
def test_nearest_to_queries(load, state):
    near = load(f"Nearest-queries-{state}")
    assert near.indices.tolist() == [[1, 0]] and near.vectors.tolist() == [[[3, 0], [0, -4]]]


@each_source
def test_box_hits(load, source):
    hits = load(f"Hits-{source}-query")
    assert rows(hits) == [[0, 1, 2], []] and hits.distances is None and hits.vectors is None
    assert hits.argmax([1, 9, 3, 0, 0, 0]).tolist() == [1, -1]
    assert hits.to_scipy().shape == (2, 5)


@each_source
def test_hits_within(load, source):
    hits = load(f"Hits-{source}-within")
    assert rows(hits) == [[0, 1, 2]]
    assert_close(hits.distances, [4, 3, 4])
    assert_close(hits.vectors, [[-4, 0], [-3, 0], [4, 0]])


@each_source
def test_nearest_bodies(load, source):
    near = load(f"Nearest-{source}")
    assert near.indices.tolist() == [[1, -1, -1]] and near.found.tolist() == [[True, False, False]]
    assert_close(near.distances, [[3, np.inf, np.inf]])
    assert_close(near.vectors, [[[-3, 0], [0, 0], [0, 0]]])


@each_source
def test_ray_hits(load, source):
    hits = load(f"RayHits-{source}")
    assert len(hits) == 2 and hits.indices.tolist() == [2, -1] and hits.found.tolist() == [True, False]
    assert_close(hits.distances, [4, np.inf])
    assert_close(hits.points, [[10, 0.5], [np.nan, np.nan]])
    assert_close(hits.normals, [[-1, 0], [0, 0]])


def test_sweep(load):
    hit = load("Sweep")
    assert hit.indices.tolist() == [2, -1] and hit.found.tolist() == [True, False]
    assert_close(hit.fractions, [0.5, np.inf])
    assert_close(hit.points[0], [10, 1.5])
    assert_close(hit.normals, [[-1, 0], [0, 0]])


def test_contacts(load):
    found = load("Contacts")
    assert (found.a.tolist(), found.b.tolist(), found.is_trigger.tolist()) == ([1], [2], [True])
    assert (found.began.tolist(), found.ended.tolist()) == ([[1, 2]], [[0, 2]])
    assert_close(found.normals, [[-1, 0]])
    assert_close(found.depths, [0.5])
    assert_close(found.points, [[10.75, 0]])
    assert len(found.between(WALL, COIN)) == 0
    for turned in found.between(HERO, COIN), load("Contacts-between"):
        assert (turned.a.tolist(), turned.began.tolist(), turned.ended.tolist()) == ([2], [[2, 1]], [[2, 0]])
        assert_close(turned.normals, [[1, 0]])
    assert load("Contacts-between").between(COIN, HERO).ended.tolist() == [[0, 2]]


def test_advance(load):
    result = load("Advance")
    first, second = result.steps
    assert result.alpha == 0.5
    assert first.between(HERO, COIN).began.tolist() == [[5, 8]] and len(second.began) == 0


def test_slide(load):
    slide = load("Slide")
    assert len(slide) == 1 and slide.indices.tolist() == [4] and slide.found.tolist() == [True]
    assert [slide.on_floor[0], slide.on_wall[0], slide.on_ceiling[0]] == [True, False, False]
    assert_close(slide.moved, [[DT, 0]])
    assert_close(slide.normals, [[0, 1]])


def test_world_keeps_its_bodies_columns_and_attributes(load):
    world = load("World")
    assert world.title == "first level" and world.gravity.tolist() == [0, -8]
    assert world.ids.tolist() == [0, 2, 3, 4, 5, 6, 7, 8]
    assert world["hp"][[0, 2]].tolist() == [100, 40] and world["tint"][3].tolist() == [1, 0, 0.5]
    assert world.ids[world["awake"][:]].tolist() == world.on_layer(HERO).tolist() == [5]
    assert world.ids[world.static[:]].tolist() == [0, 6, 8]
    assert world.ids[world.trigger[:]].tolist() == [8] and world.ids[world.bullet[:]].tolist() == [7]
    assert world.arena[[6, 7]].tolist() == [mini2d.ANY_ARENA, 2] and world.mask[8] == HERO
    assert (world.mass[2], world.friction[2], world.restitution[3], world.angle[8]) == (3, 0.5, 0.5, 0.25)
    assert world.one_way[4].tolist() == [0, 1]
    assert_close(world.bounds([0, 6]), [[-50, -2, 50, 0], [30, 0, 34, 4]])
    assert_close(world.raycast((32, 9), (0, -1)).distances, [7])
    (new,) = world.add_circles((0, 40), 1)
    assert new == 9 and world["hp"][new] == 100 and world["tint"][new].tolist() == [1, 1, 1]


def test_world_goes_on_moving(load):
    world = load("World")
    assert_close(world.position[[3, 7]], [[-19, 19], [-32, 3]])
    assert_close(world.move_and_slide(5, (0, -0.125)).moved, [[DT, 0]])  # the ride that was still due
    (contacts,) = world.advance(0.5 * DT, DT).steps  # with the half step that was left over
    assert contacts.between(HERO, COIN).b.tolist() == [8]
    assert len(contacts.began) == len(contacts.ended) == 0
    for _ in range(31):
        world.step(DT)
    assert_close(world.position[[3, 4, 7]], [[-18, 16], [11, 5], [-24, 3]])
    assert_close(world.position[2], [-10, 0.5], 0.01)


@since_v2
def test_broadphase_keeps_its_shared_bodies(load):
    broad = load("Broadphase-shared")
    for arena, met in (0, [0, 1]), (1, [0, 2, 3]), (-1, [0]):
        assert broad.collect([[1, 1, 11, 2]], sort=True, arena=arena).static[:, 1].tolist() == met


def assert_rooms_go_on(world):
    assert world.arena[:].tolist() == [mini2d.ANY_ARENA] * 3 + [0] * 4 + [1] * 4
    assert world["hp"][[4, 5]].tolist() == [40, 50] and world["inertia"][6] == 2.5
    assert_close(world.move_and_slide([7, 11], (0, -0.125)).moved, [[DT, 0]] * 2)  # the rides that were due
    for _ in range(30):
        contacts = world.step(DT)
        assert len(contacts.between(1, 1).began) == len(contacts.between(1, 1).ended) == 0
    assert_close(world.position[[3, 4, 5, 6, 8, 9, 10], 1], [0.5, 0.5, 1.5, 0, 0.5, 1.5, 0], 0.02)


@since_v2
def test_shared_bodies_still_carry_every_arena(load):
    assert_rooms_go_on(load("World-rooms"))
    assert load("Column-arena")[[0, 4]].tolist() == [mini2d.ANY_ARENA, 0]


def test_saved_world_of_version_2():
    assert_rooms_go_on(mini2d.World.load(FIXTURES / "world-v2.npz"))


@since_v2
@pytest.mark.parametrize("name", ["Snapshot", "Snapshot-one-arena"])
def test_snapshot(load, name):
    world, saved = load("World-rooms"), load(name)
    world.position[saved.ids] += 0, 100
    world.arena[saved.ids] = 9
    world.restore(saved)
    assert_rooms_go_on(world)


@since_v2
def test_results_of_shape_queries(load):
    assert rows(load("Hits-world-raycast_all")) == [[9, 8, 0]]
    assert sorted(load("Hits-world-overlap").indices) == [8, 9]
    assert load("Sweep-shape_cast").indices.tolist() == [9]
    contacts = load("Contacts-stepped")
    assert {(0, 4), (4, 5), (8, 9)} <= set(zip(contacts.a.tolist(), contacts.b.tolist(), strict=True))


def test_empty_world(load):
    world = load("World-empty")
    assert len(world) == len(world.step(DT)) == 0
    world.add_circles([(0, 0), (1, 0)], 1)
    assert world.collide().began.tolist() == [[0, 1]]


def test_columns(load):
    hp = load("Column")
    hp.add([2, 2], -5)
    assert len(hp) == 8 and hp.get([0, 1, 2], -1).tolist() == [100, -1, 30]
    velocity = load("Column-built-in")
    velocity[3, 0] = 7
    assert_close(velocity[3], [7, -4])


def test_level(load):
    level = load("Level")
    assert (level.path, level.orientation, level.type) == (Path("cave.tmx"), "orthogonal", "cave")
    assert (level.size, level.tile_size, level.properties) == ((4, 2), (16, 16), {"music": "drip"})
    assert [layer.path for layer in level.layers] == ["stage/ground", "things"]
    assert [item.name for item in level.objects] == ["spawn", "door", "pond", "stairs", "rope"]
    assert level.find("spawn")[0].position == (108, 4)
    assert [item.name for item in level.find(layers="things", properties={"locked": True})] == ["door"]
    assert len(level.add_to(mini2d.World(), "stage")) == 2


def test_level_adds_its_shapes_and_knows_those_that_it_added(load):
    level, stored = load("Level-with-world")
    fresh = mini2d.World()
    load("Level").add_to(fresh)
    for world in stored, fresh:
        hits = world.raycast([(x, -10) for x in (8, 56, 124, 145, 172, 195)], (0, 1))
        assert_close(hits.distances, [26, 18, 10, 10, 10, 10])
        labels = [item.name or item.type for item in level.items(world, hits.indices)]
        assert labels == ["", "ramp", "door", "pond", "stairs", "rope"]
        assert_close(world.bounds(level.ids(world, type="exit")), [[120, 0, 128, 16]])
        assert world.query([(164, 12), (174, 14)]).counts.tolist() == [1, 0]


def test_level_records(load):
    layer = load("LevelLayer")
    assert (layer.name, layer.path, layer.kind, layer.visible) == ("ground", "stage/ground", "tiles", True)
    assert layer.cells.tolist() == [[3, 0], [0, 1], [1, 1], [2, 1], [3, 1]]
    assert layer.gids.tolist() == [2, 1, 1, 1, 1]
    item = load("LevelItem")
    assert (item.name, item.type, item.shape, item.object_id) == ("door", "exit", "rectangle", 2)
    assert (item.properties, item.position, item.tile_id) == ({"locked": True}, (120, 0), -1)
    assert item.points.tolist() == [[120, 0], [128, 0], [128, 16], [120, 16]]
    assert (item.layer.offset, item.layer.properties) == ((100, 0), {"depth": 3})


def test_too_many_pairs(load):
    with pytest.raises(mini2d.TooManyPairs, match="max_pairs=1 "):
        raise load("TooManyPairs")


def test_animation(load, tmp_path):
    film = load("Animation")
    film.save(tmp_path / "film.gif")
    assert len(film) == 2 and (tmp_path / "film.gif").read_bytes().startswith(b"GIF8")
