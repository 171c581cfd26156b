"""Rigid bodies: the step, by the soft-step method. `step` lists its stages, and docs/solver.md explains them."""
