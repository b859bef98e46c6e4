"""Reports on replayed files, which may be of several people."""

import json
from datetime import UTC, datetime

import pytest

from benchmarks.diary import (
    describe,
    records,
)
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Coverage, Event
from tests.base_station.report.truth import (
    RATE,
    assert_equal_to_truth,
    figures_of,
    run,
)


def test_replayed_files_are_never_judged_or_joined_as_one(tmp_path):
    truths = [run(datetime.now(UTC), 0.1, seed, presses_s=[10, 350]) for seed in (1, 2)]
    with EventLog(tmp_path / "log.db") as log:
        for number, truth in enumerate(truths):
            replay = describe("boot", "").model_copy(update={"recording": f"{number}.wav"})
            log.append(log.start_run(replay), records(truth))
    figures = figures_of(tmp_path / "log.db")
    assert_equal_to_truth(figures.total, truths, one_person=False)
    assert [meal.start.run for meal in figures.meals] == ["0.wav", "1.wav"]
    assert figures.total.heart.findings == {}
    for file, truth in zip(figures.undated, truths, strict=True):
        assert_equal_to_truth(file.figures, [truth])
        assert file.figures.heart.findings
    with pytest.raises(SomasoundError, match="have no date"):
        figures_of(tmp_path / "log.db", since="2026-01-01")


def test_each_site_is_judged_and_then_each_person(somasound, tmp_path):
    files = {"ash_a.wav": 60, "ash_b.wav": 64, "birch_a.wav": 110, "birch_b.wav": 112}
    with EventLog(tmp_path / "log.db") as log:
        for name, bpm in files.items():
            kind = "murmur_loud" if name == "ash_b.wav" else "heart_normal"
            replay = {"recording": name, "sites": ("",), "tasks": (("heart",),)}
            clips = [
                Event(1, kind, at * RATE, (at + 10) * RATE, 0.9, -30, 60, "heart-id", rate_bpm=bpm)
                for at in (0, 10)
            ]
            run_id = log.start_run(describe("boot", "").model_copy(update=replay))
            log.append(run_id, [*clips, Coverage(1, "usable", 0, 20 * RATE)])
    page = tmp_path / "page.html"
    options = ("--person-from", "prefix", "--json", "--out", page)
    figures = json.loads(somasound("report", tmp_path / "log.db", *options).stdout)
    hearts = {person["name"]: person["figures"]["heart"] for person in figures["people"]}
    assert {name: heart["median_bpm"] for name, heart in hearts.items()} == {
        "ash": 62,
        "birch": 111,
    }
    ash, birch = (heart["findings"]["heart-id"] for heart in hearts.values())
    assert (ash["raised"], ash["site"], birch["raised"]) == (True, "ash_b.wav", False)
    assert [site["murmur_share"] for site in hearts["ash"]["sites"]] == [0, 1]
    assert figures["total"]["heart"]["median_bpm"] is None
    assert "Heard in 1 of 2" in page.read_text()


def test_a_file_replayed_for_two_tasks_is_one_file(tmp_path):
    with EventLog(tmp_path / "log.db") as log:
        for task in ("bowel", "swallow"):
            replay = {"recording": "a.wav", "sites": ("",), "tasks": ((task,),)}
            sound = Event(1, task, RATE, 2 * RATE, 1, -30, 300, f"{task}-id")
            run_id = log.start_run(describe("boot", "").model_copy(update=replay))
            log.append(run_id, [sound, Coverage(1, "usable", 0, 60 * RATE)])
    figures = figures_of(tmp_path / "log.db")
    assert (len(figures.undated), figures.total.wear_s) == (1, 60)
    assert figures.quality == {"channel 1": {"usable": 60}}
    assert [rate.per_hour for rate in figures.total.tasks.values()] == [60, 60]
