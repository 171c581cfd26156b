"""Pairs among more rows than one machine holds.

`sources` checks and samples the input. `partition` cuts the plane into cells from that sample, and copies
each box to the cells that it touches. `shuffle` has Dask bring each part's rows together, for one search.
"""
