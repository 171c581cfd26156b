"""Searches without a world: the functions on arrays, the `Index` classes, `BSP` and `Broadphase`."""
