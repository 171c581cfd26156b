"""Compile every kernel now, on all cores, so that no later program pauses.

With --bundle, compile them for a baseline processor into a folder that a frozen game can carry.
"""

import argparse
import contextlib
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from mini2d._cli.progress import Progress
from mini2d._runtime.processors import BASELINES, baselines_within


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="only these, as the bar names them")
    parser.add_argument(
        "--bundle", type=Path, metavar="FOLDER", help="write kernels to ship into this folder"
    )
    parser.add_argument(
        "--cpu", choices=BASELINES, help="the bundle's processor (default: the first that runs here)"
    )


def run(args: argparse.Namespace) -> None:
    from mini2d._startup.warmup import STAGES

    if unknown := [name for name in args.stages if name not in STAGES]:
        raise ValueError(f"there is no stage {unknown[0]!r}; give some of {', '.join(STAGES)}")
    if args.cpu and not args.bundle:
        raise ValueError("--cpu is for a bundle; give --bundle FOLDER too")
    stages, start = [name for name in STAGES if name in (args.stages or STAGES)], time.perf_counter()
    folder = _bundle(stages, args.bundle, args.cpu) if args.bundle else _fill_cache(stages)
    print(f"The kernels are in {folder}. That took {time.perf_counter() - start:.0f} s.")


def _fill_cache(stages: list[str]) -> Path | str:
    try:
        from mini2d._runtime.cache import cache_folder
    except (ImportError, AttributeError):
        _compile(stages)
        return "numba's cache"
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"{folder}: {error.strerror}; set NUMBA_CACHE_DIR to a writable folder") from None
    _compile(stages)
    return folder


def _bundle(stages: list[str], bundle: Path, processor: str | None) -> Path:
    from numba.core.registry import cpu_target

    possible = baselines_within(cpu_target.target_context.codegen().magic_tuple()[2])
    processor = processor or possible[0]
    if processor not in possible:
        raise ValueError(f"this machine cannot run code for {processor}; give --cpu {possible[0]}")
    folder = bundle / processor
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        _compile(
            stages, NUMBA_CACHE_DIR=cache, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=BASELINES[processor]
        )
        fresh = list(Path(cache, "mini2d").glob("*.nbc"))
        if not fresh:
            raise OSError("no kernel could be saved, so there is nothing to bundle")
        for stale in list(folder.glob("*.nbc")):
            stale.unlink()
        for file in fresh:
            shutil.copyfile(file, folder / file.name)
    return folder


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


def _compile(stages: list[str], **settings: str) -> None:
    """numba compiles one function at a time, so each core gets a process. They share through the cache."""
    import multiprocessing
    from concurrent import futures

    from mini2d._runtime.threads import get_num_threads
    from mini2d._startup.warmup import STAGES

    others = set(multiprocessing.active_children())
    workers, spawn = min(len(stages), get_num_threads()), multiprocessing.get_context("spawn")
    leave_ctrl_c_to_us = signal.signal, (signal.SIGINT, signal.SIG_IGN)
    with (
        _environment(MINI2D_QUIET="1", **settings),
        Progress("Kernels") as progress,
        futures.ProcessPoolExecutor(workers, spawn, *leave_ctrl_c_to_us) as pool,
    ):
        try:
            left = {pool.submit(STAGES[name]): name for name in stages}
            while left:
                progress.show(1 - len(left) / len(stages), ", ".join(list(left.values())[: min(workers, 4)]))
                for job in futures.wait(left, return_when=futures.FIRST_COMPLETED).done:
                    job.result()
                    del left[job]
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            if isinstance(error, futures.BrokenExecutor):
                raise OSError("a worker was killed; if memory is short, set MINI2D_NUM_THREADS=1") from None
            raise
