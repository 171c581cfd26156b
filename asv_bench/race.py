"""Races mini2d against its peers, its last release and its own goals, on one thread.

    pip install ".[bench]"
    python asv_bench/race.py [TOPIC | TOPIC.RACE ...] [--files SET.npz ...]

Prints a Markdown table, and exits with 1 if a ratio is under its floor or a race fails.
"""

import argparse
import importlib
import os
import pkgutil
import sys
import traceback
from functools import partial
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # before any peer loads
os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"

import numpy as np

import benchmarks
import mini2d
from benchmarks import pairs, search
from benchmarks.harness import HEADER


def find_races():
    """The `race_` functions of every topic, by names such as "pairs.peers"."""
    races = {}
    for topic in pkgutil.iter_modules(benchmarks.__path__):
        for name, function in vars(importlib.import_module(f"benchmarks.{topic.name}")).items():
            if name.startswith("race_"):
                races[f"{topic.name}.{name.removeprefix('race_')}"] = function
    return races


def race_files(paths):
    for path in paths:
        boxes = mini2d.io.read_boxes(path)
        if np.array_equal(boxes[:, :2], boxes[:, -2:]):
            yield search.nearest_beside_peers(path.stem, 1.5, [boxes[:, :2].copy()])
        else:
            yield pairs.beside_peers(path.stem, [boxes])


def run(races):
    """Print the rows of each race, and then what was skipped or fell short. Return whether all held."""
    skipped, short = [], []
    print(HEADER)
    for name, race in races.items():
        mini2d.set_num_threads(1)
        try:
            for row in race():
                print(row, flush=True)
                if row.is_short:
                    short.append(f"{row.case}: {row.ratio:.3g} is under {row.floor:.3g}")
        except NotImplementedError as reason:
            skipped.append(f"{name} was skipped: {reason}")
        except Exception as error:
            traceback.print_exc()
            short.append(f"{name} stopped: {error!r}")
    print("", *([f"- {line}" for line in skipped + short] or ["Every floor holds."]), sep="\n")
    return not short


def main():
    races = find_races()
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0],
        epilog="races:\n" + "\n".join(f"  {name:28}{race.__doc__}" for name, race in races.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="TOPIC[.RACE]", help="all of them, if nothing is named")
    parser.add_argument("--files", nargs="+", type=Path, help="boxes or points of your own")
    args = parser.parse_args()

    chosen = {} if args.names or args.files else races
    for wanted in args.names:
        matches = {name: race for name, race in races.items() if wanted in (name, name.partition(".")[0])}
        if not matches:
            parser.error(f"no race is called {wanted}; --help lists them")
        chosen |= matches
    if args.files:
        chosen["--files"] = partial(race_files, args.files)
    return 0 if run(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
