"""Motion: `step`, `advance` and `move_and_slide`.

A step predicts where each body is heading (`movers`), links the pairs that may press on each other
(`links`), solves the links in substeps (`islands`, `batches`, `solver`), flies the bullets (`bullets`) and
adds what was hit on the way to the contacts (`hits`). Bullets and characters (`characters`) share `casting`.
"""
