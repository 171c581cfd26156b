"""`Motion`, the part of `World` that moves bodies."""

from mini2d._world.motion.carried import check_carried
from mini2d._world.motion.sliding import Sliding
from mini2d._world.motion.stepping import Stepping
from mini2d._world.options import Array
from mini2d._world.saving import Saving


class Motion(Stepping, Sliding, Saving):
    """Steps and slides, and checks what they carry when a world is loaded."""

    def _from_arrays(self, arrays: dict[str, Array]) -> None:
        super()._from_arrays(arrays)
        check_carried(self._carried)
