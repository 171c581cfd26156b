"""`arena=` on the functions on arrays, circles and clusters, against brute force."""

from unittest import mock

import numpy as np
import pytest
import search_oracles as oracles
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from search_oracles import radii_on_the_edge

import mini2d
from mini2d import (
    ANY_ARENA,
    TooManyPairs,
    boxes_from_centers,
    circle_pairs,
    clusters,
    count_neighbors,
    nearest_neighbors,
    neighbors,
    overlap_pairs,
    pair_vectors,
    radius_pairs,
)
from mini2d._search import circles, point_sets

seeds = st.integers(0, 2**32)


def random_arenas(rng, count):
    """One arena for all, or few or many of them, perhaps far apart and with `ANY_ARENA` among them."""
    if rng.random() < 0.15:
        return int(rng.choice([0, 1, ANY_ARENA]))
    arenas = (rng.random(count) ** 3 * rng.choice([2, 5, 100])).astype(int) * rng.choice([1, 1, -(2**56)])
    return np.where(rng.random(count) < rng.choice([0, 0, 0.1, 0.9]), ANY_ARENA, arenas)


def meeting(first, second):
    first, second = np.reshape(first, (-1, 1)), np.reshape(second, (1, -1))
    return (first == second) | (first == ANY_ARENA) | (second == ANY_ARENA)


@given(seeds, st.booleans())
def test_boxes_meet_within_their_arenas(seed, two_sets):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(rng.choice([3, 40, 900], 2))
    boxes, others = (
        boxes_from_centers(rng.integers(0, 30, (n, 2)), rng.integers(0, 4, (n, 2))) for n in sizes
    )
    arena, other_arena = (random_arenas(rng, n) for n in sizes)
    if two_sets:
        found = overlap_pairs(boxes, others, arena=arena, other_arena=other_arena, sort=True)
    else:
        found, others, other_arena = overlap_pairs(boxes, arena=arena, sort=True), boxes, arena
    touch = ((boxes[:, None, :2] <= others[:, 2:]) & (boxes[:, None, 2:] >= others[:, :2])).all(2)
    touch &= meeting(arena, other_arena)
    assert np.array_equal(found, np.argwhere(touch if two_sets else np.triu(touch, 1)))


def test_boxes_that_are_kept_apart_are_never_compared():
    pile, arena = np.ones((300_000, 2)), np.arange(300_000)
    assert len(overlap_pairs(pile, arena=arena // 2)) == 150_000
    assert len(overlap_pairs(pile, pile, arena=arena, other_arena=arena)) == 300_000
    assert len(overlap_pairs(pile, pile[:2], arena=arena % 2, other_arena=[1, ANY_ARENA])) == 450_000
    assert len(overlap_pairs(pile, pile, arena=1, other_arena=0)) == 0


def test_bad_arenas_of_boxes_are_named():
    boxes = np.zeros((3, 4))
    with pytest.raises(ValueError, match=r"^arena has shape"):
        overlap_pairs(boxes, arena=[1, 2])
    with pytest.raises(ValueError, match=r"^other_arena row 1 is missing"):
        overlap_pairs(boxes, boxes, arena=0, other_arena=[0, np.nan, 1])
    with pytest.raises(ValueError, match="other_arena is given without others"):
        overlap_pairs(boxes, other_arena=1)


def scene_in_arenas(seed, may_have_queries):
    """Points, the other arguments of a search, the distances with inf between arenas, and a generator."""
    points, queries, period, rng = oracles.random_scene(seed, (4, 20, 100, 400))
    options = {"period": period, "arena": random_arenas(rng, len(points))}
    if queries is not None and may_have_queries:
        options |= {"queries": queries, "query_arena": random_arenas(rng, len(queries))}
    distances = oracles.all_distances(points, options.get("queries"), period)
    meet = meeting(options.get("query_arena", options["arena"]), options["arena"])
    return points, options, np.where(meet, distances, np.inf), rng


def in_small_pieces(structure="tree"):
    """Makes some arenas count as large, cuts the others into several pieces, and forces one structure."""
    tolerance = {"grid": 1e100, "tree": 0.0}[structure]
    return mock.patch.multiple(point_sets, PLACES_PER_PIECE=32, GRID_TOLERANCE=tolerance)


@pytest.mark.parametrize("structure", ["grid", "tree"])
@given(seeds)
def test_pairs_and_clusters_match_brute_force(structure, seed):
    points, options, distances, rng = scene_in_arenas(seed, False)
    radius = radii_on_the_edge(distances, rng, ())
    expected = np.argwhere(np.triu(distances <= radius))
    with in_small_pieces(structure):
        pairs = radius_pairs(points, radius, sort=True, max_pairs=len(expected), **options)
        labels = clusters(points, radius, **options)
    assert np.array_equal(pairs, expected)
    assert np.array_equal(labels, connected_components(distances <= radius, directed=False)[1])
    vectors = oracles.all_vectors(points, points, options["period"])
    assert np.array_equal(pair_vectors(points, pairs, period=options["period"]), vectors[tuple(pairs.T)])
    if len(expected):
        with pytest.raises(TooManyPairs, match=f"max_pairs={len(expected) - 1:,} "):
            radius_pairs(points, radius, max_pairs=len(expected) - 1, **options)


@pytest.mark.parametrize("structure", ["grid", "tree"])
@given(seeds, st.booleans())
def test_neighbors_match_brute_force(structure, seed, one_radius):
    points, options, distances, rng = scene_in_arenas(seed, True)
    radius = radii_on_the_edge(distances, rng, () if one_radius else len(distances))
    within = distances <= radius.reshape(-1, 1)
    with in_small_pieces(structure):
        counts, hits = (
            count_neighbors(points, radius, **options),
            neighbors(points, radius, sort=True, **options),
        )
    assert np.array_equal(counts, within.sum(1))
    assert np.array_equal(hits.pairs(), np.argwhere(within))
    assert np.array_equal(hits.distances, distances[within])


@given(seeds, st.sampled_from([0, 1, 3, 9, 100]), st.booleans())
def test_nearest_match_brute_force(seed, k, bounded):
    points, options, distances, rng = scene_in_arenas(seed, True)
    reach = radii_on_the_edge(distances, rng, len(distances)) if bounded else np.inf
    with in_small_pieces():
        near = nearest_neighbors(points, k, max_distance=reach, **options)
    indices, ranked = oracles.nearest(distances, k, reach)
    assert np.array_equal(near.indices, indices)
    assert np.array_equal(near.distances, ranked)


@pytest.mark.parametrize("most_candidates", [2**24, 500])
@given(seeds)
def test_circles_match_brute_force(most_candidates, seed):
    points, options, distances, rng = scene_in_arenas(seed, False)
    radii = radii_on_the_edge(distances, rng, rng.choice([1, len(points)]))
    radii = radii * rng.choice([0, 0.5, 0.5, 1], len(radii))
    with mock.patch.multiple(circles, _CANDIDATES_PER_BOX=1, _SPARE_CANDIDATES=most_candidates):
        pairs = circle_pairs(points, radii, sort=True, **options)
    assert np.array_equal(pairs, np.argwhere(np.triu(distances <= radii + radii[:, None])))


def test_max_pairs_counts_circles_and_not_their_boxes():
    centers = np.vstack([np.zeros((3, 2)), np.linspace([0.9, 0.9], [1, 1], 100)])
    radii = np.repeat([1, 0], [3, 100])
    assert len(circle_pairs(centers, radii, max_pairs=3)) == 3
    with pytest.raises(TooManyPairs, match="max_pairs=2 "):
        circle_pairs(centers, radii, max_pairs=2)
    with mock.patch.object(circles, "_SPARE_CANDIDATES", 0), pytest.raises(TooManyPairs):
        circle_pairs(np.ones((20_000, 2)), 1, max_pairs=10**6)


def test_points_that_are_kept_apart_are_never_compared():
    pile, arena = np.ones((200_000, 2)), np.arange(200_000) % 100_000
    assert len(radius_pairs(pile, 1, arena=arena)) == len(circle_pairs(pile, 1, arena=arena)) == 100_000
    assert np.array_equal(clusters(pile, 1, arena=arena), arena)
    assert np.all(count_neighbors(pile, 1, arena=arena) == 1)
    assert np.array_equal(
        nearest_neighbors(pile, 1, arena=arena).indices[:, 0], np.roll(range(200_000), 100_000)
    )


def test_clusters_of_crowds_take_no_pairs():
    crowds = np.random.default_rng(0).random((300_000, 2)) + np.arange(300_000)[:, None] % 3 * 2
    assert np.array_equal(clusters(crowds, 0.4), np.arange(300_000) % 3)
    assert not clusters(crowds, 0.4, arena=np.resize([ANY_ARENA, -1, 0, 1, 2], 300_000), period=2).any()
    assert not clusters(np.ones((300_000, 2)), 0).any()


def test_one_query_is_asked_in_each_arena_of_a_list():
    counts = count_neighbors(
        np.zeros((3, 2)), 1, arena=[4, 5, 5], queries=[0, 0], query_arena=[5, 6, ANY_ARENA]
    )
    assert counts.tolist() == [2, 0, 3]


def test_all_frames_of_a_real_crowd_are_one_call(data):
    tracks = np.loadtxt(data / "crowds" / "juelich_uni_corr_500_01.txt")
    frames, points = tracks[:, 1], tracks[:, 2:4]
    each = [np.flatnonzero(frames == frame) for frame in np.unique(frames)]
    expected = np.vstack([rows[radius_pairs(points[rows], 1)] for rows in each])
    pairs = radius_pairs(points, 1, arena=frames)
    assert np.array_equal(np.unique(pairs, axis=0), np.unique(expected, axis=0)) and len(pairs) == len(
        expected
    )
    mini2d.set_num_threads(1)
    assert np.array_equal(radius_pairs(points, 1, arena=frames), pairs)


def test_bad_input_of_the_point_searches_is_named():
    points = np.zeros((3, 2))
    for search in (radius_pairs, circle_pairs, clusters, neighbors, count_neighbors, nearest_neighbors):
        with pytest.raises(ValueError, match=r"^arena has shape"):
            search(points, 1, arena=[1, 2])
    with pytest.raises(ValueError, match="query_arena is given without queries"):
        neighbors(points, 1, query_arena=[0, 1, 2])
    with pytest.raises(ValueError, match=r"^query_arena has shape"):
        neighbors(points, 1, queries=points, arena=0, query_arena=[0, 1])
    with pytest.raises(ValueError, match="radii row 2"):
        circle_pairs(points, [[1], [1], [-1]])
    for bad in (-1, 3):
        with pytest.raises(ValueError, match="pairs row 1 is"):
            pair_vectors(points, [[0, 1], [bad, 0]])
    with pytest.raises(ValueError, match="pairs has shape"):
        pair_vectors(points, [0, 1, 2])
    assert pair_vectors([], []).shape == circle_pairs([], []).shape == (0, 2) and clusters([], 1).shape == (
        0,
    )


def test_a_frame_numbered_minus_one_is_like_any_other():
    pile = np.zeros((3, 2))
    assert radius_pairs(pile, 1, arena=[-1, 0, -1]).tolist() == [[0, 2]]
    assert overlap_pairs(pile, arena=[-1, 0, -1]).tolist() == [[0, 2]]


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_any_arena_survives_a_column_of_another_type(dtype):
    arena = np.where([True, False, False], ANY_ARENA, np.array([0, 1, 2], dtype))
    assert radius_pairs(np.zeros((3, 2)), 1, arena=arena, sort=True).tolist() == [[0, 1], [0, 2]]


@pytest.mark.parametrize("arena", [[1, 2, 3], 1, ["a"]])
def test_two_sets_need_the_arenas_of_both(arena):
    pile = np.zeros((3, 2))
    with pytest.raises(ValueError, match=r"^arena is given without other_arena"):
        overlap_pairs(pile, pile, arena=arena)
    with pytest.raises(ValueError, match=r"^other_arena is given without arena"):
        overlap_pairs(pile, pile, other_arena=arena)
    for search in neighbors, count_neighbors, nearest_neighbors:
        with pytest.raises(ValueError, match=r"^arena is given without query_arena"):
            search(pile, 1, queries=pile, arena=arena)
        with pytest.raises(ValueError, match=r"^query_arena is given without arena"):
            search(pile, 1, queries=pile, query_arena=arena)
    assert len(overlap_pairs(pile, pile, arena=arena, other_arena=ANY_ARENA)) == 9
    assert len(overlap_pairs(pile, pile, arena=ANY_ARENA)) == 9
