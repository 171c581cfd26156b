"""`decompose` beside shapely's constrained triangulation, and how its cost a vertex grows."""

from functools import partial

from benchmarks.outlines import OUTLINES
from harness import TIE, beside

import mini2d


def rows():
    import shapely

    for name, make in OUTLINES.items():
        for count in (200, 2000):
            rings = make(count)
            theirs = partial(shapely.constrained_delaunay_triangles, shapely.Polygon(*rings))
            yield beside(f"{name} of {count:,}", TIE, partial(mini2d.decompose, *rings), "shapely", theirs)
        large, small = (partial(mini2d.decompose, *make(count)) for count in (100_000, 10_000))
        yield beside(
            f"{name} of 100,000, a vertex", 0.4, large, "of 10,000", small, per=(100_000, 10_000), unit="µs"
        )
