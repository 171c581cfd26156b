"""The point searches on known traps, bad input, large scenes and real data."""

import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import search_oracles as oracles
from scipy.spatial import cKDTree

import mini2d
from mini2d import TooManyPairs, count_neighbors, nearest_neighbors, neighbors, radius_pairs, scenes

SEARCHES = [radius_pairs, neighbors, count_neighbors, nearest_neighbors]
TRIANGLE = [[0, 0], [3, 4], [10, 10]]


def test_coincident_points():
    assert len(radius_pairs([[3, 7]] * 1000 + [[4, 7]], 0.5)) == 499_500


def test_a_huge_stack_is_counted_and_ranked_without_pairs():
    stack = np.ones((200_000, 2))
    assert np.all(count_neighbors(stack, 0) == len(stack) - 1)
    indices = nearest_neighbors(stack, 2).indices
    assert indices[:2].tolist() == [[1, 2], [0, 2]]
    assert np.all(indices[2:] == [0, 1])


@pytest.mark.parametrize("k", [1, 8, 70])
@pytest.mark.parametrize("queries", [None, [[0, 0], [1, 0.5], [9, 9]]])
def test_tall_stacks_among_other_points_give_the_lowest_rows(k, queries):
    rng = np.random.default_rng(0)
    points = rng.permutation(np.vstack([rng.integers(0, 2, (900, 2)), rng.random((60, 2))]))
    queries, near = queries and np.array(queries), nearest_neighbors(points, k, queries=queries)
    indices, distances = oracles.nearest(oracles.all_distances(points, queries, None), k, np.inf)
    assert np.array_equal(near.indices, indices) and np.array_equal(near.distances, distances)


def test_one_query_broadcasts_against_many_radii():
    assert count_neighbors(TRIANGLE, [1, 5, 20], queries=[0, 0]).tolist() == [1, 2, 3]
    assert neighbors(TRIANGLE, [4, 5], queries=[6, 8], sort=True).vectors.tolist() == [[-3, -4], [4, 2]]
    near = nearest_neighbors(TRIANGLE, 1, queries=[-3, 0], max_distance=[2, 3])
    assert near.indices.tolist() == [[-1], [0]]


def test_writing_to_vectors_leaves_the_distances_alone():
    for hits in neighbors([3, 4], 5, queries=[0, 0]), mini2d.Grid([3, 4]).within([0, 0], 5):
        hits.vectors[:] = 0
        assert hits.distances.tolist() == [5]


def test_far_outlier_takes_no_memory():
    points = [[0.5, 0.5], [4294967296.5, 0.5], [4294967297.25, 0.5]]
    assert radius_pairs(points, 1).tolist() == [[1, 2]]
    tracemalloc.start()
    radius_pairs(points, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


@pytest.mark.parametrize("radius", [0.1, 1 / 3, 0.7, 1e-7])
def test_points_one_radius_apart_meet_across_the_lines_of_a_grid(radius):
    ys = np.arange(3000) * radius
    is_pair = np.sqrt(np.diff(ys) ** 2) <= radius
    pairs = radius_pairs(np.column_stack([0 * ys, ys]), radius, sort=True)
    assert np.array_equal(pairs[:, 0], np.flatnonzero(is_pair))


def test_one_array_as_points_and_queries_finds_each_point_itself():
    points = np.array(TRIANGLE, float)
    assert count_neighbors(points, 1, queries=points).tolist() == [1, 1, 1]
    assert nearest_neighbors(points, 1, queries=points).indices.tolist() == [[0], [1], [2]]


def test_odd_arrays():
    columns = np.array([[0, 3, 10], [0, 4, 10]])
    columns.flags.writeable = False
    assert radius_pairs(columns.T, 5.5).tolist() == [[0, 1]]
    assert count_neighbors(columns.T, np.float32([5, 1, 10])).tolist() == [1, 0, 1]


def test_k_above_n_pads():
    near = nearest_neighbors([[1, 0], [0, 2]], 4, queries=[0, 0])
    assert near.indices.tolist() == [[0, 1, -1, -1]]
    assert near.distances.tolist() == [[1, 2, np.inf, np.inf]]
    assert near.found.tolist() == [[True, True, False, False]]
    assert nearest_neighbors([], 4, queries=[0, 0]).indices.tolist() == [[-1] * 4]


def test_self_is_left_out_by_row():
    points = np.array([[2.0, 2], [2, 2], [2, 3]])
    assert neighbors(points, 1.5, sort=True)[0].tolist() == [1, 2]
    assert neighbors(points, 1.5, queries=points, sort=True)[0].tolist() == [0, 1, 2]
    assert nearest_neighbors(points, 1).indices.tolist() == [[1], [0], [0]]


@pytest.mark.parametrize(
    ("start", "end", "step"), [(10.5, 9, -1.5), (19.5, 1, 1.5), (-40.5, 101, 1.5), (2, 12, 10), (12, 2, 10)]
)
def test_way_round_a_torus(start, end, step):
    options = {"queries": [start, 3], "period": (20, 20)}
    assert neighbors([end, 3], 50, **options).vectors.tolist() == [[step, 0]]
    assert nearest_neighbors([end, 3], 1, **options).vectors.tolist() == [[[step, 0]]]


def test_a_vast_period_costs_no_precision():
    assert nearest_neighbors([[-0.25, 0], [0.5, 0]], 1, period=1e90).distances.tolist() == [[0.75], [0.75]]


def test_empty_input_gives_empty_results():
    assert radius_pairs([], 1).shape == (0, 2)
    assert count_neighbors([], 1).shape == (0,)
    assert neighbors([], 1, queries=TRIANGLE).mean(np.empty((0, 2))).tolist() == [[0, 0]] * 3
    assert neighbors(TRIANGLE, [], queries=[], sort=True).vectors.shape == (0, 2)
    assert nearest_neighbors([], 3).vectors.shape == (0, 3, 2)
    assert nearest_neighbors(TRIANGLE, 0).indices.shape == (3, 0)


def test_results_outlive_edits_to_the_input_and_pickle():
    points = np.array(TRIANGLE, float)
    results = neighbors(points, 5), nearest_neighbors(points, 1)
    points[:] = 0
    hits, near = pickle.loads(pickle.dumps(results))
    assert hits.vectors.tolist() == [[3, 4], [-3, -4]]
    assert near.vectors.tolist() == [[[3, 4]], [[-3, -4]], [[-7, -6]]]


@pytest.mark.parametrize("search", SEARCHES)
def test_bad_input_names_the_argument(search):
    with pytest.raises(ValueError, match="points row 1"):
        search([[0, 0], [np.nan, 1], [0.3, 0.4], [np.inf, 0]], 1)
    with pytest.raises(ValueError, match="points has shape"):
        search(np.zeros((3, 3)), 1)
    with pytest.raises(TypeError, match="points"):
        search([["a", "b"]], 1)
    for size in (-1, np.nan, np.inf):
        with pytest.raises(ValueError, match=r"^(radius|k) is"):
            search(TRIANGLE, size)
    for period in (0, (5, -1), (np.nan, 1), (1, 2, 3)):
        with pytest.raises(ValueError, match=r"^period"):
            search(TRIANGLE, 1, period=period)


def test_bad_values_per_query_name_the_row():
    with pytest.raises(ValueError, match="radius row 2"):
        neighbors(TRIANGLE, [1, 1, -1])
    with pytest.raises(ValueError, match="radius has shape"):
        count_neighbors(TRIANGLE, [1, 1])
    with pytest.raises(ValueError, match="radius has shape"):
        radius_pairs(TRIANGLE, [1, 1, 1])
    with pytest.raises(ValueError, match="queries row 0"):
        nearest_neighbors(TRIANGLE, 1, queries=[1e101, 0])
    with pytest.raises(ValueError, match="max_distance row 1"):
        nearest_neighbors(TRIANGLE, 1, max_distance=[np.inf, np.nan, 1])


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_max_pairs_is_exact(outlier):
    points = np.vstack([scenes.points(40_000), [outlier, outlier]])
    count = len(radius_pairs(points, 2))
    for search, size, entries in (
        (radius_pairs, 2, count),
        (neighbors, 2, 2 * count),
        (nearest_neighbors, 1, 40_001),
    ):
        search(points, size, max_pairs=entries)
        with pytest.raises(TooManyPairs, match="max_pairs"):
            search(points, size, max_pairs=entries - 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_a_mistyped_radius_raises_under_a_memory_cap():
    script = """
import resource, mini2d
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
mini2d.set_num_threads(2)
points = mini2d.scenes.points(1_000_000)
for outlier in (0, 1e12):
    points[0] = outlier
    for search in (mini2d.radius_pairs, mini2d.neighbors, mini2d.nearest_neighbors):
        try:
            search(points, 1000)
        except mini2d.TooManyPairs:
            print("refused")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert run.stdout.split() == ["refused"] * 6, run.stderr


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_order_is_the_same_for_every_thread_count_and_caller(outlier):
    points = np.vstack([scenes.points(50_000), [outlier, outlier]])

    def answers(_=None):
        near = nearest_neighbors(points, 3, queries=points[::-1] + 0.1)
        return [
            array.tobytes() for array in (radius_pairs(points, 1), neighbors(points, 1).indices, near.indices)
        ]

    mini2d.set_num_threads(1)
    expected = answers()
    mini2d.set_num_threads(3)
    with ThreadPoolExecutor(3) as pool:
        assert all(found == expected for found in pool.map(answers, range(3)))


def assert_agrees_with_scipy(points, radius, period):
    """`radius` must not be a distance that occurs, since scipy rounds in its own way."""
    tree = cKDTree(points, boxsize=period)
    pairs = tree.query_pairs(radius, output_type="ndarray")
    keys = np.sort(pairs @ [len(points), 1])
    assert np.array_equal(radius_pairs(points, radius, period=period, sort=True) @ [len(points), 1], keys)
    both_ways = np.sort(np.concatenate([keys, pairs @ [1, len(points)]]))
    assert np.array_equal(
        neighbors(points, radius, period=period, sort=True).pairs() @ [len(points), 1], both_ways
    )
    counts = np.bincount(pairs.ravel(), minlength=len(points))
    assert np.array_equal(count_neighbors(points, radius, period=period), counts)
    near = nearest_neighbors(points, 8, period=period)
    np.testing.assert_allclose(near.distances, tree.query(points, 9)[0][:, 1:], rtol=1e-12)


@pytest.mark.parametrize("wraps", [False, True])
def test_even_points_agree_with_scipy(wraps):
    points = scenes.points(40_000)
    assert_agrees_with_scipy(points, 2.5, points.max(0) + 0.01 if wraps else None)


@pytest.mark.parametrize("wraps", [False, True])
def test_zip_codes_agree_with_scipy(data, wraps):
    points = np.load(data / "boxes" / "us_zipcode_points.npz")["points"]
    assert_agrees_with_scipy(points % [40, 20] if wraps else points, np.pi / 30, (40, 20) if wraps else None)


@pytest.mark.parametrize("name", ["juelich_bottleneck_040_c_56", "juelich_uni_corr_500_01"])
@pytest.mark.parametrize("wraps", [False, True])
def test_crowd_tracks_agree_with_scipy(data, name, wraps):
    tracks = np.loadtxt(data / "crowds" / f"{name}.txt")
    frames, points = tracks[:, 1], tracks[:, 2:4] - tracks[:, 2:4].min(0)
    period = points.max(0) + 0.01 if wraps else None
    assert_agrees_with_scipy(points, np.pi / 300, period)
    for frame in np.unique(frames)[::40]:
        assert_agrees_with_scipy(points[frames == frame], np.pi, period)
