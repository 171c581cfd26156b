"""Readers for tables of boxes and for Tiled maps."""

from mini2d.io._tables import read_boxes
from mini2d.io._tiled.level import Level, load_tiled
from mini2d.io._tiled.reader import LevelItem, LevelLayer

__all__ = ["Level", "LevelItem", "LevelLayer", "load_tiled", "read_boxes"]
