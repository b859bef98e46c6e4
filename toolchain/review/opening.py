"""From the command line's paths and options to a workbench."""

import getpass
from collections.abc import Collection, Sequence
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.replay import Player, anchored
from edge_runtime.tasks import DEFAULT_TASK, TASKS
from toolchain.datasets.labels import normal_name
from toolchain.datasets.matching import Warn
from toolchain.review.labels import reviewer_named
from toolchain.review.sounds import evaluation_in, open_sounds
from toolchain.review.target import Target
from toolchain.review.workbench import Workbench


def open_workbench(
    paths: Sequence[Path],
    warn: Warn,
    *,
    task: str | None = None,
    model: str | None = None,
    channels: Collection[int] = (),
    kinds: Collection[str] = (),
    labels: Path | None = None,
    reviewer: str | None = None,
) -> Workbench:
    """An evaluation's result brings its own recordings, model and kinds."""
    if not (signature := reviewer_named(getpass.getuser() if reviewer is None else reviewer)):
        raise SomasoundError("--reviewer needs a name or initials, which are saved with each label")
    if result := evaluation_in(paths):
        paths, kinds = [Path(str(result.source))], kinds or result.kinds
        if not (model or task):
            model = result.model or next((kind for kind in result.kinds if kind in TASKS), None)
    Player(task, model=model).check()
    name = anchored(model) or (task or DEFAULT_TASK.name).lower()
    target = Target.of(name, [normal_name(kind) for kind in kinds])
    sounds, folder = open_sounds(paths, labels, channels, target.task, warn)
    if result and result.channels:
        scored = {each["file"] for each in result.channels}
        if not (sounds := [sound for sound in sounds if str(sound.path) in scored]):
            raise SomasoundError(f"the recordings in {paths[0]} have changed; evaluate them again")
    return Workbench(sounds, target, folder, signature, result.mistakes if result else ())
