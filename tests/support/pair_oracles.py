"""The naive answer to every question about pairs of boxes, and scenes that are hard to get right."""

import numpy as np
from hypothesis import strategies as st

import mini2d


def touching(boxes, others):
    a, b = np.asarray(boxes, float)[:, None], np.asarray(others, float)[None]
    return (
        (a[..., 0] <= b[..., 2])
        & (b[..., 0] <= a[..., 2])
        & (a[..., 1] <= b[..., 3])
        & (b[..., 1] <= a[..., 3])
    )


def naive_pairs(boxes, allowed=True):
    return np.argwhere(np.triu(touching(boxes, boxes) & allowed, 1))


def meeting(first, second):
    """Which bodies may meet, given dicts with a layer, mask and arena for each."""
    a = {name: values[:, None] for name, values in first.items()}
    roaming = (a["arena"] == mini2d.ANY_ARENA) | (second["arena"] == mini2d.ANY_ARENA)
    same_arena = roaming | (a["arena"] == second["arena"])
    return same_arena & (a["layer"] & second["mask"] != 0) & (a["mask"] & second["layer"] != 0)


def crowd(rng, n):
    """One crowd of random place, scale, shape and density, at times on a lattice."""
    scale = 10.0 ** rng.choice([0, 0, 0, 0, -3, 4, -12, -310, 90])
    home = rng.choice([0, 0, 0, 1, -1], 2) * rng.choice([10, 300, 1e9, 1e17, 1e99])
    extent = rng.choice([0, 1, 30, 30, 100, 1000], 2)
    sizes = rng.choice([0, 0.01, 1, 1, 3, 1000], 2) * (
        rng.pareto(1.5, (n, 2)) if rng.random() < 0.3 else rng.random((n, 2))
    )
    corners = rng.random((n, 1 if rng.random() < 0.15 else 2)) * extent
    if rng.random() < 0.4:
        corners, sizes = np.round(corners), np.ceil(sizes)
    return np.hstack([home + corners * scale, home + (corners + sizes) * scale])


def hard_scene(rng, n):
    shares = rng.multinomial(n, rng.dirichlet(np.full(rng.integers(1, 6), 0.7)))
    boxes = np.vstack([crowd(rng, share) for share in shares])
    return rng.permutation(boxes) if rng.random() < 0.7 else boxes


def random_filters(rng, n):
    """Layers, masks and arenas, from a few kinds of body or from many."""
    palette = np.array(
        [1, 2, 4, 3, 1 << 31, 1 << 63, 0, mini2d.ALL, mini2d.ALL - 1, mini2d.ALL - 2], np.uint64
    )
    if rng.random() < 0.3:
        palette = np.uint64(1) << np.arange(64, dtype=np.uint64)
    kinds = rng.integers(0, rng.choice([1, 2, 4, 200]), n)
    arenas = rng.choice([0, 0, 1, 7, mini2d.ANY_ARENA, -1, 2**62, -(2**63)], rng.choice([1, 1, 2, 5]))
    return {
        "layer": rng.choice(palette, 200)[kinds],
        "mask": rng.choice(palette, 200)[kinds],
        "arena": rng.choice(arenas, n) if rng.random() < 0.85 else rng.integers(-1, n // 3 + 1, n),
    }


generators = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.sampled_from([0, 1, 2, 7, 8, 9, 40, 150, 330, 700, 1200])
