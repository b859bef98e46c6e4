"""Gathering all wearers' rows, and writing them as a table or as a page."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars

from base_station.cohort.comparison import SITE_EVENTS, compare
from base_station.cohort.days import (
    Summary,
    has_summaries,
    keep,
    options_key,
    recorded_days,
    summarise,
)
from base_station.cohort.dictionary import Column, columns_of
from base_station.cohort.groups import read_groups
from base_station.export.cells import csv_cell
from base_station.output import files_behind, private_draft, refuse_to_overwrite
from base_station.pages import write_page
from base_station.store.selection import NothingInRange, Wanted, asked_range, select
from base_station.store.sources import Sources
from base_station.wording import model_caveat
from edge_runtime.errors import SomasoundError
from edge_runtime.files import HTML, FileKind, check_output
from edge_runtime.log.records import ModelSummary
from edge_runtime.progress import progress, say

GRAINS = ("day", "hour", "meal")
FORMAT_VERSION = 1
_CSV = FileKind("a cohort table", (".csv",), rb"wearer,group,date,")
_PARQUET = FileKind("a Parquet file", (".parquet",), rb"PAR1")
_DICTIONARY = FileKind("a data dictionary", (".csv",), rb"column,type,unit,meaning")
_KINDS = {".csv": _CSV, ".parquet": _PARQUET, ".html": HTML}
_TYPES = {
    "text": polars.String,
    "date": polars.Date,
    "integer": polars.Int64,
    "number": polars.Float64,
    "boolean": polars.Boolean,
}
_NO_GROUP = "no group"
_NAMES_SHOWN = 10
_RECORDS_WORTH_SPREADING = 5_000_000  # A process takes about a second to start.

Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]  # like `map`


class _Wearer(NamedTuple):
    summaries: list[Summary]
    models: dict[str, ModelSummary]
    dateless_runs: int
    emulated: bool


class _Table(NamedTuple):
    rows: polars.DataFrame
    columns: list[Column]


@dataclass
class _Cohort:
    wanted: Wanted
    groups: dict[str, str]
    wearers: dict[str, _Wearer]

    @property
    def models(self) -> dict[str, ModelSummary]:
        return {
            name: model for each in self.wearers.values() for name, model in each.models.items()
        }

    def table(self, by: str) -> _Table:
        settings = {"min_prominence_db": self.wanted.min_prominence_db, "zone": self.wanted.zone}
        rows = [
            {
                "wearer": wearer,
                "group": self.groups.get(wearer),
                "date": each.day,
                **settings,
                **row,
            }
            for wearer, its in self.wearers.items()
            for each in its.summaries
            for row in each.rows[by]
        ]
        names = set().union(*rows)
        sites = [name.removeprefix(SITE_EVENTS) for name in names if name.startswith(SITE_EVENTS)]
        columns = columns_of(by, (model.task for model in self.models.values()), sites)
        schema = {column.name: _TYPES[column.type] for column in columns}
        return _Table(polars.DataFrame(rows, schema), columns)


def write_cohort(
    paths: Sequence[Path],
    out: Path,
    wanted: Wanted,
    by: str = "day",
    groups_file: Path | None = None,
    spread: Spread | None = None,
    spread_little_work: bool = True,
) -> list[Path]:
    """Return the files written. `spread` measures the wearers in other processes."""
    if (kind := _KINDS.get(out.suffix.lower())) is None:
        raise SomasoundError(f"{out}: end the name in .csv, .parquet or .html")
    if by not in GRAINS:
        raise SomasoundError(f"--by takes {', '.join(GRAINS)}, not {by!r}")
    if kind is HTML and by != "day":
        raise SomasoundError("the page compares people, so --by is for .csv and .parquet only")
    files = {out: kind} if kind is HTML else {out: kind, _dictionary_of(out): _DICTIONARY}
    inputs = files_behind(paths)
    for file, its_kind in files.items():
        refuse_to_overwrite(file, [*inputs, groups_file] if groups_file else inputs)
        check_output(file, its_kind)
    zone, _, _ = asked_range(wanted)
    wanted = wanted._replace(zone=str(zone))  # A worker's own zone may be another.
    with Sources(paths) as sources:
        wearers = sources.choose_all(wanted.wearer)
        groups = read_groups(groups_file, wearers) if groups_file else {}
        if not spread_little_work and _unmeasured(sources, wanted, by) < _RECORDS_WORTH_SPREADING:
            spread = None
        cohort = _Cohort(wanted, groups, _gather(sources, wearers, wanted, by == "hour", spread))
    notes = list(_notes(cohort, wearers))
    if kind is HTML:
        _write_page(cohort, notes, out)
    else:
        _write_table(cohort, by, out, kind)
    for note in [*notes, *dict.fromkeys(map(model_caveat, cohort.models.values()))]:
        say(note)
    return list(files)


def _unmeasured(sources: Sources, wanted: Wanted, by: str) -> int:
    """The records of the wearers who have not been measured with these options."""
    zone, _, _ = asked_range(wanted)
    options = options_key(zone, wanted.min_prominence_db, by == "hour")
    query = "SELECT wearer, sum(records) FROM runs WHERE wearer NOT NULL GROUP BY wearer"
    return sum(
        records
        for store in sources.stores
        for wearer, records in store.db.execute(query).fetchall()
        if not has_summaries(store, wearer, options)
    )


def _gather(
    sources: Sources, wearers: list[str], wanted: Wanted, hourly: bool, spread: Spread | None
) -> dict[str, _Wearer]:
    each_wanted = [wanted._replace(wearer=wearer) for wearer in wearers]
    if spread:
        paths = ([path.resolve() for path in sources.paths_of(wearer)] for wearer in wearers)
        jobs = zip(paths, each_wanted, strict=True)
        results = spread(partial(_measure_elsewhere, hourly=hourly), jobs)
    else:
        results = (_measure(sources, each, hourly) for each in each_wanted)
    found = {}
    with progress("Measuring", len(wearers)) as show:
        for done, (wearer, result) in enumerate(zip(wearers, results, strict=True), 1):
            if store := sources.only_store_of(wearer):
                keep(store, wearer, result.summaries)
            if result.summaries:
                found[wearer] = result
            show(done)
    if not found:
        in_range = " in that range" if wanted.since or wanted.until else ""
        raise SomasoundError(
            f"no wearer has a dated record{in_range}; a cohort needs belts that have synced, and"
            " `somasound report` shows replayed files"
        )
    return found


def _measure_elsewhere(job: tuple[list[Path], Wanted], hourly: bool) -> _Wearer:
    paths, wanted = job
    with Sources(paths) as sources:
        return _measure(sources, wanted, hourly)


def _measure(sources: Sources, wanted: Wanted, hourly: bool) -> _Wearer:
    with sources.store_of(sources.choose(wanted.wearer)) as store:
        try:
            selection = select(store, wanted)
        except NothingInRange:
            return _Wearer(summaries=[], models={}, dateless_runs=0, emulated=False)
        summaries = summarise(store, selection, recorded_days(selection), hourly=hourly)
    # A meal at the range's edge reaches into the runs beyond it.
    models = {name: model for each in selection.all_runs for name, model in each.run.models.items()}
    named = {
        name
        for each in summaries
        for rows in each.rows.values()
        for row in rows
        for column in row
        if column.endswith("_model")
        for name in row[column].split("+")
    }
    dateless = sum(not each.dated for each in selection.excerpts)
    emulated = any(each.stored.run.emulated for each in selection.excerpts)
    return _Wearer(summaries, {name: models[name] for name in sorted(named)}, dateless, emulated)


def _notes(cohort: _Cohort, wearers: list[str]) -> Iterator[str]:
    def listed(names: Sequence[str]) -> str:
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        return ", ".join(name or "replayed files" for name in names[:_NAMES_SHOWN]) + more

    expected = dict.fromkeys([*wearers, *(() if cohort.wanted.wearer else cohort.groups)])
    if absent := [wearer for wearer in expected if wearer not in cohort.wearers]:
        yield f"No dated records, and so no rows: {listed(absent)}."
    if cohort.groups and (alone := [name for name in cohort.wearers if name not in cohort.groups]):
        yield f"In no group: {listed(alone)}."
    if dateless := [name for name, each in cohort.wearers.items() if each.dateless_runs]:
        yield f"Runs without a date count only in a day that surely holds them: {listed(dateless)}."
    if emulated := [name for name, each in cohort.wearers.items() if each.emulated]:
        yield f"A recording stood in for the microphones of: {listed(emulated)}."
    tasks = [model.task for model in cohort.models.values()]
    for task in sorted({task for task in tasks if tasks.count(task) > 1}):
        yield f"There are {tasks.count(task)} {task} models, whose figures must not be pooled."


def _write_page(cohort: _Cohort, notes: list[str], out: Path) -> None:
    rest = _NO_GROUP if cohort.groups else "all"
    days, meals = (
        cohort.table(by).rows.with_columns(polars.col("group").fill_null(rest))
        for by in ("day", "meal")
    )
    order = list(dict.fromkeys([*cohort.groups.values(), rest]))
    write_page(
        out,
        "cohort.html",
        sections=compare(days, meals, cohort.models, order),
        caveats={name: model_caveat(model) for name, model in cohort.models.items()},
        people=len(cohort.wearers),
        dates=(days["date"].min(), days["date"].max()),
        wanted=cohort.wanted,
        notes=notes,
    )


def _write_table(cohort: _Cohort, by: str, out: Path, kind: FileKind) -> None:
    table, columns = cohort.table(by)
    described = [
        *columns,
        *(
            Column(f"{model.task}_model = {name}", "value", "", model_caveat(model))
            for name, model in cohort.models.items()
        ),
        Column("format_version", "about", "", str(FORMAT_VERSION)),
    ]
    dictionary = polars.DataFrame(described, ["column", "type", "unit", "meaning"], orient="row")
    with private_draft(_dictionary_of(out), _DICTIONARY) as draft:
        _write_csv(dictionary, draft)
    with private_draft(out, kind) as draft:
        if kind is _PARQUET:
            table.write_parquet(draft)
        else:
            _write_csv(table.with_columns(polars.col(polars.Float64).round_sig_figs(7)), draft)


def _write_csv(table: polars.DataFrame, path: Path) -> None:
    texts = (each for each in table if each.dtype == polars.String)
    safe = (
        each.replace({text: csv_cell(text) for text in each.drop_nulls().unique()})
        for each in texts
    )
    table.with_columns(safe).rename(csv_cell).write_csv(
        path, quote_style="never", float_scientific=False
    )


def _dictionary_of(out: Path) -> Path:
    return out.with_suffix(".dictionary.csv")
