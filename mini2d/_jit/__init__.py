"""What `mini2d.jit` stands on.

A user's function holds only thin glue: `loops` over batches of records, and `spaces` that are lent to it for
one call. The searches are ordinary kernels, which it calls by symbol through `links`.
"""
