"""Each export, read back by a library that is not ours."""

import csv
from datetime import datetime

import numpy as np
import pytest
import soundfile
from pytest import approx

from base_station.export import FORMATS, export
from benchmarks.diary import MODELS
from edge_runtime.errors import SomasoundError
from tests.base_station.export.runs import (
    IN_BERLIN,
    RATE,
    offsets_s,
    onsets_s,
    replayed,
    seconds_in,
)
from toolchain.datasets.manifest import read_manifest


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
