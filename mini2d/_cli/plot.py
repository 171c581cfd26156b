"""Draw a box file, a Tiled map or a saved world.

Maps are drawn with y down. To see why a scene is slow, try --cells and --pairs.
"""

import argparse
import os
import zipfile
from typing import Any

import mini2d
from mini2d._cli.files import add_table_arguments, check_output, read_table
from mini2d._runtime.files import replacing

_FORMATS = (".png", ".svg", ".pdf")
_MAPS = (".tmx", ".tmj", ".json")
_INDEXES = {
    "grid": "Grid",
    "quadtree": "QuadTree",
    "kdtree": "KDTree",
    "bvh": "BVH",
    "sweep": "SweepAndPrune",
}
_SWITCHES = {
    "boxes": "draw bounding boxes",
    "cells": "draw a grid, coloured by the bodies in each cell",
    "pairs": "join candidate pairs",
    "contacts": "mark a saved world's contacts and their normals",
    "y_down": "let y grow down the page",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_table_arguments(parser)
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="a .png, .svg or .pdf file")
    for name, about in _SWITCHES.items():
        parser.add_argument("--" + name.replace("_", "-"), action="store_true", help=about)
    parser.add_argument("--index", choices=_INDEXES, help="draw this index over a box file")
    parser.add_argument(
        "--layer", metavar="NAME", action="append", help="draw this layer of a map; repeatable"
    )
    parser.add_argument("--arena", metavar="N", type=int, help="draw this arena of a saved world")
    parser.add_argument(
        "--view", nargs=4, type=float, metavar=("XMIN", "YMIN", "XMAX", "YMAX"), help="the region to show"
    )


def run(args: argparse.Namespace) -> None:
    from mini2d._viz.picture import canvas_module

    check_output(args, _FORMATS)
    ax = canvas_module().page()
    switches: dict[str, Any] = {name: True for name in _SWITCHES if getattr(args, name)}
    mini2d.plot(_subject(args), ax, layers=args.layer, arena=args.arena, view=args.view, **switches)
    with replacing(args.output) as file:
        ax.figure.savefig(file, format=args.output.lower().rpartition(".")[2], bbox_inches="tight")


def _is_world(path: str) -> bool:
    """Whether this is an archive with the entries of a saved world. A broken one is left to `read_boxes`."""
    if path == "-" or not os.path.isfile(path):  # looking into a pipe would use it up
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return {"format.npy", "version.npy"} <= set(archive.namelist())
    except Exception:  # zipfile raises half a dozen kinds for damage
        return False


def _subject(args: argparse.Namespace) -> Any:
    is_map = args.file.lower().endswith(_MAPS)
    kind = "Tiled map" if is_map else "saved world" if _is_world(args.file) else "box file"
    for owner, options in (
        ("box file", ("index", "columns", "decimal")),
        ("Tiled map", ("layer",)),
        ("saved world", ("arena", "contacts")),
    ):
        for option in options:
            if owner != kind and getattr(args, option) is not None and getattr(args, option) is not False:
                raise ValueError(f"--{option} is for a {owner}, and {args.file} is read as a {kind}")
    if is_map:
        return mini2d.io.load_tiled(args.file)
    if kind == "saved world":
        return mini2d.World.load(args.file)
    table = read_table(args)
    return getattr(mini2d, _INDEXES[args.index])(table) if args.index else table
