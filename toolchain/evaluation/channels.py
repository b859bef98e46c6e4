"""Which of a shirt's labelled channels a task is scored on."""

from collections.abc import Collection, Sequence

from edge_runtime.config import Config
from edge_runtime.errors import SomasoundError
from toolchain.datasets.kinds import BACKGROUND_KINDS, TASK_KINDS, label_kinds
from toolchain.datasets.manifest import Entry, by_file
from toolchain.evaluation.heart_clips import KIND_OF_LABEL


def without_other_tasks(entries: Sequence[Entry], kinds: Collection[str]) -> list[Entry]:
    """Nobody looked for bowel sounds on a chest channel that has heart labels alone."""
    own = {*kinds, *(KIND_OF_LABEL if set(kinds) & {*KIND_OF_LABEL} else ())}

    def serves_another(entry: Entry) -> bool:
        present = label_kinds([entry]) - BACKGROUND_KINDS
        return bool(present) and present <= TASK_KINDS - own

    return [
        entry
        for same_file in by_file(entries)
        for entry in [each for each in same_file if not serves_another(each)] or same_file
    ]


def with_task(entries: Sequence[Entry], config: Config, task: str) -> list[Entry]:
    """Those on which the config runs `task`, with its sites where they have none."""
    channels = config.tasks[task]
    chosen = [
        entry.model_copy(update={"site": entry.site or config.sites[entry.channel - 1]})
        for entry in entries
        if entry.channel in channels
    ]
    if not chosen:
        raise SomasoundError(
            f"the config has {task} on channel(s) {', '.join(map(str, channels))}, and none of"
            " them is labelled; check --config, or import with --channels all"
        )
    return chosen
