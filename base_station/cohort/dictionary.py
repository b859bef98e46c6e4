"""The data dictionary: each column's type, unit and meaning, in the order of the tables."""

from collections.abc import Iterable
from typing import NamedTuple

from base_station.wording import in_words
from edge_runtime.tasks import TASKS, task_named


class Column(NamedTuple):
    name: str
    type: str  # text, date, integer, number or boolean
    unit: str
    meaning: str


_WHO = [
    Column("wearer", "text", "", "The pseudonym."),
    Column("group", "text", "", "From --groups. Empty for a wearer who is not listed there."),
    Column("date", "date", "", "The local day, from midnight to midnight."),
]
_START = Column("start", "text", "ISO 8601", "The local time. Empty in a run without a date.")
_WEAR = [
    Column("wear_h", "number", "h", "Time when any microphone heard the body."),
    Column("usable_h", "number", "h", "Time when any microphone's sound was analysed."),
    Column("meals", "integer", "", "Meals that began. Empty if the neck was heard too little."),
]
_BOUNDS = [
    Column("least_wear_h", "number", "h", "The least wear, wherever the undated runs lie."),
    Column("most_wear_h", "number", "h", "The most wear, wherever the undated runs lie."),
]
_SITES = Column(
    "bowel_sites", "integer", "", "Sites that the bowel rate sums. Compare only equal numbers."
)
_OF_TASK = {
    "bowel": [
        _SITES,
        Column(
            "bowel_time_share",
            "number",
            "0 to 1",
            "Time in bowel sounds over the sites' usable time.",
        ),
    ],
    "heart": [
        Column("heart_clear_clips", "integer", "", "Clips with a clear heartbeat."),
        Column("heart_median_bpm", "number", "/min", "The median heart rate of the clear clips."),
        Column("murmur_share", "number", "0 to 1", "Murmur clips as a share of the clear clips."),
    ],
}
_MEAL = [
    Column("duration_min", "number", "min", "From the press or first swallow to the last."),
    Column("by_button", "boolean", "", "The wearer pressed the button."),
    Column("by_swallows", "boolean", "", "A run of swallows was heard."),
    Column("swallows", "integer", "", "Empty if no run of swallows was heard."),
    Column("swallows_per_minute", "number", "/min", "From the first swallow to the last."),
    Column("coughs", "integer", "", "During the meal. Empty if nothing listened for them."),
    Column("coughs_after_swallow", "integer", "", "Those during a swallow or just after it."),
    _SITES,
    Column("bowel_per_hour_before", "number", "/h", "The bowel rate in the hour up to the meal."),
    Column("bowel_per_hour_after", "number", "/h", "The bowel rate in the hour from its end."),
    Column("usable_h_before", "number", "h", "The time that the rate before comes from."),
    Column("usable_h_after", "number", "h", "The time that the rate after comes from."),
    Column("comparable", "boolean", "", "Both hours were heard enough, and hold no other meal."),
]
_PROMINENCE = Column(
    "min_prominence_db", "number", "dB", "From --min-prominence. Fainter events are left out."
)
_EMULATED = Column("emulated", "boolean", "", "A recording stood in for the microphones.")
_ZONE = Column("zone", "text", "", "The time zone of the dates.")


def columns_of(by: str, tasks: Iterable[str], sites: Iterable[str]) -> list[Column]:
    """The built-in tasks always have columns, so that tables of different dates line up."""
    tasks = [*TASKS, *sorted(set(tasks) - set(TASKS))]
    if by == "meal":
        figures = [_START, *_MEAL]
    else:
        figures = [*_WEAR, *_BOUNDS] if by == "day" else [_START, *_WEAR]
        figures += [column for task in tasks for column in _task_columns(task)]
        figures += [column for site in sorted(sites) for column in _site_columns(site)]
    models = [column for task in tasks for column in _model_columns(task)]
    return [*_WHO, *figures, *models, _EMULATED, _PROMINENCE, _ZONE]


def _task_columns(name: str) -> list[Column]:
    task = task_named(name)
    events = "Clips" if task.judges_clips else task.title
    columns = [
        Column(f"{name}_events", "integer", "", f"{events}. Empty if nothing listened for them."),
        Column(f"{name}_usable_h", "number", "h", f"Time when any {name} microphone was usable."),
    ]
    if not task.judges_clips:
        pooled = "To pool rows, add these up, and not the rates."
        columns += [
            Column(f"{name}_per_hour", "number", "/h", f"{name}_rate_events over {name}_rate_h."),
            Column(f"{name}_rate_events", "integer", "", f"The events of the rate. {pooled}"),
            Column(f"{name}_rate_h", "number", "h", "Time when all the rate's sites were usable."),
        ]
    return columns + _OF_TASK.get(name, [])


def _site_columns(site: str) -> list[Column]:
    place = in_words(site)
    return [
        Column(f"bowel_events_at_{site}", "integer", "", f"Bowel sounds strongest at: {place}."),
        Column(f"bowel_usable_h_at_{site}", "number", "h", f"Usable time at: {place}."),
    ]


def _model_columns(task: str) -> list[Column]:
    return [
        Column(f"{task}_model", "text", "", "The model's id. Several are joined by +."),
        Column(
            f"{task}_trained_on", "text", "", "Whether it learned from real or simulated sound."
        ),
    ]
