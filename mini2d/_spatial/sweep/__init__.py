"""The row sweep, which finds overlapping pairs.

A job is a list of bodies (`jobs`), and `quantize` packs each of their boxes into 64 bits. `rows`
counting-sorts a job into rows that cut through few bodies. `cells` counting-sorts a row into cells, so that
each body's candidates are one run, which `runs` tests. A row that its cells do not thin out becomes a job
again (`driver`), which is all that outliers, knots and distant crowds need. One that cannot be cut goes to
the `fallbacks`.
"""
