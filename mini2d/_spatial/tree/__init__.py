"""The tree of boxes: `split` and `build` make one, and `pairs` joins it with itself. `bsp` is for walls."""
