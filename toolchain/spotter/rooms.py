"""Room sound with no events. A study's quiet minutes alone would let a model forget noise."""

from pathlib import Path

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from toolchain.spotter.options import Options, work_folder
from toolchain.tracks import Track

ROOM_BUDGET = {"room": 120.0}  # false events an hour; the rooms are all noise, all the time
_SIMULATED_SCENES, _REAL_SCENES = 120, 250


def room_tracks(
    spec: SpotterSpec, options: Options, out: Path, *, simulated: bool = False
) -> tuple[list[Track], list[Track]]:
    """Some to train on and some to count false events on, if it fine-tunes or has interference."""
    if not (options.fine_tune or options.interference):
        return [], []
    from toolchain.simulate.interference import Interference  # SciPy is slow to import.
    from toolchain.simulate.scene import room_scene
    from toolchain.spotter.scenes import Simulator

    # Every file, unless simulated scenes may have some of them in their other splits.
    real = Interference(options.interference, "train" if simulated else None)
    if options.interference and not real.files.keys() - {"heart"}:
        raise SomasoundError(
            f"{options.interference[0]}: none of its files can be trained on as speech or noise;"
            " add more, outside any folder named bowel, swallow or heart"
        )
    scenes = _REAL_SCENES if options.interference else _SIMULATED_SCENES
    tracks = Simulator(room_scene, "room", spec, real).tracks(
        scenes, options.seed, work_folder(out)
    )
    return tracks[scenes // 4 :], tracks[: scenes // 4]
