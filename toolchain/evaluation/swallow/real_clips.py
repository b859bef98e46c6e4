"""The real recordings that both models of the neck are measured on."""

from collections.abc import Iterator
from pathlib import Path

from toolchain.evaluation.real_sound import Clip, Detect, Figure, events_per_hour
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


def false_events(detect: Detect, data: Path, checks: Path) -> Iterator[Figure]:
    held_out = Interference([data], "test").files
    speech, noise = (map(Clip.read, held_out[kind]) for kind in ("speech", "noise"))
    yield events_per_hour("False events an hour, speech", detect, speech)
    yield events_per_hour("False events an hour, home noise", detect, noise, "sources")
    adults = sorted((checks / "adult-valves").glob("*.flac"))
    chests = (Clip.read(path, path.stem.partition("_")[0]) for path in adults)
    yield events_per_hour("Events an hour, adults' chests", detect, chests)
    children = (Clip.read(path) for path in held_out["heart"] if "circor" in path.parts)
    yield events_per_hour("Events an hour, children's chests", detect, children)
