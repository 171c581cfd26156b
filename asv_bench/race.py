"""Races mini2d against its peers and its own goals, on one thread.

    pip install ".[bench]"
    python asv_bench/race.py [GROUP ...] [--files SET.npz ...]

Prints a Markdown table, and exits with 1 if a ratio is under its floor or a group cannot run.
"""

import argparse
import importlib
import os
import sys
import traceback
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # before any peer loads
os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"

import numpy as np
from groups import nearest, pairs
from harness import HEADER

import mini2d


def find_groups():
    """The modules of `groups`, by name. Each has a docstring, and a `rows()` that yields `Row`s."""
    names = sorted(path.stem for path in Path(__file__).with_name("groups").glob("[a-z]*.py"))
    return {name: importlib.import_module(f"groups.{name}") for name in names}


def file_rows(paths):
    for path in paths:
        boxes = mini2d.io.read_boxes(path)
        if np.array_equal(boxes[:, :2], boxes[:, -2:]):
            yield nearest.row(path.stem, 1.5, [boxes[:, :2].copy()])
        else:
            yield pairs.row(path.stem, [boxes])


def run(jobs):
    """Print the rows of each named job, and return what fell short."""
    short = []
    print(HEADER)
    for name, rows in jobs.items():
        mini2d.set_num_threads(1)
        try:
            for row in rows():
                print(row, flush=True)
                if row.is_short:
                    short.append(f"{row.case}: {row.ratio:.3g} is under {row.floor:.3g}")
        except Exception as error:
            traceback.print_exc()
            short.append(f"{name} stopped: {error!r}")
    return short


def main():
    groups = find_groups()
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0],
        epilog="groups:\n" + "\n".join(f"  {n:14}{g.__doc__.splitlines()[0]}" for n, g in groups.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="all of them, if nothing is named")
    parser.add_argument("--files", nargs="+", type=Path, help="boxes or points of your own")
    args = parser.parse_args()
    if unknown := [name for name in args.groups if name not in groups]:
        parser.error(f"no such group: {', '.join(unknown)}; choose from {', '.join(groups)}")
    jobs = {name: groups[name].rows for name in (args.groups if args.groups or args.files else groups)}
    if args.files:
        jobs["--files"] = partial(file_rows, args.files)
    short = run(jobs)
    print("", *([f"- {line}" for line in short] or ["Every floor holds."]), sep="\n")
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main())
