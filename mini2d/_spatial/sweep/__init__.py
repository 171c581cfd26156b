"""The row sweep, which finds overlapping pairs.

A job is a list of bodies (`jobs`). `rows` counting-sorts a job into rows that cut through few bodies.
`cells` counting-sorts a row into cells, so that each body's candidates are one run, and tests the run
eight at a time. A row that its cells do not thin out becomes a job again (`driver`), which is all that
outliers, knots and distant crowds need. `groups` turns layers, masks and arenas into jobs.
"""
