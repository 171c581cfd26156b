"""`mini2d.dask` on two worker processes: beside dask-geopandas, and on more boxes than they can hold."""

import contextlib
import time

import numpy as np
from benchmarks.cluster import count_rows, lazy_boxes
from harness import Row

import mini2d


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


def beside_sjoin(n=5_000_000):
    """Both sides start from rows in the workers' memory, in no order of space, and count the pairs."""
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
    yield Row(f"cluster: {n:,} boxes", ours, "dask-geopandas", theirs, 5, "s")


def past_memory(n=50_000_000):
    """Each worker may use 1 GB, and the boxes take 1.6 GB."""

    def peak_bytes():
        import resource
        import sys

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


def rows():
    yield from beside_sjoin()
    yield from past_memory()
