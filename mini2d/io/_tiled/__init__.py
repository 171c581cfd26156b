"""Tiled maps. Files become nodes, nodes become items with placed shapes, and those become bodies."""
