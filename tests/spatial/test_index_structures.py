"""What sets each index apart: its tables, its splits, its refits and its pickles."""

import copy
import pickle

import numpy as np
import pytest
from index_oracles import KINDS, PLAIN
from numpy.testing import assert_array_equal
from validators import validate_index

import mini2d
from mini2d import scenes


def test_grid_shows_its_counting_sort_in_ids():
    grid = mini2d.Grid([[0, 0, 1, 1], [-3, 1, 2, 2], [9, 9, 9, 9]], cell_size=8)
    grid.remove(0)
    assert (grid.origin, grid.shape, grid.cell_size) == ((-8, 0), (2, 3), 8)
    assert grid.cell_ranges.tolist() == [[0, 0, 1, 0], [2, 1, 2, 1]]
    assert (grid.offsets.tolist(), grid.indices.tolist()) == ([0, 1, 2, 2, 2, 2, 3], [1, 1, 2])
    assert not any(array.flags.writeable for array in (grid.cell_ranges, grid.offsets, grid.indices))
    assert repr(grid) == "Grid(2 bodies, cell_size=8.0)"


@pytest.mark.parametrize("cell_size", [None, 1e-300, 1, 20, 1e100])
def test_no_cell_size_outgrows_the_bodies(cell_size):
    boxes = scenes.slivers(20_000)
    boxes[:2] = [[-1e90, -1e90, 1e90, 1e90], [1e50, 0, 1e50, 0]]
    grid = mini2d.Grid(boxes, cell_size)
    assert grid.stats()["bytes"] < 300 * len(boxes)
    assert_array_equal(np.union1d(grid.overflow, grid.indices), grid.ids)


def test_grid_calls_on_a_tree_only_where_cells_do_not_suit():
    def share_in_trees(boxes, away=5):
        grid, points = mini2d.Grid(boxes), boxes[2:2000, :2] - away
        grid.within(points, 30), grid.nearest(points, 4), grid.raycast(points, [1, 2])
        proxies = grid._state.proxies
        return max(proxies.table.first_node, proxies.tree.first_node) / len(boxes)

    even = scenes.uniform(20_000)
    assert share_in_trees(even) == 0
    assert share_in_trees(np.vstack([[1e12] * 4, [-1e9, -1e9, 1e9, 0], even])) == 2 / 20_002
    assert share_in_trees(np.vstack([even, even[:10_000] / 1e4])) > 0.3
    assert share_in_trees(even, away=1e6) == 1


@pytest.mark.parametrize("make", PLAIN.values(), ids=PLAIN)
def test_a_small_edit_keeps_the_table_and_memory_follows_the_living(make):
    index = make(scenes.uniform(1000))
    size, table = index.stats()["bytes"], index._built(index._state)
    index.move(5, [-9, -9])
    assert index.query([-9, -9])[0].tolist()[-1:] == [5]
    assert index._built(index._state) is table
    for seed in range(20):
        index.remove(index.insert(scenes.uniform(500, seed)))
    assert len(index._state.base.boxes) == 1000 and index.stats()["bytes"] < 1.2 * size


def test_quadtree_splits_past_max_items_stops_at_max_depth_and_merges():
    points = scenes.points(500)
    assert mini2d.QuadTree(points[:8]).stats()["nodes"] == 1 < mini2d.QuadTree(points[:9]).stats()["nodes"]
    assert mini2d.QuadTree(points, max_items=3).stats()["largest_leaf"] == 3
    shallow = mini2d.QuadTree(points, max_depth=2).stats()
    assert (shallow["depth"], shallow["leaves"]) == (2, 16)
    tree = mini2d.QuadTree(points)
    tree.remove(np.arange(8, 500))
    assert tree.stats()["nodes"] == 1


def test_quadtree_draws_its_quadrants():
    tree = mini2d.QuadTree([[1, 1], [3, 3], [7, 7], [50, 50]], bounds=[0, 0, 8, 8], max_items=1)
    boxes, depths = tree._node_boxes()
    assert boxes.tolist() == [[0, 0, 8, 8], [0, 0, 4, 4], [4, 4, 8, 8], [0, 0, 2, 2], [2, 2, 4, 4]]
    assert depths.tolist() == [0, 1, 1, 2, 2]


@pytest.mark.parametrize("make", [mini2d.KDTree, mini2d.BVH])
def test_trees_stay_shallow(make):
    ordered = np.column_stack([np.arange(20_000), np.zeros(20_000)])
    for bodies in ordered, ordered * 0, ordered // 5000, scenes.tiles(20_000), scenes.clustered(20_000):
        tree = make(bodies)
        assert tree.stats()["depth"] <= 12 and tree.stats()["largest_leaf"] <= 8
        boxes, depths = tree._node_boxes()
        assert boxes[depths == 0].tolist() == [
            [*tree.boxes[:, :2].min(axis=0), *tree.boxes[:, 2:].max(axis=0)]
        ]


def test_bvh_refits_until_its_quality_drops():
    boxes = scenes.uniform(2000)
    boxes[0] += 1e30
    tree, velocity = mini2d.BVH(boxes), np.tile(np.random.default_rng(0).normal(0, 3, (2000, 2)), 2)
    refits = []
    for frame in range(1, 30):
        tree.update(boxes + frame * velocity)
        refits.append(tree.stats()["refits"])
        assert_array_equal(tree.pairs(sort=True), mini2d.overlap_pairs(tree.boxes, sort=True))
    validate_index(tree)
    assert refits[:3] == [1, 2, 3] and 0 in refits


@pytest.mark.parametrize(
    ("make", "option"),
    [
        (mini2d.Grid, {"cell_size": 0}),
        (mini2d.QuadTree, {"bounds": [0, 0]}),
        (mini2d.QuadTree, {"bounds": [1, 0, 0, 1]}),
        (mini2d.QuadTree, {"bounds": [[0, 0], [1]]}),
        (mini2d.QuadTree, {"max_items": 0}),
        (mini2d.QuadTree, {"max_depth": -1}),
    ],
)
def test_bad_options_are_named(make, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        make([], **option)


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("clone", [copy.copy, lambda index: pickle.loads(pickle.dumps(index))])
def test_a_pickle_keeps_ids_and_options(make, clone):
    index = make(scenes.uniform(100))
    index.remove([3, *index.insert([[0, 0], [1, 1]])[1:]])
    index.move(7, [5, 5, 90, 90])
    twin = clone(index)
    assert repr(twin) == repr(index)
    assert_array_equal(twin.pairs(sort=True), index.pairs(sort=True))
    assert twin.insert([0, 0]).tolist() == [102] and len(index) == 100


def written_pickle(path, state):
    """A pickle as the first release wrote it: the class, found by `path`, and then its state."""
    module, name = path.rsplit(".", 1)
    return b"\x80\x02c%s\n%s\n)\x81%sb." % (module.encode(), name.encode(), pickle.dumps(state, 2)[2:-1])


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("mini2d._index.grid.Grid", {"cell_size": 4.0}),
        ("mini2d._index.linear.BruteForce", {}),
        ("mini2d._index.linear.SweepAndPrune", {}),
        ("mini2d._index.trees.QuadTree", {"bounds": (0.0, 0.0, 8.0, 8.0), "max_depth": 5, "max_items": 2}),
        ("mini2d._index.trees.KDTree", {}),
        ("mini2d._index.trees.BVH", {}),
    ],
)
def test_pickles_of_format_1_open(path, options):
    boxes, ids = np.array([[0.0, 0, 2, 2], [1, 1, 3, 3]]), np.array([2, 5])
    state = {"version": 1, "boxes": boxes, "ids": ids, "next_id": 9, "options": options}
    index = pickle.loads(written_pickle(path, state))
    assert index.pairs().tolist() == [[2, 5]] and index.insert([0, 0]).tolist() == [9]
    with pytest.raises(ValueError, match="upgrade"):
        pickle.loads(written_pickle(path, {**state, "version": 99}))


def test_bsp_pickles_of_format_1_open():
    state = {"version": 1, "segments": np.array([[4.0, -1, 4, 1]])}
    walls = pickle.loads(pickle.dumps(pickle.loads(written_pickle("mini2d._index.bsp.BSP", state))))
    assert walls.raycast([0, 0], [1, 0]).distances.tolist() == [4]
