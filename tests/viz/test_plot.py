"""Pictures are checked by their pixels and their artists, against the engine's own answers."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mini2d
from mini2d import scenes
from mini2d._viz.scene import DYNAMIC, WALL, scene_of

matplotlib = pytest.importorskip("matplotlib")

from matplotlib.backends.backend_agg import FigureCanvasAgg  # noqa: E402
from matplotlib.collections import LineCollection, PolyCollection, QuadMesh  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.quiver import Quiver  # noqa: E402

from mini2d._viz.canvas import DEPTH  # noqa: E402
from mini2d._viz.drawing import CLEAR, CONTACT, JOINT, PAIR, RAY, rounded  # noqa: E402

KINDS = [mini2d.Grid, mini2d.QuadTree, mini2d.KDTree, mini2d.BVH, mini2d.SweepAndPrune, mini2d.BruteForce]


def plot(thing, **switches):
    return mini2d.plot(thing, FigureCanvasAgg(Figure(figsize=(5, 5))).figure.add_subplot(), **switches)


def colors_at(ax, points):
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3].astype(int)
    x, y = ax.transData.transform(points).astype(int).T
    return pixels[y, x]


def drawn(ax, kind):
    return [artist for artist in ax.collections if type(artist) is kind]


def segments(ax, color):
    lines = [artist for artist in drawn(ax, LineCollection) if len(artist.get_segments())]
    chosen = [artist for artist in lines if matplotlib.colors.to_hex(artist.get_color()[0]) == color]
    return [segment.ravel().tolist() for artist in chosen for segment in artist.get_segments()]


def title(ax):
    return ax.get_title().replace("\n", " ")


def every_shape(seed):
    rng, world = np.random.default_rng(seed), mini2d.World()
    places = np.array([(x, y) for x in range(0, 40, 10) for y in range(0, 30, 10)], float)
    for place, radius in zip(places.reshape(2, 6, 2), (0, 1), strict=True):
        turned = {"angle": rng.uniform(-4, 4), "radius": radius}
        world.remove(world.add_polygons(place[0], rng.uniform(-9, 9, (3, 2))))
        world.add_circles(place[0], 2 + radius)
        world.add_boxes(place[1:4], [(3, 1), (0, 3), (3, 0)], **turned)
        world.add_capsules(place[4] - 2, place[4] + rng.uniform(0, 2, 2), radius)
        world.add_polygons(place[5], [(-3, -2), (-2, 2), (0, 3), (3, 1), (2, -3)], **turned)
    return world


@given(st.integers(0, 2**32))
def test_outlines_lie_on_the_surfaces_of_the_shapes(seed):
    world = every_shape(seed)
    scene = scene_of(world)
    for rows, cores in scene.cores(np.flatnonzero(np.diff(scene.shapes.offsets) > 1)):
        outlines = rounded(cores, scene.radii[rows] + 0.1)
        near = world.nearest(outlines.reshape(-1, 2))
        assert np.allclose(near.distances, 0.1)
        assert (near.indices.reshape(len(rows), -1) == world.ids[rows, None]).all()


@pytest.mark.parametrize("y_down", [False, True])
def test_ink_is_where_the_bodies_are(y_down):
    world = every_shape(1)
    points = np.random.default_rng(0).uniform(-4, (34, 24), (3000, 2))
    ax = plot(world, view=(-5, -5, 35, 25), y_down=y_down)
    gaps, inked = world.nearest(points).distances[:, 0], colors_at(ax, points).min(axis=1) < 250
    assert inked[gaps == 0].mean() > 0.99 and not inked[gaps > 0.4].any()
    assert ax.yaxis_inverted() == y_down


def test_static_dynamic_and_trigger_bodies_look_different():
    world, places = mini2d.World(), [(0, 0), (3, 0), (6, 0)]
    world.add_boxes(places, 1, static=[True, False, True], trigger=[False, False, True])
    ax = plot(world)
    assert len(np.unique(colors_at(ax, places), axis=0)) == 3
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["static", "trigger", "dynamic"]
    assert plot(world, legend=False).get_legend() is None


def test_colors_follow_the_ids_and_points_are_visible():
    index = mini2d.BruteForce([[9, 9, 9, 9], [0, 0, 2, 2], [5, 1, 5, 1]])
    index.remove(0)
    first, second = colors_at(plot(index, color=["red", "blue"]), [(1, 1), (5, 1)])
    assert first.argmax() == 0 and second.tolist() == [0, 0, 255]


def test_switches_for_shapes_and_boxes():
    world = mini2d.World()
    world.add_circles((1, 2), 3)
    (bounds,) = plot(world, shapes=False, boxes=True).collections
    assert bounds.get_paths()[0].get_extents().extents.tolist() == [-2, -1, 4, 5]


def test_plotting_leaves_a_world_and_its_events_alone():
    world = mini2d.World()
    world.add_circles([(0, 0), (1.5, 0), (9, 0)], 1)
    world.collide()
    world.position[1] = (7.5, 0)
    before = pickle.dumps(world)
    ax = plot(world, boxes=True, cells=True, pairs=True, contacts=True, rays=((0, 5), (0, -1)))
    assert pickle.dumps(world) == before
    contacts = world.collide()
    assert (contacts.began.tolist(), contacts.ended.tolist()) == ([[1, 2]], [[0, 1]])
    (arrows,) = drawn(ax, Quiver)
    assert np.array_equal(arrows.XY, contacts.points) and arrows.U[0] > 0 == arrows.V[0]
    assert "1 pair, 1 contact, 1 of 1 ray hit" in title(ax)


def test_given_contacts_may_name_removed_bodies():
    world = mini2d.World()
    ids = world.add_circles([(0, 0), (1.5, 0)], 1)
    contacts = world.collide()
    world.remove(ids)
    assert title(plot(world, contacts=contacts)) == "World: 0 bodies, 1 contact"


@pytest.mark.parametrize("kind", KINDS)
def test_pairs_join_the_right_bodies_after_edits(kind):
    index = kind([[50, 50, 51, 51], [0, 0, 2, 2], [7, 7, 8, 8]])
    index.remove(0)
    index.insert([1, 1, 3, 3])
    assert segments(plot(index, pairs=True), PAIR) == [[1, 1, 2, 2]]


def test_heat_map_holds_the_cell_counts():
    grid = mini2d.Grid(scenes.uniform(100), cell_size=100)
    (mesh,) = drawn(plot(grid), QuadMesh)
    assert np.array_equal(mesh.get_array().filled(0).ravel(), np.diff(grid.offsets))
    assert tuple(mesh.get_coordinates()[0, 0]) == grid.origin
    assert not drawn(plot(grid, cells=False), QuadMesh)


def test_a_hot_spot_shows_among_cells_too_small_to_see():
    points = np.vstack([scenes.points(20_000), np.full((900, 2), 50.0)])
    ax = plot(mini2d.Grid(points, cell_size=0.5))
    red, green, _ = colors_at(ax, [(20, 20), (49.6, 49.6), (49.6, 50.8), (50.8, 49.6), (50.8, 50.8)]).T
    assert green[0] > 150 and (red > 2 * green).any()
    assert drawn(ax, QuadMesh)[0].get_array().max() >= 900


@pytest.mark.parametrize("axes", [[0, 1, 2, 3], [1, 0, 3, 2]])
def test_sweep_bands_show_the_bodies_open_at_once(axes):
    boxes = scenes.strip(300)
    most = ((boxes[:, 0] <= boxes[:, :1]) & (boxes[:, :1] <= boxes[:, 2])).sum(axis=1).max()
    ax = plot(mini2d.SweepAndPrune(boxes[:, axes]))
    assert drawn(ax, QuadMesh)[0].get_array().max() == most
    assert f"{most} open at once along {'xy'[axes[0]]}" in title(ax)


def test_nodes_go_down_to_the_depth_asked_for():
    tree = mini2d.QuadTree([[1, 1], [3, 3], [7, 7]], bounds=[0, 0, 8, 8], max_items=1)
    artists = drawn(plot(tree, shapes=False, depth=1), PolyCollection)
    boxes = sorted(path.get_extents().extents.tolist() for artist in artists for path in artist.get_paths())
    assert boxes == [[0, 0, 4, 4], [0, 0, 8, 8], [4, 4, 8, 8]]
    assert not plot(tree, shapes=False, nodes=False).collections


def test_bsp_walls_lines_and_rays():
    rays = (0, 0), [(1, 0), (0, 2)], [9, 3]
    ax = plot(mini2d.BSP([[4, -1, 4, 1]]), view=(-5, -5, 5, 5), rays=rays)
    assert segments(ax, WALL.color) == [[4, -1, 4, 1]]
    assert segments(ax, DEPTH[0]) in ([[4, -5, 4, 5]], [[4, 5, 4, -5]])
    assert segments(ax, RAY) == [[0, 0, 0, 3], [0, 0, 4, 0]]


def test_one_arena_with_hits_cast_by_the_caller():
    world = mini2d.World()
    world.add_circles([(0, 0), (3, 0), (3, 1), (6, 0)], 1, arena=[1, 0, 0, mini2d.ANY_ARENA])
    rays = (0, 0), (1, 0)
    ax = plot(world, arena=1, pairs=True, rays=rays, hits=world.raycast(*rays, arena=1, ignore=0))
    assert title(ax) == "Arena 1: 2 bodies, 0 pairs, 1 of 1 ray hit"
    assert segments(ax, RAY) == [[0, 0, 5, 0]]
    assert colors_at(ax, [(3, 0.7)]).min() == 255


def test_too_many_pairs_are_named_and_not_drawn():
    world = mini2d.World()
    world.add_circles(np.zeros((100, 2)), 1)
    ax = plot(world, pairs=True, contacts=True, max_pairs=1000)
    assert title(ax) == "World: 100 bodies, over 1,000 pairs (not drawn)"


def test_artists_do_not_grow_with_the_bodies():
    ax = plot(mini2d.BVH(scenes.mixed(20_000)), cells=True, pairs=True, boxes=True)
    assert len(ax.get_children()) < 40


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS[:2] + KINDS[3:5])
@pytest.mark.parametrize(
    "boxes",
    [[], [[3, 7]] * 5, [[1e100, 1e100]], [[-1e100, 0, 1e100, 0]], [[0, 0, 1e-300, 1e-300]]],
    ids=["empty", "coincident", "far", "flat", "tiny"],
)
def test_degenerate_scenes_are_inside_the_view(kind, boxes):
    index = kind(boxes)
    ax = plot(index, pairs=True, boxes=True, cells=True, rays=([], []))
    ax.figure.canvas.draw()
    assert all(ax.viewLim.contains(*corner) for corner in index.boxes.reshape(-1, 2))


@pytest.mark.parametrize(
    ("switches", "error", "words"),
    [
        ({"nodes": True}, TypeError, "nodes is for"),
        ({"lines": True}, TypeError, "lines is for"),
        ({"contacts": True}, TypeError, "contacts is for"),
        ({"arena": 1}, TypeError, "arena is for"),
        ({"layers": "ground"}, TypeError, "layers is for"),
        ({"rays": (0,)}, TypeError, "rays must be"),
        ({"rays": ((0, 0), (np.nan, 1))}, ValueError, "directions row 0"),
        ({"view": (0, 0, 0, 1)}, ValueError, "view must be"),
        ({"color": ["red"] * 3}, ValueError, "color has 3"),
        ({"color": "no such"}, ValueError, "color must be"),
        ({"depth": -1}, ValueError, "depth is -1"),
    ],
)
def test_bad_switches_draw_nothing(switches, error, words):
    ax = Figure().add_subplot()
    with pytest.raises(error, match=words):
        mini2d.plot([[0, 0], [1, 1]], ax, **switches)
    assert not ax.collections


def test_bad_subjects():
    with pytest.raises(TypeError, match="thing is a str"):
        plot("map.tmx")
    with pytest.raises(ValueError, match="thing row 1"):
        plot([[0, 0], [np.inf, 0]])


def test_a_new_figure_has_the_proportions_of_the_scene():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = mini2d.plot([0, 0, 50, 10]).figure
    assert figure is pyplot.gcf() and figure.get_figwidth() > 2 * figure.get_figheight()
    pyplot.close(figure)


def test_without_matplotlib():
    script = """
import sys
sys.modules["matplotlib"] = None
import mini2d
for draw in (mini2d.plot, mini2d.animate):
    try:
        draw(mini2d.World())
    except ImportError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.count("needs matplotlib: run `pip install matplotlib`") == 2


def test_a_compound_is_one_body_with_all_its_pieces():
    world = mini2d.World()
    world.add_compounds([(0, 0), (5, 0)], mini2d.decompose([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]))
    scene = scene_of(world)
    assert scene.boxes.tolist() == [[0, 0, 2, 2], [5, 0, 7, 2]]
    assert sum(len(cores) for _, cores in scene.cores(np.array([1]))) == 2
    assert sum(len(drawn.get_paths()) for drawn in mini2d.plot(world).collections) >= 4


@pytest.fixture
def yard():
    world = mini2d.World()
    world.add_circles([(4, 0), (8, 0), (0, 6)], 1)
    return world


def is_warm(ax, points):
    red, _, blue = colors_at(ax, points).T
    return (red > blue).tolist()


def test_shapes_and_sectors_are_drawn_with_the_bodies_that_they_find(yard):
    centers, view = [(4, 0.8), (8, 0.8), (0, 6)], (-9, -9, 12, 12)
    ax = plot(yard, overlap=((0, 0), [(0, 0), (3.5, 0), (0, 3)]), view=view)
    assert title(ax).endswith("1 found")
    assert is_warm(ax, [*centers, (1, 1), (-1, 1)]) == [True, False, False, True, False]
    ax = plot(yard, within=((0, 0), 7.5, {"direction": (1, 0), "half_angle": 0.5, "ignore": 0}), view=view)
    assert title(ax).endswith("1 found")
    assert is_warm(ax, [*centers[1:], (2, 0), (0, 2), (-2, 0)]) == [True, False, True, False, False]
    assert is_warm(plot(yard, hits=yard.query((0, 6)), view=view), centers) == [False, False, True]


def test_casts_piercing_rays_and_lines_of_sight_are_drawn(yard):
    ax = plot(yard, shape_cast=((0, 0), [(0, 0)], [(9, 0), (0, -2)], 1))
    assert title(ax).endswith("1 of 2 casts hit")
    assert segments(ax, RAY) == [[0, 0, 2, 0], [0, 0, 0, -2]]
    ax = plot(yard, rays=((0, 0), (1, 0)), hits=yard.raycast_all((0, 0), (1, 0)))
    assert segments(ax, RAY) == [[0, 0, 7, 0]]
    assert ax.collections[-1].get_offsets().tolist() == [[3, 0], [7, 0]]
    ax = plot(yard, line_of_sight=((0, 0), [(6, 0), (6, 6)]))
    assert title(ax).endswith("1 of 2 lines clear")
    assert (segments(ax, CONTACT), segments(ax, CLEAR)) == ([[0, 0, 6, 0]], [[0, 0, 6, 6]])
    with pytest.raises(TypeError, match="overlap is for a World"):
        plot([[0, 0, 1, 1]], overlap=((0, 0), [(0, 0)]))


def test_a_circle_that_can_turn_shows_its_angle():
    world = mini2d.World()
    world.add_circles([(0, 0), (5, 0)], 2, angle=np.pi / 2, rotates=[True, False])
    world.add_circles((10, 0), 1, angle=np.pi, mass=np.inf, angular_velocity=1)
    world.add_boxes((15, 0), 1, rotates=True)
    assert np.allclose(segments(plot(world), DYNAMIC.color), [[0, 0, 0, 2], [10, 0, 9, 0]])


def test_joints_are_drawn_from_their_bodies_through_their_anchors():
    world = mini2d.World()
    world.remove(world.add_circles((9, 9), 1))
    a, b, far = world.add_circles([(0, 0), (6, 0), (0, 6)], 1, arena=[0, 0, 1])
    world.joints.add_distance(a, b, (1, 0), (5, 0))
    mouse = world.joints.add_mouse(far, (1, 6), max_force=1)
    world.joints.point[mouse] = (4, 7)
    rod, drag = [[0, 0, 1, 0], [5, 0, 6, 0], [1, 0, 5, 0]], [[4, 7, 4, 7], [1, 6, 0, 6], [4, 7, 1, 6]]
    assert np.allclose(segments(plot(world, arena=0), JOINT), rod)
    assert np.allclose(segments(plot(world, arena=1), JOINT), drag)
    assert title(plot(world)) == "World: 3 bodies, 2 joints"
    assert segments(plot(world, joints=False), JOINT) == []
