"""Rigid bodies, by the soft-step method. `step` lists the stages, and docs/solver.md explains them."""
