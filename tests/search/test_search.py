"""The point searches against brute force, on every structure that they may choose."""

from unittest import mock

import numpy as np
import pytest
import search_oracles as oracles
from hypothesis import given
from hypothesis import strategies as st
from search_oracles import radii_on_the_edge

from mini2d import count_neighbors, nearest_neighbors, neighbors, radius_pairs
from mini2d._search import point_sets
from mini2d._spatial.heap import NO_HIT
from mini2d._spatial.points.metric import OPEN
from mini2d._spatial.points.search import Job, radius_search, room_for

scenes = st.integers(0, 2**32).map(oracles.random_scene)


def only(structure):
    """Forces one structure, however badly it suits the points."""
    return mock.patch.object(point_sets, "GRID_TOLERANCE", {"grid": 1e100, "tree": 0.0}[structure])


def tree_search(points):
    none = np.empty(0, np.int32)
    job = Job(points, none, points, none, OPEN, np.ones(1), True, tolerance=0.0)
    return radius_search(job, np.empty(room_for(len(points))), False)


@pytest.mark.parametrize("structure", ["grid", "tree"])
@given(scenes)
def test_pairs_match_brute_force(structure, scene):
    points, _, period, rng = scene
    distances = oracles.all_distances(points, None, period)
    radius = radii_on_the_edge(distances, rng, ())
    expected = np.argwhere(np.triu(distances <= radius))
    with only(structure):
        assert np.array_equal(radius_pairs(points, radius, period=period, sort=True), expected)


@pytest.mark.parametrize("structure", ["grid", "tree"])
@given(scenes, st.booleans())
def test_neighbors_and_counts_match_brute_force(structure, scene, one_radius):
    points, queries, period, rng = scene
    distances = oracles.all_distances(points, queries, period)
    radius = radii_on_the_edge(distances, rng, () if one_radius else len(distances))
    within = distances <= radius.reshape(-1, 1)
    with only(structure):
        counts = count_neighbors(points, radius, queries=queries, period=period)
        hits = neighbors(points, radius, queries=queries, period=period, sort=True)
    assert np.array_equal(counts, within.sum(1))
    assert np.array_equal(hits.pairs(), np.argwhere(within))
    assert np.array_equal(hits.distances, distances[within])
    vectors = oracles.all_vectors(points, points if queries is None else queries, period)
    assert np.array_equal(hits.vectors, vectors[within])


@given(scenes, st.sampled_from([1, 2, 3, 8, 9, 30, 100, 400, 600]), st.booleans())
def test_nearest_matches_brute_force(scene, k, bounded):
    points, queries, period, rng = scene
    distances = oracles.all_distances(points, queries, period)
    reach = radii_on_the_edge(distances, rng, len(distances)) if bounded else np.inf
    near = nearest_neighbors(points, k, queries=queries, period=period, max_distance=reach)
    indices, ranked = oracles.nearest(distances, k, reach)
    assert np.array_equal(near.indices, indices)
    assert np.array_equal(near.distances, ranked)
    vectors = oracles.all_vectors(points, points if queries is None else queries, period)
    assert np.array_equal(near.vectors[near.found], vectors[np.nonzero(near.found)[0], indices[near.found]])
    assert not near.vectors[~near.found].any()


@pytest.mark.parametrize("name", oracles.SCENES)
def test_nearest_in_deep_trees(name):
    rng = np.random.default_rng(5)
    points = oracles.SCENES[name](rng, 6000)
    queries = np.vstack([points[:40], oracles.SCENES["all scales"](rng, 30), oracles.SCENES["even"](rng, 30)])
    distances = oracles.all_distances(points, queries, None)
    indices, ranked = oracles.nearest(distances, 700, np.inf)
    for k in (5, 70, 700):
        near = nearest_neighbors(points, k, queries=queries)
        assert np.array_equal(near.indices, indices[:, :k])
        assert np.array_equal(near.distances, ranked[:, :k])


@given(scenes)
def test_tree_is_sound(scene):
    points = np.vstack([scene[0], [0, 0]])
    search, count = tree_search(points), len(points)
    tree, (xs, ys, rows, _) = search.tree, search.points
    assert np.array_equal(np.sort(rows[:count]), np.arange(count))
    assert np.all(rows[count:] == NO_HIT)
    placed = np.column_stack([xs, ys])[:count]
    assert np.array_equal(placed, points[rows[:count]])
    boxes = tree.boxes.reshape(-1, 4, 8).transpose(0, 2, 1).reshape(-1, 4)

    def places_under(node):
        if tree.starts[node] == count:
            assert boxes[node].tolist() == [np.inf, np.inf, -np.inf, -np.inf]
            return []
        if node < tree.leaves:
            places = list(range(8 * node, min(8 * node + 8, count)))
        else:
            places = [place for child in range(8) for place in places_under(tree.children[node] + child)]
        assert places == list(range(tree.starts[node], tree.stops[node]))
        assert boxes[node].tolist() == [*placed[places].min(0), *placed[places].max(0)]
        assert tree.lowest[node] == rows[places].min()
        return places

    assert places_under(tree.root) == list(range(count))


def test_curve_takes_unit_steps_through_a_lattice_sorted_in_two_passes():
    xs, ys, _, size = tree_search(np.indices((512, 512), float).reshape(2, -1).T.copy()).points
    assert np.all(np.abs(np.diff(xs[:size])) + np.abs(np.diff(ys[:size])) == 1)
