"""Runs the warm-up's stages on all cores, to fill the cache or to build a bundle.

numba compiles one function at a time, so each core gets a process. They share their work through the cache.
"""

import contextlib
import gc
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from pathlib import Path

from mini2d._runtime import cache
from mini2d._runtime.threads import get_num_threads
from mini2d._startup.warmup import STAGES

Report = Callable[[float, str], object]  # takes the share that is done, and the stages that are running


def fill_cache(stages: Sequence[str], report: Report) -> Path:
    """Compile what neither the bundle nor the cache holds yet. Returns the folder that has the kernels."""
    if cache.bundle_misfit() is None:
        folder = cache.BUNDLE
    else:
        try:
            folder = cache.make_cache_folder()
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(
                f"{cache.cache_folder()}: {error.strerror}; set NUMBA_CACHE_DIR to a writable folder"
            ) from None
    _run_stages(stages, report)
    if len(stages) == len(STAGES):
        cache.mark_complete()
    return folder


def build_bundle(bundle: Path, processor: str | None, stages: Sequence[str], report: Report) -> Path:
    """Put kernels for a baseline processor, by default the fastest that runs here, into its folder."""
    possible = [name for name in cache.BASELINES if name in cache.usable_processors()]
    processor = processor or possible[0]
    if processor not in possible:
        raise ValueError(f"this machine cannot run code for {processor}; give --cpu {' or '.join(possible)}")
    folder = bundle / processor
    folder.mkdir(parents=True, exist_ok=True)
    target = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": cache.BASELINES[processor]}
    with tempfile.TemporaryDirectory() as scratch, _environment(NUMBA_CACHE_DIR=scratch, **target):
        entries = _run_stages(stages, report)
        cache.write_bundle(folder, entries, is_complete=len(stages) == len(STAGES))
    return folder


def build_in_place() -> None:
    """Build the bundle inside this copy of the package, as the build of a wheel does."""

    def report(share: float, running: str) -> None:
        print(f"compiling kernels: {share:4.0%}  {running}", flush=True)

    build_bundle(cache.BUNDLE, None, list(STAGES), report)


@contextlib.contextmanager
def _environment(**settings: str) -> Iterator[None]:
    before = os.environ.copy()
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    gc.set_threshold(200_000)  # or it walks the compiler's millions of objects over and over
    cache.withhold_notice()
    cache.is_first_frame_due = False


def _run_stage(name: str) -> list[cache.Entry]:
    STAGES[name]()
    return cache.entries_in_use


def _run_stages(stages: Sequence[str], report: Report) -> set[cache.Entry]:
    """Returns the kernels that they use."""
    entries: set[cache.Entry] = set()
    others = set(multiprocessing.active_children())
    workers = min(len(stages), get_num_threads())
    with futures.ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker) as pool:
        try:
            left = {pool.submit(_run_stage, name): name for name in stages}
            while left:
                report(1 - len(left) / len(stages), ", ".join(list(left.values())[: min(workers, 4)]))
                for job in futures.wait(left, return_when=futures.FIRST_COMPLETED).done:
                    entries.update(job.result())
                    del left[job]
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            if isinstance(error, futures.BrokenExecutor):
                raise OSError("a worker was killed; if memory is short, set MINI2D_NUM_THREADS=1") from None
            raise
    return entries
