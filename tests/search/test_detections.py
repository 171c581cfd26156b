"""IoU against shapely, and non-maximum suppression against the textbook loop."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mini2d import TooManyPairs, non_max_suppression, overlap_pairs, pair_iou

seeds = st.integers(0, 2**32)


def some_boxes(rng, count):
    """Some on a lattice, where IoUs equal the threshold and boxes may have no area."""
    lows, sizes = rng.uniform(0, rng.choice([2, 30]), (count, 2)), rng.uniform(0, 6, (count, 2))
    return np.round(np.hstack([lows, lows + sizes]), rng.choice([0, 9]))


def naive_ious(boxes, others):
    first, second = shapely.box(*boxes.T)[:, None], shapely.box(*others.T)
    shared = shapely.area(shapely.intersection(first, second))
    union = shapely.area(first) + shapely.area(second) - shared
    return np.divide(shared, union, out=np.zeros_like(union), where=union > 0)


@given(seeds)
def test_ious_match_shapely(seed):
    rng = np.random.default_rng(seed)
    boxes, others = some_boxes(rng, 12), some_boxes(rng, 7)
    for second, given_second in (boxes, None), (others, others):
        pairs = np.argwhere(np.ones((len(boxes), len(second))))
        np.testing.assert_allclose(
            pair_iou(boxes, pairs, given_second), naive_ious(boxes, second).ravel(), atol=1e-9
        )


@given(seeds, st.sampled_from([0, 1, 9, 300]), st.sampled_from([0, 0.25, 0.5, 0.8, 1]))
def test_suppression_matches_the_textbook_loop(seed, count, threshold):
    rng = np.random.default_rng(seed)
    boxes, scores = some_boxes(rng, count), rng.integers(-2, rng.choice([0, 1000]), count)
    images = rng.integers(-1, rng.choice([0, 3]), count)
    ious, kept = pair_iou(boxes, np.argwhere(np.ones((count, count)))).reshape(count, count), []
    for row in np.argsort(-scores, kind="stable"):
        if not ((ious[row, kept] > threshold) & (images[kept] == images[row])).any():
            kept.append(row)
    found = non_max_suppression(boxes, scores, threshold, arena=images)
    assert found.dtype == np.int64 and found.tolist() == kept


def test_a_long_chain_keeps_every_other_box():
    chain = np.arange(100_000)[:, None] * [1, 0, 1, 0] + [0, 0, 4, 4]
    assert np.array_equal(non_max_suppression(chain, np.arange(100_000)), np.arange(99_999, 0, -2))


def test_bad_arguments_are_named():
    boxes = [[0, 0, 1, 1]] * 3
    assert pair_iou(boxes, overlap_pairs(boxes, []), []).shape == (0,)
    with pytest.raises(
        ValueError, match=r"pairs row 1 is \[2, 1\]; give rows of the 3 boxes and the 1 others"
    ):
        pair_iou(boxes, [[2, 0], [2, 1]], boxes[:1])
    with pytest.raises(ValueError, match=r"pairs row 0 is \[-1, 1\]"):
        pair_iou(boxes, [[-1, 1]])
    with pytest.raises(ValueError, match="scores row 1 is nan"):
        non_max_suppression(boxes, [1, np.nan, 1])
    with pytest.raises(ValueError, match=r"scores has shape \(2,\)"):
        non_max_suppression(boxes, [1, 2])
    with pytest.raises(ValueError, match="iou is 50"):
        non_max_suppression(boxes, [1, 2, 3], 50)
    with pytest.raises(TooManyPairs):
        non_max_suppression(boxes, [1, 2, 3], max_pairs=2)
