"""The input file of the subcommands."""

import argparse
import sys
from typing import TYPE_CHECKING

import mini2d

if TYPE_CHECKING:
    from mini2d._runtime.types import Floats


def add_table_arguments(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    """Add FILE and the options that say how to read it."""
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?" if optional else None,
        help="boxes or points as .npy, .npz or delimited text; - is standard input",
    )
    parser.add_argument(
        "--columns", metavar="NAMES", help="names for the file's columns, in order, such as id,x,y,w,h"
    )
    parser.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the text leaves it open"
    )


def read_table(args: argparse.Namespace) -> "Floats":
    source = sys.stdin.buffer if args.file == "-" else args.file
    return mini2d.io.read_boxes(source, columns=args.columns, decimal=args.decimal)
