"""Bodies in motion: `step` and `slide`.

A step predicts where each body is heading (`movers`), constrains the pairs that may press on each other
(`constraints`), solves those in substeps (`islands`, `batches`, `solver`), flies the bullets (`bullets`) and
adds what was hit on the way to the contacts (`impacts`). A slide moves `characters` one after another.
"""
