import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mini2d import Hits, Nearest, RayHits, TooManyPairs
from mini2d._inputs.rays import as_rays
from mini2d._results.hits import sorted_hits
from mini2d._spatial.collect import collect_pairs, emit, group_keys, in_spans

BODIES = 9
lists_of_bodies = st.lists(st.lists(st.integers(0, BODIES - 1), unique=True), max_size=6)


def hits_of(lists, size=BODIES, **options):
    offsets = np.cumsum([0, *map(len, lists)])
    return Hits(offsets, np.array([body for row in lists for body in row], np.int64), size, **options)


@given(lists_of_bodies, st.sampled_from([(), (1,), (2,), (3,), (2, 2)]), st.booleans(), st.integers(0, 99))
def test_reductions_match_loops(lists, row, per_hit, seed):
    hits = hits_of(lists)
    values = np.random.default_rng(seed).integers(-2, 3, (BODIES, *row))
    given_values = values[hits.indices] if per_hit else values
    sums, means, greatest, least = (
        reduce(given_values, per_hit=per_hit) for reduce in (hits.sum, hits.mean, hits.argmax, hits.argmin)
    )
    assert sums.shape == means.shape == greatest.shape == least.shape == (len(lists), *row)
    for query, bodies in enumerate(np.array(sorted(row), int) for row in lists):
        own = values[bodies]
        assert np.all(sums[query] == own.sum(0))
        assert np.all(means[query] == own.sum(0) / max(len(own), 1))
        assert np.all(greatest[query] == (bodies[own.argmax(0)] if len(own) else -1))
        assert np.all(least[query] == (bodies[own.argmin(0)] if len(own) else -1))


@given(lists_of_bodies)
def test_views_of_hits_agree(lists):
    hits = pickle.loads(pickle.dumps(hits_of(lists)))
    pairs = [[query, body] for query, row in enumerate(lists) for body in row]
    assert [row.tolist() for row in hits] == lists
    assert hits.counts.tolist() == hits.sum(1).tolist() == [len(row) for row in lists]
    assert hits.pairs().tolist() == pairs
    assert np.argwhere(hits.to_scipy().toarray()).tolist() == sorted(pairs)
    assert hits.distances is None


@given(lists_of_bodies, st.sampled_from([BODIES, 2**62]))
def test_sorting_carries_the_vectors(lists, size):
    plain = hits_of(lists, size)
    measured = hits_of(lists, size, vectors=plain.pairs() * 1.0)
    for hits in (plain, measured):
        assert [row.tolist() for row in sorted_hits(hits)] == [sorted(row) for row in lists]
    ordered = sorted_hits(measured)
    assert np.array_equal(ordered.vectors, ordered.pairs())


def test_values_must_fit():
    hits = hits_of([[0, 8], []])
    assert hits.sum(np.ones(20)).tolist() == [2, 0]
    with pytest.raises(ValueError, match="each id below 9"):
        hits.sum(np.ones(8))
    with pytest.raises(ValueError, match="each of the 9 points"):
        hits_of([[0]], by_row=True).sum(np.ones(10))
    with pytest.raises(ValueError, match="each of the 2 hits"):
        hits.argmin(np.ones(9), per_hit=True)
    with pytest.raises(ValueError, match="values row 1 is nan"):
        hits.mean([1e200, np.nan], per_hit=True)
    with pytest.raises(IndexError, match="query 2"):
        hits[2]
    hits.indices[0] = -5
    with pytest.raises(ValueError, match="were changed"):
        hits.argmax(np.ones(9))


@pytest.mark.parametrize(("each", "piece"), [(2, 10), (2, 1), (40_000, 10), (40_000, 1)])
def test_collecting_survives_full_buffers(each, piece):
    def fill(start, stop, keys, limit):
        total = 0
        for query in range(start, stop):
            for body in range(each):
                total = emit(keys, total, query, body + query, body % 2 == 0)
        return total

    keys = collect_pairs(*in_spans(fill, 2, piece), each, False, unpacks=False)
    offsets, indices = np.zeros(4, np.int64), np.empty(each, np.int64)
    group_keys(keys, offsets, indices)
    assert offsets[:-1].tolist() == [0, each // 2, each]
    assert indices.tolist() == [*range(0, each, 2), *range(1, each, 2)]
    with pytest.raises(TooManyPairs, match="max_pairs"):
        collect_pairs(*in_spans(fill, 2, piece), each - 1, False, unpacks=False)


@pytest.mark.parametrize("scale", [5e-324, 2.0**-530, 1.0, 2.0**320])
def test_directions_of_any_length_become_unit(scale):
    rays = as_rays([1, 1], np.array([[3, -4], [0, 0], [0, 1]]) * scale, 7)
    assert rays.directions.tolist() == [[0.6, -0.8], [0, 0], [0, 1]]
    assert rays.limits.tolist() == [7, 7, 7]


def test_rays_keep_their_leading_axes():
    rays = as_rays(np.ones((3, 1, 2)), [[2, 0], [0, 2]], np.inf)
    assert rays.shape == (3, 2)
    assert rays.directions.tolist() == [[1, 0], [0, 1]] * 3
    assert as_rays([], [1, 0], 1).shape == (0,)
    with pytest.raises(ValueError, match=r"origins \(3,\), directions \(2,\)"):
        as_rays(np.ones((3, 2)), np.ones((2, 2)), 1)
    with pytest.raises(ValueError, match="max_distance is -1"):
        as_rays([0, 0], [1, 0], -1)


def test_found_follows_the_indices():
    indices, distances, vectors = np.array([[4, -1]] * 3), np.array([[2, np.inf]] * 3), np.zeros((3, 2, 2))
    for result, shown in (
        (RayHits(indices, distances, vectors, vectors), "RayHits(3 x 2 rays, 3 found)"),
        (Nearest(indices, distances, vectors), "Nearest(3 queries, k=2, 3 found)"),
    ):
        copy = pickle.loads(pickle.dumps(result))
        assert (repr(copy), len(copy), copy.found.tolist()) == (shown, 3, [[True, False]] * 3)


@given(lists_of_bodies, st.sampled_from([(), (3,)]), st.booleans(), st.integers(0, 99))
def test_weights_and_complex_values_match_loops(lists, row, per_hit, seed):
    hits, rng = hits_of(lists), np.random.default_rng(seed)
    values = rng.integers(-2, 3, (BODIES, *row, 2)) @ [1, 1j]
    weights, given_values = (
        rng.integers(-1, 3, len(hits.indices)),
        values[hits.indices] if per_hit else values,
    )
    sums, means = (reduce(given_values, per_hit=per_hit, weights=weights) for reduce in (hits.sum, hits.mean))
    assert sums.dtype == means.dtype == np.complex128 and sums.shape == (len(lists), *row)
    for query, bodies in enumerate(hits):
        own = weights[hits.offsets[query] : hits.offsets[query + 1]]
        assert np.all(sums[query] == own @ values[bodies])
        assert np.allclose(means[query], sums[query] / own.sum() if own.sum() else 0)


@given(lists_of_bodies, st.integers(0, 99))
def test_where_keeps_the_flagged_hits(lists, seed):
    pairs = hits_of(lists).pairs()
    flags = np.random.default_rng(seed).random(len(pairs)) < 0.5
    for vectors in (pairs * 1.0, lambda hits: hits.pairs() * 1.0):
        kept = hits_of(lists, vectors=vectors).where(flags)
        assert len(kept) == len(lists)
        assert np.array_equal(kept.pairs(), pairs[flags]) and np.array_equal(kept.vectors, pairs[flags])
        assert np.allclose(kept.distances, np.hypot(*pairs[flags].T))


@given(lists_of_bodies, st.integers(0, 99))
def test_nearest_reduces_as_hits_do(lists, seed):
    hits, rng = hits_of(lists), np.random.default_rng(seed)
    indices = np.array([row + [-1] * (BODIES - len(row)) for row in lists], np.int64).reshape(-1, BODIES)
    distances = np.where(indices < 0, np.inf, rng.random(indices.shape))
    near, values = Nearest(indices, distances, None, BODIES), rng.random((BODIES, 2))
    for name in ("sum", "mean", "argmax", "argmin"):
        ours, theirs = getattr(near, name), getattr(hits, name)
        assert np.array_equal(ours(values), theirs(values))
        assert np.array_equal(ours(distances, per_hit=True), theirs(distances[near.found], per_hit=True))
    assert np.array_equal(
        near.mean(values, weights=distances), hits.mean(values, weights=distances[near.found])
    )
    assert np.array_equal(near.to_scipy().toarray(), hits.to_scipy().toarray())


def test_an_infinity_rules_a_body_out_or_wins():
    hits, scores = hits_of([[0, 1, 2], [0], [3, 1]], size=4), np.array([-np.inf, -1e300, -5, np.inf])
    assert hits.argmax(scores).tolist() == hits.argmin(-scores).tolist() == [2, -1, 3]
    with pytest.raises(ValueError, match="values row 0 is -inf"):
        hits.sum(scores)
    with pytest.raises(ValueError, match="values row 3 is nan"):
        hits.argmax([0, -np.inf, 0, np.nan])


def test_flags_weights_and_complex_values_must_fit():
    hits = hits_of([[0, 1], [1]], size=2)
    assert hits.mean([1, 1j]).tolist() == [0.5 + 0.5j, 1j] and hits.sum(1j, weights=2).tolist() == [4j, 2j]
    with pytest.raises(ValueError, match=r"flags has shape \(2,\)"):
        hits.where([True, False])
    with pytest.raises(ValueError, match=r"weights has shape \(2,\)"):
        hits.sum([1, 2], weights=[1, 2])
    with pytest.raises(ValueError, match="weights row 2 is inf"):
        hits.mean([1, 2], weights=[1, 2, np.inf])
    with pytest.raises(ValueError, match="values row 1"):
        hits.sum([1, complex(0, np.nan)])
    with pytest.raises(TypeError, match="no order"):
        hits.argmax([1, 1j])
    near = Nearest(np.array([[0, -1], [1, 0]]), None, None)
    with pytest.raises(ValueError, match="weights row 1"):
        near.sum([1, 2], weights=[[1, np.nan], [1, np.nan]])
    with pytest.raises(ValueError, match=r"each place of \(2, 2\)"):
        near.sum([1, 2, 3], per_hit=True)


def test_sparse_indices_are_narrow_where_they_fit():
    narrow, wide = hits_of([[1], [0]]).to_scipy(), hits_of([[2**31]], size=2**32).to_scipy()
    assert narrow.indices.dtype == narrow.indptr.dtype == np.int32
    assert wide.indices.tolist() == [2**31]


@given(st.integers(0, 99), st.sampled_from([1, 5]))
def test_sums_of_long_short_and_empty_lists_match_loops(seed, width):
    rng = np.random.default_rng(seed)
    lists = [rng.integers(0, BODIES, count) for count in rng.choice([0, 0, 1, 7, 512, 1024, 3000], 12)]
    values = rng.integers(-9, 9, (BODIES, width))
    assert np.array_equal(hits_of(lists).sum(values), [values[bodies].sum(0) for bodies in lists])
