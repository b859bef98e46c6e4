"""Each export, read back by a library that is not ours."""

import csv
import io
import json
import sys
import tracemalloc
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from base_station.export import FORMATS, RunRecords, export, tables
from base_station.export.stored import export_stored
from base_station.export.wall_clock import WallClock
from base_station.store.columns import EventColumns, read_events
from base_station.store.selection import Wanted, select
from base_station.store.store import Store
from base_station.store.timing import Anchor
from benchmarks.diary import MODELS, Fault, describe, simulate_run, sync
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Coverage, Event, Mark, to_row
from toolchain.datasets.manifest import read_manifest

RATE = 48_000
# Ten minutes before the clocks go back, so that the hour from 02:00 comes twice.
START = datetime(2026, 10, 25, 0, 50, tzinfo=UTC)
IN_BERLIN = Wanted(zone="Europe/Berlin")


@pytest.fixture(scope="module")
def truth():
    faults = [Fault("off_skin", 300, 420, [5])]
    return simulate_run(np.random.default_rng(0), START, 1200, [100], [90], faults)


@pytest.fixture(scope="module")
def station(tmp_path_factory, truth):
    folder = tmp_path_factory.mktemp("station")
    with Store(folder / "store.db") as store:
        sync(store, truth)
    return folder


@pytest.fixture
def exported(station, tmp_path):
    def write(name, wanted=IN_BERLIN):
        export_stored(station, tmp_path / name, None, wanted)
        return tmp_path / name

    return write


def onsets_s(truth):
    return [event.start_sample / RATE for event in truth.events]


def offsets_s(truth):
    return [event.end_sample / RATE for event in truth.events]


def seconds_in(times):
    return [(datetime.fromisoformat(time) - START).total_seconds() for time in times]


def replayed(file, channels=1, events=((1, 0.5, 0.75),), kind="bowel", **fields):
    fields |= {"recording": str(file), "tasks": (("bowel",),) * channels}
    run = describe("boot", "").model_copy(update={"sites": ("",) * channels} | fields)
    found = [
        Event(channel, kind, int(onset_s * RATE), int(offset_s * RATE), 0.9, -40, 250, "bowel-id")
        for channel, onset_s, offset_s in events
    ]
    return RunRecords(run, [found, [Coverage(2**channels - 1, "usable", 0, 2 * RATE)]])


def test_pandas_reads_the_csv(exported, truth):
    import pandas

    table = pandas.read_csv(exported("events.csv"))
    assert list(table)[:6] == ["file", "channel", "kind", "onset_s", "offset_s", "score"]
    assert table[table.kind == "meal"].onset_s.tolist() == [90]
    events = table[table.kind != "meal"]
    assert events.kind.tolist() == [event.kind for event in truth.events]
    assert events.channel.tolist() == [event.channel for event in truth.events]
    assert events.offset_s.tolist() == approx(offsets_s(truth))
    assert seconds_in(events.time) == approx(onsets_s(truth), abs=1e-4)
    assert set(events.time.str[-6:]) == {"+02:00", "+01:00"}
    assert set(events[events.kind == "bowel"].trained_on) == {"simulated sound"}


def test_listening_time_comes_in_whole_stretches_cut_to_the_range(exported):
    wanted = IN_BERLIN._replace(since="2026-10-25T02:51:02+02:00", until="2026-10-25T02:00+01:00")
    with exported("day.coverage.csv", wanted).open() as file:
        rows = [row for row in csv.DictReader(file) if row["channel"] == "5"]
    assert sorted(
        (float(row["onset_s"]), float(row["offset_s"]), row["state"]) for row in rows
    ) == [*((62, 300, "usable"), (300, 420, "off_skin"), (420, 600, "usable"))]


def test_pandas_reads_the_json_lines(exported, truth):
    import pandas

    lines = pandas.read_json(exported("events.jsonl"), lines=True, dtype=False)
    events = lines[lines.type == "event"]
    assert lines.models[0]["bowel-id"]["simulated"] is True
    assert events.peak_hz.tolist() == [event.peak_hz for event in truth.events]
    assert seconds_in(events.time) == approx(onsets_s(truth), abs=1e-4)
    assert lines[lines.state == "off_skin"].channels.tolist() == [[5]]


def test_crowsetta_reads_the_audacity_labels_and_the_raven_table(exported, truth):
    from crowsetta.formats.bbox import Raven
    from crowsetta.formats.seq import AudSeq

    labels = AudSeq.from_file(exported("labels.txt"))
    heard = labels.labels != "meal"
    assert list(labels.labels[heard]) == [f"{e.kind} ch{e.channel}" for e in truth.events]
    assert labels.end_times[heard] == approx(offsets_s(truth))
    boxes = Raven.from_file(exported("table.selections.txt")).to_bbox()
    assert [box.onset for box in boxes] == approx(onsets_s(truth))
    assert [box.label for box in boxes] == [event.kind for event in truth.events]


def test_edfio_and_edflib_read_the_annotations(exported, truth):
    import edfio
    import pyedflib

    path = exported("events.edf")
    edf = edfio.read_edf(path)
    assert (edf.patient.code, edf.startdatetime) == ("wren-4", datetime(2026, 10, 25, 2, 50))
    texts = [annotation.text for annotation in edf.annotations]
    assert "run-1 starts at 2026-10-25T02:50:00.000+02:00" in texts
    assert (300, 120, "not listening (off the skin) ch5") in edf.annotations
    bowel = [(a.onset, a.onset + a.duration) for a in edf.annotations if "bowel sound ch" in a.text]
    expected = [(e.start_sample, e.end_sample) for e in truth.events if e.kind == "bowel"]
    assert np.array(bowel) == approx(np.array(sorted(expected)) / RATE)
    with pyedflib.EdfReader(str(path)) as reader:
        assert sorted(reader.readAnnotations()[2]) == sorted(texts)


def test_the_fhir_bundle_validates_and_its_references_hold(exported, truth):
    from fhir.resources.R4B.bundle import Bundle

    path = exported("events.json")
    resources = {e.fullUrl: e.resource for e in Bundle.model_validate_json(path.read_text()).entry}
    events = [each for each in resources.values() if getattr(each, "device", None)]
    assert [each.code.coding[0].code for each in events] == [e.kind for e in truth.events]
    starts = [each.effectivePeriod.start.isoformat() for each in events]
    assert seconds_in(starts) == approx(onsets_s(truth), abs=1e-4)
    for each, event in zip(events, truth.events, strict=True):
        assert MODELS[event.model].limits[0] in resources[each.device.reference].note[1].text
        assert each.subject.identifier.value == "wren-4"
    assert "no murmur heard" in {each.code.text for each in events}
    for runs in ([], [replayed("a.wav")]):
        export(runs, path)
        Bundle.model_validate_json(path.read_text())


@pytest.mark.parametrize("name", ["csv", "jsonl", "raven", "edf", "fhir"])
def test_the_models_limits_travel(exported, name):
    content = exported(f"out{FORMATS[name].suffix}").read_bytes()
    assert all(model.limits[0].encode() in content for model in MODELS.values())
    assert b"simulated" in content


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
        events = EventColumns(**read_events(store.db, excerpt, None)).events()
    assert events == [each for each in varied()[1] if isinstance(each, Event)]


@pytest.mark.parametrize("text", ["a;b", '=é,"\t\\'])
@pytest.mark.parametrize("name", ["csv", "jsonl", "raven"])
def test_large_and_small_tables_are_written_alike(varied_station, monkeypatch, name, text):
    station = varied_station(text)
    export_stored(station, station / "small.x", name, IN_BERLIN)
    monkeypatch.setattr(tables, "LARGE_ROWS", 1)
    export_stored(station, station / "large.x", name, IN_BERLIN)
    assert (station / "large.x").read_bytes() == (station / "small.x").read_bytes()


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


def test_an_undated_run_has_bounds_and_no_time(tmp_path):
    with Store(tmp_path / "store.db") as store:
        for day in range(3):
            truth = simulate_run(np.random.default_rng(day), START + timedelta(day), 60)
            sync(store, truth, anchored=day != 1)
    export_stored(tmp_path, tmp_path / "out.csv", None, IN_BERLIN)
    with (tmp_path / "out.csv").open() as file:
        undated = [row for row in csv.DictReader(file) if row["run"] == "run-2"]
    assert {row["time"] for row in undated} == {""}
    assert seconds_in([undated[0]["not_before"], undated[0]["not_after"]]) == approx(
        [90, 2 * 86_400 - 90]
    )
    with pytest.raises(SomasoundError, match="--out FOLDER --format edf"):
        export_stored(tmp_path, tmp_path / "out.edf")
    export_stored(tmp_path, tmp_path / "edf", "edf")
    assert {path.name for path in (tmp_path / "edf").iterdir()} == {"dated.edf", "run-2.edf"}


def test_dated_runs_share_one_timeline(tmp_path):
    def dated(start):
        clock = WallClock(lambda samples: start.timestamp() + samples / RATE, start.tzinfo)
        return replayed("")._replace(clock=clock)

    first = START.astimezone(ZoneInfo("Europe/Berlin"))
    export([dated(first), dated(START + timedelta(hours=5))], tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text().split()[::3] == ["0.500000", "18000.500000"]


@pytest.mark.parametrize("name", FORMATS)
def test_a_logs_export_holds_what_the_replay_wrote(tmp_path, name):
    each = replayed("dir/a b.wav", 2, [(2, 0.1, 0.2), (1, 0.5, 0.6)])
    with EventLog(tmp_path / "log.db") as log:
        log.append(log.start_run(each.run), each.records())
    export([each], tmp_path / "replay.out", name)
    export_stored(tmp_path / "log.db", tmp_path / "log.out", name)
    assert (tmp_path / "log.out").read_bytes() == (tmp_path / "replay.out").read_bytes()


@given(st.text('=+-@ \t\r\n",;<>%s\\\x14\x15\x00aé', min_size=1, max_size=6))
def test_odd_names_stay_text_and_stay_in_their_cell(tmp_path_factory, name):
    import edfio

    folder, file = tmp_path_factory.mktemp("names"), f"{name}.wav".replace("\x00", "")
    models = {"bowel-id": MODELS["bowel-id"].model_copy(update={"name": name, "limits": (name,)})}
    each = replayed(file, kind=name, sites=(name,), wearer=name, models=models)._replace(name="r")
    for ending, delimiter, rows in [
        *(("csv", ",", 2), ("coverage.csv", ",", 2), ("selections.txt", "\t", 2))
    ]:
        export([each], folder / f"out.{ending}")
        text = (folder / f"out.{ending}").read_bytes().decode()
        table = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        assert [len(row) for row in table] == [len(table[0])] * rows
        for cell in table[1]:
            assert cell == "-40" or not cell.lstrip().startswith(("=", "+", "-", "@"))
        assert delimiter == "\t" or Path(table[1][0]) == Path(file)
    export([each], folder / "out.jsonl")
    event = json.loads((folder / "out.jsonl").read_bytes().splitlines()[1])
    assert (event["run"], event["site"], event["kind"]) == (file, name, name)
    export([each], folder / "out.json")
    observation = json.loads((folder / "out.json").read_bytes())["entry"][1]["resource"]
    assert observation["subject"]["identifier"]["value"] == name
    export([each], folder / "out.txt")
    assert len((folder / "out.txt").read_text().rstrip("\n").split("\t")) == 3
    export([each], folder / "out.edf")
    assert sum(a.onset == 0.5 for a in edfio.read_edf(folder / "out.edf").annotations) == 1


@pytest.mark.parametrize("path", ["a.wav", "./a.wav", "/data/=a.wav", '../x//it\'s, "b".wav'])
def test_an_ordinary_path_is_written_exactly_as_given(capsys, path):
    export([replayed(path)], None)
    assert [row["file"] for row in csv.DictReader(capsys.readouterr().out.splitlines())] == [path]


def test_no_export_overwrites_its_input(station, tmp_path):
    (tmp_path / "link.csv").symlink_to(station / "store.db")
    (tmp_path / "hard.csv").hardlink_to(station / "store.db")
    before = (station / "store.db").read_bytes()
    for out in (*tmp_path.iterdir(), station / "store.db", station / "store.db-wal"):
        for source in (station, station / "store.db"):
            with pytest.raises(SomasoundError, match="would overwrite the input"):
                export_stored(source, out, "csv")
    assert (station / "store.db").read_bytes() == before
    with pytest.raises(SomasoundError, match="would overwrite the input"):
        export([], tmp_path / "x" / ".." / "a.wav", "csv", [tmp_path / "a.wav"])


def test_corrected_labels_are_never_replaced(tmp_path):
    (tmp_path / "a.txt").write_text("0.1\t0.2\tbowel\n")
    with pytest.raises(SomasoundError, match="may hold corrections"):
        export([replayed("a.wav")], tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_text() == "0.1\t0.2\tbowel\n"


def test_a_label_file_that_was_corrected_to_no_events_is_not_replaced(tmp_path):
    (tmp_path / "a.txt").touch()
    with pytest.raises(SomasoundError, match="may hold corrections"):
        export([replayed("a.wav")], tmp_path, "audacity", [Path("a.wav")])


def test_a_failed_export_leaves_the_old_file(tmp_path):
    def failing():
        yield replayed("a.wav")
        raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("file,channel,kind,old")
    with pytest.raises(KeyboardInterrupt):
        export(failing(), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["file,channel,kind,old"]


@pytest.mark.parametrize("labels", ["labels", "sound", "all.selections.txt", "all.csv"])
def test_labels_of_several_files_and_channels_import_again(somasound, tmp_path, labels):
    found = {
        "p1/a.wav": (3, [(3, 0.1, 0.25), (1, 0.2, 0.3), (3, 1.5, 2.0)]),
        "p2/a.wav": (1, [(1, 0.5, 0.75)]),
        "p2/a.flac": (2, [(2, 1.0, 1.25)]),
        "p2/=b.1.wav": (1, [(1, 0.25, 0.5)]),
    }
    paths = [tmp_path / "sound" / name for name in found]
    for path, (channels, _) in zip(paths, found.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(
            path, np.random.default_rng(len(path.name)).normal(0, 0.1, (8000, channels)), 4000
        )
    runs = [replayed(path, *its) for path, its in zip(paths, found.values(), strict=True)]
    name = None if "." in labels else "audacity"
    export(runs, tmp_path / labels, name, paths)
    elsewhere = [] if labels == "sound" else ["--labels", tmp_path / labels]
    somasound("dataset", "import", tmp_path / "sound", *elsewhere, "--out", tmp_path / "set")
    imported = {
        (entry.audio.resolve(), entry.channel, *label[:3])
        for entry in read_manifest(tmp_path / "set")
        for label in entry.events
    }
    assert imported == {
        (path, *event, "bowel")
        for path, (_, events) in zip(paths, found.values(), strict=True)
        for event in events
    }
    if labels != "all.csv":  # By now they may hold corrections.
        with pytest.raises(SomasoundError, match="exists already"):
            export(runs, tmp_path / labels, name, paths)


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


def test_the_command_streams_to_standard_output_and_names_mistakes(somasound, station, truth):
    lines = somasound("export", station, "--format", "JSONL", "--zone", "UTC").stdout.splitlines()
    assert sum(json.loads(line)["type"] == "event" for line in lines) == len(truth.events)
    result = somasound("export", station, "--out", "events.xlsx", check=False)
    assert result.returncode and "cannot tell the format" in result.stderr
    result = somasound("export", station / "elsewhere", check=False)
    assert result.returncode and "sync a belt first" in result.stderr
