"""`mini2d.dask` on generated boxes. asv tracks its own work, on Dask's synchronous scheduler."""

import functools

import numpy as np

import mini2d
from benchmarks.common import require


def _chunk(side, block_info):
    place = block_info[None]
    rng, count = np.random.default_rng(place["chunk-location"][0]), place["chunk-shape"][0]
    lows = rng.random((count, 2)) * side
    return np.hstack([lows, lows + rng.uniform(0.5, 1.5, (count, 2))])


def lazy_boxes(n, rows_per_chunk=500_000):
    """Boxes in no order of space, with about one pair each. Workers make each chunk as it is needed."""
    import dask.array as da

    def chunk(block_info=None):
        return _chunk(np.sqrt(2 * n), block_info)

    chunks = da.core.normalize_chunks((rows_per_chunk, 4), (n, 4))
    return da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 4)))


def count_rows(pairs):
    """The length of a lazy result, without bringing it to the client."""
    import dask

    return sum(dask.compute(*map(dask.delayed(len), pairs.to_delayed().ravel())))


class Partitioned:
    def setup(self):
        require("dask.overlap_pairs")
        try:
            import dask.dataframe
        except ImportError:
            raise NotImplementedError("the dask extra is not installed") from None
        self.in_turn = functools.partial(dask.config.set, scheduler="sync")
        with self.in_turn():
            self.boxes = lazy_boxes(1_000_000, 250_000).persist()
            count_rows(mini2d.dask.overlap_pairs(self.boxes[:1000]))

    def time_overlap_pairs(self):
        with self.in_turn():
            count_rows(mini2d.dask.overlap_pairs(self.boxes, rows_per_part=125_000))
