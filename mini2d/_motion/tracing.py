"""The stages between the solver and the landing, for a step that has bullets or deflected bodies."""

from collections.abc import Callable

from mini2d._collision.store import Store
from mini2d._motion.bullets import fly, pad_movers, take_off
from mini2d._motion.paths import cover_paths, cross_candidates, cross_last_legs, launch, screen_paths
from mini2d._motion.workspace import Workspace
from mini2d._runtime.errors import too_many_pairs
from mini2d._runtime.types import Bits


def _fit_impacts(work: Workspace, count: int, max_pairs: int) -> bool:
    """Whether there is room for so many impacts. If not, there is afterwards."""
    if count > max_pairs:
        raise too_many_pairs(max_pairs)
    if count <= len(work.impacts):
        return True
    work.resize(2 * count + 64, "impacts", keep=work.impact_count)
    return False


def _add_crossings(work: Workspace, cross: Callable[[], int], max_pairs: int) -> None:
    while not _fit_impacts(work, count := cross(), max_pairs):
        pass
    work.impact_count = count


def trace(
    store: Store,
    work: Workspace,
    keys: Bits,
    search: Callable[[], Bits],
    has_bullets: bool,
    dt: float,
    max_pairs: int,
) -> Bits:
    """Bend the paths that meet a solid, and list the impacts. Returns the candidates of the swept boxes."""
    bodies, work.has_triggers = store.bodies, False
    if has_bullets:
        launch(bodies, work)
    if cover_paths(bodies, work):
        keys = search()
    unsure = screen_paths(bodies, work, keys)
    walks = unsure or (work.has_triggers and not work.lists_flights)
    if walks:
        pad_movers(bodies, work, dt)
        store.prepare(unsure if work.lists_flights else bodies.mover_count, work.masks)
    if unsure:
        if len(work.flights) <= bodies.mover_count:
            work.resize(2 * work.mover_room + 2, "heats")
            work.resize(work.mover_room + 1, "flights")
        take_off(bodies, work, dt)
        while (count := fly(bodies, work, dt)) >= 0:
            _fit_impacts(work, count, max_pairs)
            store.prepare(0, work.masks)
    if work.has_triggers and walks:
        _add_crossings(work, lambda: cross_last_legs(bodies, work, max_pairs), max_pairs)
    if work.has_triggers and work.lists_flights:
        _add_crossings(work, lambda: cross_candidates(bodies, work, keys), max_pairs)
    _fit_impacts(work, work.impact_count, max_pairs)
    return keys
