"""One module for each group of `race.py`.

A group has a docstring, which `--help` shows, and a `rows()` that yields `harness.Row`s. It imports its
peers inside functions, so that a missing one stops no other group.
"""
