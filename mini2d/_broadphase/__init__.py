"""The static and the dynamic layer, with masks and arenas."""
