"""The input file of the subcommands."""

import argparse
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mini2d._runtime.types import Floats, Ints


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


def read_groups(args: argparse.Namespace, by: str | None) -> tuple["Floats", "Ints | None"]:
    """The boxes or points, and each row's group if the column `by` makes any."""
    from mini2d.io._tables import reader

    source = sys.stdin.buffer if args.file == "-" else args.file
    table = reader.read_table(source, args.columns, args.decimal, by)
    if table.doubt:
        print("mini2d: warning:", table.doubt, file=sys.stderr)
    return table.boxes, table.groups


def read_table(args: argparse.Namespace) -> "Floats":
    return read_groups(args, None)[0]
