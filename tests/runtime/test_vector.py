import numpy as np
from hypothesis import given
from numba import int32, uint32, uint64
from numpy.testing import assert_array_equal
from pair_oracles import generators

from mini2d._runtime import vector as v
from mini2d._runtime.kernels import kernel
from mini2d._spatial.collect import counting_from, hits_first

_zipped = v.shuffle(0, 8, 1, 9, 2, 10, 3, 11)


@kernel
def on_floats(first, second, out):
    a, b = v.load(first, 0, 8), v.load(second, 0, 8)
    v.store(out, 0, (a + b) * a - 2 / b)
    v.store(out, 8, v.where(a < b, v.sqrt(a * a), -1))
    v.store(out, 16, v.minimum(a, b) + v.maximum(a, 0))
    v.store(out, 24, v.convert(v.convert(a, int32), np.float64))
    v.store(out, 32, _zipped(a, b))
    return v.bits(a <= b), v.bits((a != b) & (a > 0)), v.lane(b, 5)


@kernel
def on_integers(places, hits, counts, out):
    at = v.load(places, 0, 8)
    v.store(out, 0, v.tally(counts, at))
    v.store(out, 8, v.gather(counts, at))
    v.store(out, 16, hits_first(counting_from(10), hits))
    v.store(out, 24, v.reinterpret(v.reinterpret(at, uint64) >> 32, uint32))
    v.scatter(out, at + 32, counting_from(1))
    return v.count_bits(hits), v.lowest_bit(hits)


def as_bits(flags):
    return sum(1 << lane for lane in np.flatnonzero(flags).tolist())


@given(generators)
def test_float_vectors_match_numpy(rng):
    (a, b), out = rng.choice([-7.5, -1.25, 0.1, 3, 1e6], (2, 8)), np.empty((5, 8))
    assert on_floats(a, b, out) == (as_bits(a <= b), as_bits((a != b) & (a > 0)), b[5])
    expected = [
        (a + b) * a - 2 / b,
        np.where(a < b, abs(a), -1),
        np.minimum(a, b) + np.maximum(a, 0),
        np.trunc(a),
    ]
    assert_array_equal(out, [*expected, np.column_stack([a, b]).ravel()[:8]])


@given(generators)
def test_integer_vectors_match_plain_loops(rng):
    places, hits = rng.integers(0, 8, 8, np.uint32), int(rng.integers(1, 256))
    counts, out = np.zeros(8, np.uint32), np.zeros((5, 8), np.uint32)
    chosen = [lane for lane in range(8) if hits >> lane & 1]
    assert on_integers(places, np.uint64(hits), counts, out) == (len(chosen), chosen[0])
    assert out[0].tolist() == [places[:lane].tolist().count(places[lane]) for lane in range(8)]
    assert_array_equal(out[1], np.bincount(places, minlength=8)[places])
    assert out[2, : len(chosen)].tolist() == [10 + lane for lane in chosen]
    assert out[3].tolist() == [value for odd in places[1::2] for value in (odd, 0)]
    last_writer = {place: lane + 1 for lane, place in enumerate(places.tolist())}
    assert out[4].tolist() == [last_writer.get(place, 0) for place in range(8)]
