"""Boxes and points from arrays on disk and from delimited text."""
