"""The row sweep, which finds the overlapping pairs among boxes that are new each frame.

A job is a list of bodies to search (`jobs`). `quantize` packs each of their boxes into 64 bits. `rows`
counting-sorts a job into rows that cut through few bodies. `cells` counting-sorts a row into cells, so that
each body's candidates are one run, and tests those. A row that its cells do not thin out becomes a job
again (`driver`), which is all that outliers, knots and distant crowds need. A job that cannot be cut goes to
the `fallbacks`.
"""
