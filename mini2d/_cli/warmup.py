"""Compile every kernel now, on all cores, so that no later program pauses.

With --bundle, compile them for a baseline processor into a folder that a frozen game can carry.
"""

import argparse
import time
from pathlib import Path

from mini2d._cli.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="only these, as the bar names them")
    parser.add_argument(
        "--bundle", type=Path, metavar="FOLDER", help="write kernels to ship into this folder"
    )
    parser.add_argument(
        "--cpu",
        help="the bundle's processor: x86-64-v3, x86-64-v2 or generic (default: the first that runs here)",
    )


def run(args: argparse.Namespace) -> None:
    from mini2d._startup.precompile import build_bundle, fill_cache
    from mini2d._startup.warmup import STAGES

    if unknown := [name for name in args.stages if name not in STAGES]:
        raise ValueError(f"there is no stage {unknown[0]!r}; give some of {', '.join(STAGES)}")
    if args.cpu and not args.bundle:
        raise ValueError("--cpu is for a bundle; give --bundle FOLDER too")
    stages = [name for name in STAGES if name in (args.stages or STAGES)]
    start = time.perf_counter()
    with Progress("Kernels") as progress:
        if args.bundle:
            folder = build_bundle(args.bundle, args.cpu, stages, progress.show)
        else:
            folder = fill_cache(stages, progress.show)
    print(f"The kernels are in {folder}. That took {time.perf_counter() - start:.0f} s.")
