"""Bodies in motion: `step`.

A step predicts where each body is heading (`movers`) and constrains the pairs that may press on each other
(`constraints`, `one_way`, `smoothing`, `sunken`, `crowds`). It solves those in substeps (`islands`, `blocks`,
`batches`, `bounces`, `solver`), keeps every body out of static solids (`holding`), flies the bullets
(`tracing`, `paths`, `bullets`) and adds what was hit on the way to the contacts (`impacts`).
"""
