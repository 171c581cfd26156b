"""Checks that an installed wheel compiles nothing, and measures its start-up against the goals.

With no argument it takes the mini2d that is installed for this Python. It exits with 1 if a goal is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

CLONE = Path(__file__).resolve().parents[1]

FIRST_PAIRS = "import mini2d; mini2d.overlap_pairs([[0, 0], [0, 0]])"
FIRST_FRAME = """
import mini2d, numpy as np
world = mini2d.World(gravity=(0, -10))
world.add_boxes([(x - 5, -1) for x in range(300)], (0.5, 0.5), static=True)
hero = world.add_boxes((0, 0.2), (0.4, 0.6))
balls = world.add_circles([(3, 0), (3.5, 0.9), (5, 3)], 0.5)
world.step(1 / 60)
world.move_and_slide(hero, (0.1, -0.1))
world.raycast((0, 1), (1, 0))
"""
# What a game may do for the first time in a later frame.
LATER_FRAMES = {
    "a bullet": "world.add_circles((0, 5), 0.1, velocity=(0, -900), bullet=True); world.step(1 / 60)",
    "a compound": "world.add_compounds((9, 0), [[(0, 0), (2, 0), (0, 2)]]); world.step(1 / 60)",
    "a concave outline": "mini2d.decompose([(0, 0), (9, 0), (2, 2), (0, 9)])",
    "a removal": "world.remove(world.add_circles((9, 9), 1)); world.step(1 / 60)",
    "queries": "world.nearest((0, 0)); world.within((0, 0), 3); world.sweep(hero, (1, 0))",
    "a lidar": "world.raycast(np.zeros((256, 2)), np.linspace((1, -1), (1, 1), 256))",
    "a snapshot": "world.restore(world.snapshot(balls))",
    "neighbours": "mini2d.neighbors(np.arange(200.0).reshape(-1, 2), 5)",
    "an index": "mini2d.BVH(np.arange(200.0).reshape(-1, 2)).nearest((0, 0))",
    "a job on threads": "mini2d.overlap_pairs(np.arange(400_000.0).reshape(-1, 2))",
}
USERS_KERNEL = """
import numba, numpy as np
from mini2d import jit
numba.njit(lambda points: len([pair for pair in jit.radius_pairs(points, 1.0)]))(np.zeros((3, 2)))
"""
MUST_NOT_COMPILE = {
    "warmup()": ["-c", "import mini2d; mini2d.warmup()"],
    # pip would leave optimised bytecode behind, and that folder would hide a later editable install.
    "warmup() under -OO": ["-OO", "-B", "-c", "import mini2d; mini2d.warmup()"],
    "mini2d bench": ["-m", "mini2d", "bench"],
    "mini2d demo": ["-m", "mini2d", "demo", "--frames", "900"],
    "mini2d demo bridge": ["-m", "mini2d", "demo", "--scene", "bridge"],
    "a user's kernel": ["-c", USERS_KERNEL],
}
# Times each job that it reads. With an argument it compiles for this processor, and leaves the bundle aside.
TIMER = """
import sys, time
import mini2d, numpy as np
from mini2d._runtime import cache
if sys.argv[1:]:
    cache.BUNDLE /= "absent"
mini2d.set_num_threads(1)
points = np.random.default_rng(0).random((100_000, 2)) * 1000
boxes = mini2d.boxes_from_centers(points, 1)
world = mini2d.World(gravity=(0, -10))
world.add_boxes((0, -1), (500, 1), static=True)
world.add_circles(np.argwhere(np.ones((200, 10))) * 2.0 + (-200, 1), 1)
for job in sys.stdin:
    start = time.perf_counter()
    eval(job)
    print(time.perf_counter() - start, flush=True)
"""
JOBS = {
    "pairs": "mini2d.overlap_pairs(boxes)",
    "radius": "mini2d.radius_pairs(points, 4)",
    "nearest": "mini2d.nearest_neighbors(points[:20_000], 8)",
    "step": "[world.step(1 / 60) for _ in range(4)]",
    "rays": "world.raycast(points[:20_000] - (500, 0), (0.1, -1))",
}

missed = []


def report(name, value, most, unit):
    is_met = value <= most
    print(f"{name:<52}{value:>8.2f} {unit:<3} at most {most:<5} {'' if is_met else 'MISSED'}", flush=True)
    if not is_met:
        missed.append(name)


def python(*arguments):
    """Its output, in a fresh process that cannot import the clone."""
    done = subprocess.run([sys.executable, "-I", *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def wall_time(code):
    start = time.perf_counter()
    python("-c", code)
    return time.perf_counter() - start


def time_of(code, after):
    return f"{after}\nimport time; start = time.perf_counter(); {code}; print(time.perf_counter() - start)"


def check_nothing_compiles(cache):
    for name, arguments in MUST_NOT_COMPILE.items():
        python(*arguments)
        compiled = sorted(cache.rglob("*.nbc"))
        report(f"kernels compiled by {name}", len(compiled), 0, "")
        for file in compiled:
            print("   ", file.name.partition(".")[0])
            file.unlink()


def measure_start():
    """Whole processes, in turns, and the best of each."""
    laps = [[wall_time(code) for code in ("import numba", FIRST_PAIRS, FIRST_FRAME)] for _ in range(7)]
    bare, pairs, frame = map(min, zip(*laps, strict=True))
    report(f"first pairs, {pairs:.2f} s, over import numba, {bare:.2f} s", pairs / bare, 2, "x")
    report(f"first frame, {frame:.2f} s, over import numba", frame / bare, 3, "x")
    warmup = min(float(python("-c", time_of("mini2d.warmup()", "import mini2d"))) for _ in range(3))
    report("warmup(), with all its imports", warmup, 1.5, "s")


def measure_later_frames():
    """What a frame loses is its first time less its second."""
    for name, code in LATER_FRAMES.items():
        laps = [python("-c", time_of(code, time_of(code, FIRST_FRAME))).split() for _ in range(2)]
        loss = min(float(first) - float(second) for first, second in laps)
        report(f"lost to loading in a later frame: {name}", 1e3 * loss, 50, "ms")


def measure_speed():
    """Two processes take turns at each job, one with the wheel's kernels and one with its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    os.environ["MINI2D_LAZY"] = os.environ["MINI2D_QUIET"] = "1"
    with (
        subprocess.Popen([sys.executable, "-I", "-c", TIMER], **pipes) as bundled,
        subprocess.Popen([sys.executable, "-I", "-c", TIMER, "fresh"], **pipes) as fresh,
    ):

        def lap(process, job):
            print(job, file=process.stdin)
            return float(process.stdout.readline())

        for name, job in JOBS.items():
            ratios = sorted(lap(bundled, job) / lap(fresh, job) for _ in range(101))
            report(f"{name}: the wheel's kernels over fresh ones", ratios[50], 1.05, "x")


def build_and_install(folder):
    """Returns the Python of a new environment that has a wheel of this clone."""
    venv.create(folder / "venv", with_pip=True)
    executable = folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    pip = [executable, "-I", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    start = time.perf_counter()
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, CLONE], check=True)
    report(f"pip wheel, on {os.cpu_count()} cores", time.perf_counter() - start, 120, "s")
    (wheel,) = folder.glob("*.whl")
    report(wheel.name, wheel.stat().st_size / 1e6, 15, "MB")
    subprocess.run([*pip, "install", wheel], check=True)
    return executable


def main():
    measures = {"start": measure_start, "frames": measure_later_frames, "speed": measure_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", action="store_true", help="build a wheel of this clone, and measure that")
    parser.add_argument("--only", choices=["compiles", *measures], help="leave the other checks out")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.build:
            only = ["--only", args.only] if args.only else []
            return subprocess.run([build_and_install(folder), "-I", __file__, *only]).returncode or bool(
                missed
            )
        os.environ["NUMBA_CACHE_DIR"] = name
        for check, run in ({"compiles": lambda: check_nothing_compiles(folder)} | measures).items():
            if args.only in (None, check):
                run()
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
