"""Keys are sorted as numpy sorts them, however they are spread over the rows."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mini2d._spatial.collect import sort_few, sort_keys


@given(st.integers(0, 2**32), st.integers(1, 900), st.integers(0, 3000), st.sampled_from([1, 1.5, 20]))
def test_keys_come_out_as_from_numpy(seed, rows, count, skew):
    rng = np.random.default_rng(seed)
    firsts = (rng.random(count) ** skew * rows).astype(np.uint64)
    keys = firsts << np.uint64(32) | rng.integers(0, rng.choice([2, 2**32]), count, np.uint64)
    counted, by_shell = keys.copy(), keys.copy()
    sort_keys(counted, rows)
    sort_few(by_shell)
    assert_array_equal(counted, np.sort(keys))
    assert_array_equal(by_shell, np.sort(keys))
