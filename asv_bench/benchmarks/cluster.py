"""`mini2d.dask` on generated boxes. asv tracks it on Dask's synchronous scheduler."""

import contextlib
import sys
import time
from functools import partial

import numpy as np

import mini2d
from benchmarks.harness import Row, require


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
        self.in_turn = partial(dask.config.set, scheduler="sync")
        with self.in_turn():
            self.boxes = lazy_boxes(1_000_000, 250_000).persist()
            count_rows(mini2d.dask.overlap_pairs(self.boxes[:1000]))

    def time_overlap_pairs(self):
        with self.in_turn():
            count_rows(mini2d.dask.overlap_pairs(self.boxes, rows_per_part=125_000))


@contextlib.contextmanager
def local_cluster(memory_limit):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "env": {"MINI2D_NUM_THREADS": "1"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **options) as cluster,
        Client(cluster) as client,
    ):
        count_rows(
            mini2d.dask.overlap_pairs(lazy_boxes(400_000, 100_000), rows_per_part=100_000)
        )  # loads the kernels
        yield client


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def race_sjoin(n=5_000_000):
    """Beside dask-geopandas. Both start from shuffled rows in two workers' memory, and count the pairs."""
    import dask
    import dask.dataframe as dd
    import dask_geopandas  # noqa: F401
    import geopandas
    import shapely
    from distributed import wait

    def polygons(boxes):
        return geopandas.GeoDataFrame(geometry=shapely.box(*boxes.T))

    def join(table):
        table = table.spatial_shuffle().persist()
        return len(table.sjoin(table))

    with local_cluster(memory_limit=None):
        boxes = lazy_boxes(n, n // 10).persist()
        wait(boxes)
        pairs, ours = timed(lambda: count_rows(mini2d.dask.overlap_pairs(boxes)))
        frames = [dask.delayed(polygons)(chunk) for chunk in boxes.to_delayed().ravel()]
        table = dd.from_delayed(frames, meta=polygons(np.empty((0, 4)))).persist()
        wait(table)
        joined, theirs = timed(lambda: join(table))
    assert joined == 2 * pairs + n, "sjoin gives another answer"  # both ways round, and each box with itself
    yield Row(f"cluster: {n:,} boxes", ours, "dask-geopandas", theirs, 20, "s")


def race_past_memory(n=50_000_000):
    """Two workers of 1 GB each, and 1.6 GB of boxes."""

    def peak_bytes():
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    with local_cluster(memory_limit="1GB") as client:
        workers = client.run(peak_bytes).keys()
        pairs, seconds = timed(lambda: count_rows(mini2d.dask.overlap_pairs(lazy_boxes(n))))
        peaks = client.run(peak_bytes)
    assert peaks.keys() == workers, "a worker was restarted"
    assert abs(pairs - n) < 10 * n**0.5, "the scene has about one pair for each box"
    yield Row(f"cluster: {n:,} boxes, {pairs:,} pairs", seconds, unit="s")
    yield Row(
        f"cluster: a worker's peak for {n:,} boxes", max(peaks.values()) / 1e6, "its limit", 1000, 1, "MB"
    )
