"""Readers for tables of boxes and for Tiled maps."""

from mini2d.io._tables.reader import read_boxes

__all__ = ["read_boxes"]
