"""Bodies at rest: their store, their contacts and events, and exact queries and casts.

`bodies` is the one state that every kernel reads. `store` changes it, and `proxies` keeps its
broadphase up to date. `candidates`, `contacts` and `events` make a report; `queries` and `casts` ask.
"""
