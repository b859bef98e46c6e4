"""One row for each task. Config, the rules across channels, reports and exports all read it here.

A new kind of sound needs a row, and a recipe in `toolchain/tasks`.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from edge_runtime.detectors.heart.finding import KIND_WORDS

# What to do about one sound that several of a task's microphones hear.
Repeats = Literal[
    "keep",  # Each channel's event stands for itself.
    "strongest",  # The belt logs it on the strongest channel alone.
    "count_once",  # All are logged, and the report counts them as one.
]


class Task(NamedTuple):
    name: str
    title: str  # of its events, as a heading
    kinds: Mapping[str, str]  # each kind that it logs, with the words that people read for one
    sites: tuple[str, ...] = ()  # where a channel that names no task gets this one
    judges_clips: bool = False  # Its events are verdicts on spans of time, not single sounds.
    rejects_room_sounds: bool = True  # A sound that all microphones hear alike is dropped.
    repeats: Repeats = "keep"
    carries_far: bool = False  # The wearer's own is loud on every microphone, though not alike.


# Left and right are the wearer's own.
_ABDOMEN = (
    *("stomach", "small_intestine", "large_intestine", "upper_left", "upper_right"),
    *("middle_left", "middle_right", "lower_left", "lower_middle", "lower_right", "abdomen"),
)

BOWEL = Task("bowel", "Bowel sounds", {"bowel": "bowel sound"}, _ABDOMEN, repeats="strongest")
SWALLOW = Task(
    "swallow", "Swallows", {"swallow": "swallow"}, ("neck", "oesophagus"), repeats="count_once"
)
# No site suggests it, so a channel counts coughs only where its config says so.
COUGH = Task("cough", "Coughs", {"cough": "cough"}, repeats="count_once", carries_far=True)
HEART = Task("heart", "Heart", KIND_WORDS, ("chest",), judges_clips=True, rejects_room_sounds=False)

TASKS = {task.name: task for task in (BOWEL, SWALLOW, COUGH, HEART)}
DEFAULT_TASK = BOWEL
TASK_OF_SITE = {site: task for task in TASKS.values() for site in task.sites}
TASK_OF_KIND = {kind: task for task in TASKS.values() for kind in task.kinds}


def task_named(name: str) -> Task:
    """A user's own task gets the plain rules, and its own name for words."""
    words = name.replace("_", " ")
    return TASKS.get(name) or Task(name, words.capitalize(), {name: words})
