"""Comparing groups with people as the unit. Each model is compared by itself."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars
from polars import col

from base_station.cohort.statistics import Estimate, median_of, shift_between
from base_station.wording import in_words
from edge_runtime.log.records import ModelSummary
from edge_runtime.tasks import task_named

SITE_EVENTS = "bowel_events_at_"


class Group(NamedTuple):
    name: str
    values: list[float]  # one for each person
    quartiles: list[float]
    median: Estimate
    shift: Estimate | None  # from the first group


class Comparison(NamedTuple):
    title: str
    groups: list[Group]


class Section(NamedTuple):
    title: str
    model: str | None
    notes: list[str]
    comparisons: list[Comparison]


def compare(
    days: polars.DataFrame,
    meals: polars.DataFrame,
    models: dict[str, ModelSummary],
    groups: Sequence[str],
) -> list[Section]:
    """`groups` gives their order, and so the one that the others are set against."""
    wear = _comparison("Hours worn a day", days, col("least_wear_h").mean(), groups)
    sections = [Section("Wear", None, [], [wear])]
    for model_id, model in sorted(models.items(), key=lambda pair: (pair[1].task, pair[0])):
        task, used = model.task, col(f"{model.task}_model")
        own = days.filter(used == model_id, col(f"{task}_usable_h") > 0)
        notes = []
        if mixed := len(days.filter(used != model_id, used.str.split("+").list.contains(model_id))):
            notes.append(f"Days left out because another model listened too: {mixed}.")
        measures = [*_measures(task, own)]
        if task == "bowel" and len(own):
            sites = own["bowel_sites"].mode().max()
            alike = own.filter(col("bowel_sites") == sites)
            notes.append(f"Sites in the overall rates: {sites!s}.")
            if others := len(own) - len(alike):
                notes.append(f"Days left out of those for another number of sites: {others}.")
            its_meals = meals.filter(used == model_id, col("bowel_sites") == sites, "comparable")
            measures = [*_measures(task, alike), *_bowel_measures(own, its_meals)]
        comparisons = [_comparison(*measure, groups) for measure in measures]
        title = task_named(task).title
        sections.append(
            Section(title, model_id, notes, [each for each in comparisons if each.groups])
        )
    return sections


_Measure = tuple[str, polars.DataFrame, polars.Expr]  # its title, its rows, and a person's value


def _measures(task: str, days: polars.DataFrame) -> Iterator[_Measure]:
    if task == "heart":
        yield "Heart rate, beats a minute", days, col("heart_median_bpm").median()
        clear = col("heart_clear_clips")
        murmurs = (col("murmur_share") * clear).sum()
        yield "Murmur clips, % of clear clips", days, 100 * murmurs / clear.sum()
    elif not task_named(task).judges_clips:
        rate = col(f"{task}_rate_events").sum() / col(f"{task}_rate_h").sum()
        yield f"{task_named(task).title} an hour", days, rate


def _bowel_measures(days: polars.DataFrame, meals: polars.DataFrame) -> Iterator[_Measure]:
    before, after = col("bowel_per_hour_before").mean(), col("bowel_per_hour_after").mean()
    yield "Bowel sounds an hour, before meals", meals, before
    yield "Bowel sounds an hour, after meals", meals, after
    yield "Change with a meal, bowel sounds an hour", meals, after - before
    sites = [
        name.removeprefix(SITE_EVENTS) for name in days.columns if name.startswith(SITE_EVENTS)
    ]
    listened_h = polars.sum_horizontal(f"bowel_usable_h_at_{site}" for site in sites)
    share = (col("bowel_time_share") * listened_h).sum() / listened_h.sum()
    yield "Time in bowel sounds, %", days, 100 * share
    for site in sites:
        rate = col(SITE_EVENTS + site).sum() / col(f"bowel_usable_h_at_{site}").sum()
        yield f"Bowel sounds an hour, {in_words(site)}", days, rate


def _comparison(
    title: str, rows: polars.DataFrame, value: polars.Expr, order: Sequence[str]
) -> Comparison:
    people = rows.group_by("group", "wearer").agg(value=value).filter(col("value").is_finite())
    groups: list[Group] = []
    for name in order:
        if values := people.filter(col("group") == name)["value"].sort().to_list():
            shift = shift_between(values, groups[0].values) if groups else None
            quartiles = np.quantile(values, [0.25, 0.75]).tolist()
            groups.append(Group(name, values, quartiles, median_of(values), shift))
    return Comparison(title, groups)
