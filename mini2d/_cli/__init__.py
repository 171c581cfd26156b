"""The `mini2d` command: its arguments, and how it reports errors.

Each subcommand is a function of its own name, in the module that `_COMMANDS` gives. That module is imported
only to run it, so `--help` needs no numpy and is instant. A subcommand fails by raising ValueError, OSError
or ImportError, which `main` prints as one line.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import mini2d

INDEXES = {"grid": "Grid", "quadtree": "QuadTree", "kdtree": "KDTree", "bvh": "BVH", "sweep": "SweepAndPrune"}
SWITCHES = {
    "boxes": "draw bounding boxes",
    "cells": "draw a grid, coloured by the bodies in each cell",
    "pairs": "join candidate pairs",
    "contacts": "mark a saved world's contacts and their normals",
    "y_down": "let y grow down the page",
}
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def _table_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Add FILE and the options that say how to read it."""
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?" if optional else None,
        help="boxes or points as .npy, .npz or delimited text; - is standard input",
    )
    parser.add_argument(
        "--columns",
        metavar="NAMES",
        help="names for the columns in order, as in id,x,y,w,h, or picks, as in x=head_x,y=head_y",
    )
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the text leaves it open"
    )


def _pairs_arguments(parser: argparse.ArgumentParser) -> None:
    """List the pairs of boxes or points that touch.

    The result is CSV under the header i,j: row numbers from 0, with i < j, in order.
    --keep and --distance add columns to it.
    """
    _table_arguments(parser)
    parser.add_argument(
        "--radius", metavar="R", type=float, help="pair points, or the nearest edges of boxes, up to R apart"
    )
    for option, about in (
        ("--by", "pair only rows that agree in this column, such as a frame or an image"),
        ("--keep", "also write this column of both rows, such as an id"),
    ):
        parser.add_argument(
            option, metavar="COLUMN", action="append", default=[], help=f"{about}; repeatable"
        )
    parser.add_argument("--distance", action="store_true", help="also write how far apart the two rows are")
    parser.add_argument(
        "-o", "--output", metavar="OUT", default="-", help="a .csv or .npy file (default: -, standard output)"
    )
    parser.add_argument("--max-pairs", metavar="N", type=int, help="refuse more (default: 100 million)")


def _plot_arguments(parser: argparse.ArgumentParser) -> None:
    """Draw a box file, a Tiled map or a saved world.

    Maps are drawn with y down. To see why a scene is slow, try --cells and --pairs.
    """
    _table_arguments(parser)
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="a .png, .svg or .pdf file")
    for name, about in SWITCHES.items():
        parser.add_argument("--" + name.replace("_", "-"), action="store_true", help=about)
    parser.add_argument("--index", choices=INDEXES, help="draw this index over a box file")
    parser.add_argument(
        "--layer", metavar="NAME", action="append", help="draw this layer of a map; repeatable"
    )
    parser.add_argument("--arena", metavar="N", type=int, help="draw this arena of a saved world")
    parser.add_argument(
        "--view", nargs=4, type=float, metavar=("XMIN", "YMIN", "XMAX", "YMAX"), help="the region to show"
    )


def _bench_arguments(parser: argparse.ArgumentParser) -> None:
    """Time three ways to find pairs: BruteForce, overlap_pairs and Broadphase.

    Broadphase indexes its static bodies once and never pairs them with each other. In a file, every 50th
    body counts as moving. BruteForce takes quadratic time, so it gets only the start of a large file.
    """
    _table_arguments(parser, optional=True)


def _demo_arguments(parser: argparse.ArgumentParser) -> None:
    """Run a small game, and show what a frame costs.

    A scripted player runs the scene with no window. With --play, you do, which needs pygame-ce.
    """
    parser.add_argument(
        "--scene",
        choices=["platformer", "bridge"],
        default="platformer",
        help="a side-scroller (the default), or a car, a plank bridge and a tower",
    )
    parser.add_argument("--play", action="store_true", help="open a window and play")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="picks the level (default: 0)")
    parser.add_argument(
        "--frames", type=int, default=6000, metavar="N", help="the most that the script plays (default: 6000)"
    )


def _warmup_arguments(parser: argparse.ArgumentParser) -> None:
    """Compile every kernel now, on all cores, so that no later program pauses.

    With --bundle, compile them for a baseline processor into a folder that a frozen game can carry.
    """
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="only these, as the bar names them")
    parser.add_argument(
        "--bundle", type=Path, metavar="FOLDER", help="write kernels to ship into this folder"
    )
    parser.add_argument(
        "--cpu",
        help="the bundle's processor: x86-64-v3, x86-64-v2 or generic (default: the first that runs here)",
    )


# Each subcommand's module, and the function that adds its arguments, whose docstring is its help.
_COMMANDS = {
    "pairs": ("files", _pairs_arguments),
    "plot": ("files", _plot_arguments),
    "bench": ("files", _bench_arguments),
    "demo": ("demo", _demo_arguments),
    "warmup": ("demo", _warmup_arguments),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mini2d", description="Batch 2D collision and spatial search.")
    parser.add_argument("--version", action="version", version=f"mini2d {mini2d.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module, add_arguments) in _COMMANDS.items():
        about = add_arguments.__doc__ or ""
        command = commands.add_parser(name, help=about.partition("\n")[0], description=about)
        command.set_defaults(module=module, command=name)
        add_arguments(command)
    return parser


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error).replace("max_pairs=", "--max-pairs ").replace("larger max_pairs", "larger --max-pairs")


def _drop_unwritten_output() -> None:
    """Python flushes standard output once more as it exits, and would print that failure."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return the exit status."""
    try:
        args = _parser().parse_args(argv)
        getattr(importlib.import_module(f"mini2d._cli.{args.module}"), args.command)(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print("mini2d: error:", *_cause(error).splitlines(), file=sys.stderr)
        return 1
    finally:
        _drop_unwritten_output()
    return 0
