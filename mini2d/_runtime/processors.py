"""The baseline processors for which kernels can be bundled with a program."""

_V2 = ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")

# LLVM's name for each, fastest first, and its features as LLVM lists them.
BASELINES = {
    name: ",".join(f"+{feature}" for feature in features)
    for name, features in {"x86-64-v3": _V3, "x86-64-v2": _V2, "generic": ()}.items()
}


def baselines_within(features: str) -> list[str]:
    """Those whose code runs on a processor with these features, fastest first."""
    present = {"", *features.split(",")}
    return [name for name, needed in BASELINES.items() if present.issuperset(needed.split(","))]
