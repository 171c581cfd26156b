"""Exact tests on convex shapes: contacts, distances and casts, as steps for kernels."""
