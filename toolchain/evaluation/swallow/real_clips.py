"""The real recordings that both models of the neck are measured on."""

from pathlib import Path

from toolchain.evaluation.real_sound import Clip
from toolchain.simulate.interference import Interference
from toolchain.simulate.neck_sounds import cough_files
from toolchain.simulate.shapes import butterworth


def airway_clips(data: Path) -> tuple[list[Clip], list[Clip]]:
    """The test split's coughs, and its other sounds of the mouth."""
    held_out = Interference([data], "test")
    coughs = cough_files(held_out)
    others = [
        path
        for path in held_out.files["airway"]
        if path not in coughs and path.parent.name != "footsteps"
    ]
    return list(map(Clip.read, coughs)), list(map(Clip.read, others))


def neck_clips(checks: Path, task: str = "") -> list[Clip]:
    """Their names are the person and the task, as in `person1_food1`."""
    paths = sorted((checks / "neck").glob(f"*_{task}*.flac"))
    return [Clip.read(path, path.stem.partition("_")[0]) for path in paths]


def muffled(clip: Clip) -> Clip:
    return clip.through(butterworth("lowpass", 1000, clip.rate_hz, order=4))
