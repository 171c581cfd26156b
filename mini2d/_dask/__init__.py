"""Pairs among more rows than one machine holds.

`sources` checks and samples the rows, and `arenas` numbers their labels. `partition` cuts the plane and the
arenas into cells from that sample, and copies each row to the cells that it touches. `shuffle` has Dask bring
each part's rows together, for one of the `searches`.
"""
