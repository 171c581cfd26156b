"""Tiled maps. Each module uses only those before it: documents, figures, tilesets, reader and level."""
