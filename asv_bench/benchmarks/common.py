"""What every benchmark module needs."""

import mini2d


def require(*features):
    """Skip commits that lack one of the dotted names in `features`, and use one thread."""
    for feature in features:
        owner = mini2d
        try:
            for name in feature.split("."):
                owner = getattr(owner, name)
        except (AttributeError, ImportError):
            raise NotImplementedError(f"this commit has no {feature}") from None
    mini2d.set_num_threads(1)


def frames(make, n):
    """Several frames of a scene, since the processor learns a small one that is repeated."""
    return [make(n, seed) for seed in range(max(2, min(32, 100_000 // n)))]
