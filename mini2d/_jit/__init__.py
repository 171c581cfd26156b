"""What `mini2d.jit` stands on.

The searches are ordinary kernels: the `queries`, and those that fill the `loops`. A user's function holds
only thin glue. `overloads` turns each of its calls into a call by symbol, through `links`, and `spaces` gives
it a handle to a world or an index.
"""
