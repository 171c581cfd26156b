"""`arena=` on the functions on arrays, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mini2d import ANY_ARENA, boxes_from_centers, overlap_pairs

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
    assert len(overlap_pairs(pile, pile, arena=1)) == 0


def test_bad_arenas_of_boxes_are_named():
    boxes = np.zeros((3, 4))
    with pytest.raises(ValueError, match=r"^arena has shape"):
        overlap_pairs(boxes, arena=[1, 2])
    with pytest.raises(TypeError, match=r"^other_arena row 1 holds 0\.5"):
        overlap_pairs(boxes, boxes, other_arena=[0, 0.5, 1])
    with pytest.raises(ValueError, match="other_arena is given without others"):
        overlap_pairs(boxes, other_arena=1)
