"""A flood of hits is refused from a sample of the queries, and a batch that fits never is."""

import numpy as np
import pytest

from mini2d import TooManyPairs, World
from mini2d._collision.queries import batch

ASKS = {
    "query": lambda world, points, **limit: world.query(points, **limit),
    "within": lambda world, points, **limit: world.within(points, 1, direction=(1, 0), half_angle=1, **limit),
    "overlap": lambda world, points, **limit: world.overlap(points, [(0, 0), (1, 0), (0, 1)], **limit),
    "raycast_all": lambda world, points, **limit: world.raycast_all(points, (0, 1), **limit),
}


def heap(count):
    world = World()
    world.add_circles(np.zeros((count, 2)), 1)
    return world


@pytest.mark.parametrize("name", ASKS)
def test_a_flood_is_refused_without_being_counted(name, monkeypatch):
    verdicts, is_flood = [], batch._is_flood
    monkeypatch.setattr(batch, "_HITS_BEFORE_SAMPLING", 1000)
    monkeypatch.setattr(batch, "_is_flood", lambda *given: verdicts.append(is_flood(*given)) or verdicts[-1])
    with pytest.raises(TooManyPairs, match="max_pairs=100,000,000"):
        ASKS[name](heap(2000), np.zeros((200_000, 2)))
    assert verdicts == [True]


@pytest.mark.parametrize("name", ASKS)
def test_the_limit_is_still_exact(name, monkeypatch):
    monkeypatch.setattr(batch, "_HITS_BEFORE_SAMPLING", 100)
    world, points = heap(20), np.zeros((5000, 2))
    points[::2] = 99
    assert ASKS[name](world, points, max_pairs=50_000).counts.tolist() == [0, 20] * 2500
    with pytest.raises(TooManyPairs):
        ASKS[name](world, points, max_pairs=49_999)


@pytest.mark.parametrize("share", [1, 0.9, 0.5, 0.01])
def test_hits_that_just_fit_are_no_flood_however_they_are_spread(share):
    for queries in range(3000, 3010):
        counts = (np.arange(queries) < share * queries) * 1000
        assert not batch._is_flood(counts.item, queries, counts.sum())
        assert share < 0.5 or batch._is_flood(counts.item, queries, counts.sum() // 3)
