"""Events as columns, and the two writers of tables."""

import errno
import json
import os
import sys
import tracemalloc
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from base_station.export import FORMATS, export, tables
from base_station.export.stored import export_stored
from base_station.export.wall_clock import WallClock
from base_station.store.columns import EventColumns
from base_station.store.excerpts import read_events
from base_station.store.selection import select
from base_station.store.store import Store
from base_station.store.timing import Anchor
from benchmarks.diary import MODELS, describe
from edge_runtime.log.records import Coverage, Event, Mark, to_row
from tests.base_station.export.runs import (
    IN_BERLIN,
    RATE,
    START,
    replayed,
)


def varied(name="a;b"):
    """A run with a value of every sort in every column, and a mark among the events."""
    models = {"bowel-id": MODELS["bowel-id"].model_copy(update={"name": name})}
    run = describe("boot", "ann").model_copy(update={"models": models, "sites": (name,) * 8})
    events = [
        Event(1 + n % 8, name, n * 71_234_567, n * 71_234_567 + 5 + n**4, n / 100, -n, 55_290 + n,
              "bowel-id", n % 5, n if n % 3 == 1 else None, n - 10 if n % 2 else None)
        for n in range(101)
    ]  # fmt: skip
    return run, [*events[:50], Mark("meal", events[50].start_sample - 1), *events[50:]]


@pytest.fixture
def varied_station(tmp_path):
    def make(name="a;b"):
        run, records = varied(name)
        with Store(tmp_path / "store.db") as store:
            store.add("b", "l", [(n, 1, *to_row(r)) for n, r in enumerate([run, *records], 1)])
            store.add_anchor("b", Anchor("boot", 0, round(START.timestamp()) * 10**9, 10**6))
        return tmp_path

    return make


@pytest.mark.parametrize("zone", ["Australia/Lord_Howe", "Asia/Kathmandu", "America/St_Johns"])
def test_the_times_of_many_samples_are_those_of_each(zone):
    clock = WallClock(lambda samples: 1_772_000_000.3 + samples / 48_000.7, ZoneInfo(zone))
    samples = np.arange(0, 60 * 86_400 * RATE, 123_456_789)
    assert tables.Concatenated(clock.iso_parts(samples)).tolist() == [
        *map(clock.iso, samples.tolist())
    ]


def test_columns_hold_exactly_what_was_stored(varied_station):
    with Store(varied_station() / "store.db") as store:
        (excerpt,) = select(store, IN_BERLIN).excerpts
        events = EventColumns(**read_events(store.db, excerpt, None))
    expected = EventColumns.of([each for each in varied()[1] if isinstance(each, Event)])
    assert [column.tolist() for column in events] == [column.tolist() for column in expected]


@pytest.mark.parametrize("text", ["a;b", '=é,"\t\\'])
@pytest.mark.parametrize("name", ["csv", "jsonl", "raven"])
def test_large_and_small_tables_are_written_alike(varied_station, monkeypatch, name, text):
    station = varied_station(text)
    export_stored(station, station / "small.x", name, IN_BERLIN)
    monkeypatch.setattr(tables, "LARGE_ROWS", 1)
    export_stored(station, station / "large.x", name, IN_BERLIN)
    assert (station / "large.x").read_bytes() == (station / "small.x").read_bytes()


def test_fhir_entries_that_are_encoded_together_keep_their_order_and_values(varied_station):
    station = varied_station('%s"é')
    export_stored(station, station / "out.json", wanted=IN_BERLIN)
    entries = json.loads((station / "out.json").read_text(encoding="utf-8"))["entry"]
    names = "channel", "score", "peak_frequency", "heart_rate", "prominence"
    written = []
    for resource in (entry["resource"] for entry in entries if "device" in entry["resource"]):
        values = {
            each["code"]["coding"][0]["code"]: each.get("valueInteger")
            or each["valueQuantity"]["value"]
            for each in resource["component"]
        }
        written.append(tuple(map(values.get, names)))
    events = [each for each in varied()[1] if isinstance(each, Event)]
    assert written == [(e.channel, e.score, e.peak_hz, e.rate_bpm, e.prominence_db) for e in events]
    assert len({entry["fullUrl"] for entry in entries}) == len(entries)


def test_a_record_keeps_its_fhir_address_in_an_export_of_all_wearers(varied_station):
    def addresses(wearer):
        export_stored(station, station / "out.json", None, IN_BERLIN._replace(wearer=wearer))
        return {each["fullUrl"] for each in json.loads((station / "out.json").read_text())["entry"]}

    station = varied_station()
    alone = addresses(None)
    with Store(station / "store.db") as store:
        records = describe("other-boot", "bo"), Mark("meal", RATE)
        store.add("c", "m", [(n, 1, *to_row(record)) for n, record in enumerate(records, 1)])
    assert addresses("ann") == alone
    assert addresses(None) == alone | addresses("bo")


def test_a_reader_that_stops_early_gives_the_usual_broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    rows = tables.LARGE_ROWS
    with os.fdopen(writer, "w") as stream, pytest.raises(BrokenPipeError) as raised:
        tables.write_json_lines(tables.Table(rows, {"n": np.arange(rows)}), stream)
    assert raised.value.errno == errno.EPIPE


def test_a_small_export_needs_no_polars(tmp_path, monkeypatch, varied_station):
    monkeypatch.setitem(sys.modules, "polars", None)
    export_stored(varied_station(), tmp_path / "out.csv", None, IN_BERLIN)
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 103


def test_prominence_comes_last_and_can_be_a_threshold(varied_station):
    import polars

    station, wanted = varied_station(), IN_BERLIN._replace(min_prominence_db=85)
    for name in ("a.csv", "a.parquet", "a.selections.txt", "a.jsonl", "a.json"):
        export_stored(station, station / name, None, wanted)
    table = polars.read_csv(station / "a.csv")
    assert table.columns[14:] == [
        *("model_limits", "wearer", "run", "time", "not_before", "not_after", "prominence_db")
    ]
    typed = polars.read_parquet(station / "a.parquet")
    assert typed.columns == table.columns
    assert [time.timestamp() for time in typed["time"]] == [
        datetime.fromisoformat(time).timestamp() for time in table["time"]
    ]
    assert typed["also_heard_on"].to_list()[:3] == [[], [2], [3]]
    for column in (
        table["prominence_db"],
        typed["prominence_db"],
        polars.read_csv(station / "a.selections.txt", separator="\t")["Prominence (dB)"],
        polars.read_ndjson(station / "a.jsonl")["prominence_db"],
    ):
        assert column.drop_nulls().to_list() == [85, 87, 89]
    assert len(table) == 51 + 3 + 1  # Those with no prominence stay, and so does the mark.
    assert (station / "a.json").read_text().count('"code":"prominence"') == 3


@pytest.mark.parametrize("name", FORMATS)
def test_writers_keep_no_records(tmp_path, name):
    def batches(seconds):
        for first in range(0, seconds, 40):
            spans = [(second * RATE, second * RATE + 480) for second in range(first, first + 40)]
            yield [Event(1, "bowel", *span, 0.9, -40, 250, "bowel-id") for span in spans]
            yield [Coverage(1, "usable", *span) for span in spans]

    export([replayed("a.wav")._replace(batches=batches(40))], tmp_path / "imports.x", name)
    tracemalloc.start()
    export([replayed("a.wav")._replace(batches=batches(2000))], tmp_path / "out.x", name)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 250_000  # Keeping the records would take twice this.
