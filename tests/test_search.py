import numpy as np
import search_oracles as oracles
from hypothesis import given
from hypothesis import strategies as st

from mini2d import count_neighbors, nearest_neighbors, neighbors, radius_pairs

PERIODS = [None, None, None, (20, 20), (7, np.inf), (np.inf, 0.3), (6, 1e9)]
SCALES = [1, 1, 1, 1, 1e-320, 1e-162, 1e-21, 1e19, 1e80]


@st.composite
def scenes(draw):
    """Points, queries or None, a period or None, and a random generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    scale, period = rng.choice(SCALES), PERIODS[rng.integers(len(PERIODS))]

    def cloud():
        make = oracles.SCENES[rng.choice(list(oracles.SCENES))]
        return make(rng, rng.integers(rng.choice([4, 20, 100, 700]))) * scale

    return cloud(), cloud() if rng.random() < 0.5 else None, period and np.multiply(period, scale), rng


def radii_on_the_edge(distances, rng, shape):
    """Distances that occur, and the numbers just under them."""
    occurring = np.sort(np.append(distances[distances < np.inf], 0))
    radii = occurring[(rng.random(shape) ** 4 * len(occurring)).astype(int)]
    return np.where(rng.random(shape) < 0.3, np.nextafter(radii, 0), radii)


@given(scenes())
def test_pairs_match_brute_force(scene):
    points, _, period, rng = scene
    distances = oracles.all_distances(points, None, period)
    radius = radii_on_the_edge(distances, rng, ())
    expected = np.argwhere(np.triu(distances <= radius))
    assert np.array_equal(radius_pairs(points, radius, period=period, sort=True), expected)


@given(scenes(), st.booleans())
def test_neighbors_and_counts_match_brute_force(scene, one_radius):
    points, queries, period, rng = scene
    distances = oracles.all_distances(points, queries, period)
    radius = radii_on_the_edge(distances, rng, () if one_radius else len(distances))
    within = distances <= radius.reshape(-1, 1)
    assert np.array_equal(count_neighbors(points, radius, queries=queries, period=period), within.sum(1))
    hits = neighbors(points, radius, queries=queries, period=period, sort=True)
    assert np.array_equal(hits.pairs(), np.argwhere(within))
    assert np.array_equal(hits.distances, distances[within])
    vectors = oracles.all_vectors(points, points if queries is None else queries, period)
    assert np.array_equal(hits.vectors, vectors[within])


@given(scenes(), st.sampled_from([1, 2, 3, 8, 9, 30, 100, 400]), st.booleans())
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
