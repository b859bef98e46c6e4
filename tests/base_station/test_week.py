"""A patient's week in brief: the real service, sync, report and exports, on made-up clocks."""

import csv
import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pytest import approx

from base_station.export import FORMATS
from base_station.export.stored import export_stored
from base_station.report import write_report
from base_station.store.selection import Wanted
from edge_runtime import clock
from edge_runtime.belt.live_run import LiveRun
from edge_runtime.belt.service import LOW_BATTERY_EXIT, Service
from edge_runtime.i2s import Gap
from edge_runtime.sources.live import Captured
from tests.edge_runtime.belt.rig import RATE, ScriptedPanel, bowel_words, new_belt
from tests.firmware_bridge.rig import Rig

BERLIN, HOUR = ZoneInfo("Europe/Berlin"), 3600
WREN = Wanted("wren-4", zone="Europe/Berlin")


class Week:
    def __init__(self, folder, patch):
        new_belt(folder)
        self.rig, self.patch = Rig(folder), patch
        self.boot_utc_s = self.up_s = 0
        patch.setattr(clock, "boot_id", lambda: f"boot-{self.boot_utc_s}")
        patch.setattr(clock, "monotonic_ns", lambda: self.up_s * 10**9)
        patch.setattr(time, "time", lambda: self.boot_utc_s + self.up_s)
        patch.setattr(time, "time_ns", lambda: time.time() * 10**9)

    def boot(self, day, hour, *steps, killed=False):
        self.boot_utc_s, self.up_s = int(datetime(2026, 3, day, hour, tzinfo=BERLIN).timestamp()), 0
        with self.patch.context() as patch:
            self.panel = ScriptedPanel()
            if killed:  # What the pipeline still holds is lost.
                patch.setattr(LiveRun, "close", lambda run: run.writer.close())
            capture = self._capture(steps)
            return Service(self.rig.belt, lambda _: capture, open_panel=lambda _: self.panel).run()

    def _capture(self, steps):
        for step in steps:
            if step == "meal":
                self.panel.tap()
            elif step == "pause":
                self.panel.hold()
                yield self._captured(Gap(RATE, "paused"))
                yield self._captured(Gap(10 * HOUR * RATE, "paused"))
                self.panel.hold()
                yield self._captured(Gap(RATE, "paused"))
            for second in range(12 if step in ("listen", "loose", "flat") else 0):
                words = bowel_words()[second * RATE :][:RATE].copy()
                if step == "loose":
                    words[:, 1] = np.random.default_rng(second).integers(-6501, -6499, RATE) << 14
                self.panel.battery_low = step == "flat" and second >= 5
                yield self._captured(words)

    def _captured(self, block):
        captured = Captured(block, self.up_s * 10**9)
        self.up_s += captured.frames // RATE
        return captured


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        week = Week(tmp_path_factory.mktemp("week"), patch)
        rig = week.rig
        rig.belt.assign_wearer("wren-4")
        week.boot(23, 8, "listen", "meal", "listen", "pause", "listen")
        rig.sync()
        week.boot(24, 8, "listen", "loose")
        rig.sync()
        # The station is away from Wednesday to Friday, and the log's header is lost meanwhile.
        assert week.boot(25, 8, "listen", "meal", "flat") == LOW_BATTERY_EXIT
        week.boot(26, 8, "listen", "pause", "listen", killed=True)
        rig.belt.log.write_bytes(bytes(512) + rig.belt.log.read_bytes()[512:])
        week.boot(27, 8, "listen", "listen")
        week.boot(28, 8, "listen")
        assert rig.sync().lost is None
        rig.belt.assign_wearer("lark-9")
        week.boot(29, 8, "meal", "listen")
        rig.sync()
        rig.store.db.close()
    return rig.station


def test_the_report_holds_what_was_played(station, tmp_path):
    figures = write_report(station, tmp_path / "week.html", WREN)
    assert [day.wear_s for day in figures.days.values()] == approx([36, 24, 0, 0, 0, 12])
    flat, killed, whole = (run.figures.wear_s for run in figures.undated)
    assert (flat, whole) == (12 + 6, 24)
    assert 12 <= killed < 24
    (absence,) = figures.absences
    assert (absence.after.day, absence.before.day, absence.runs) == (24, 28, 3)
    assert absence.figures.wear_s == approx(flat + killed + whole)
    assert figures.total.wear_s == approx(72 + absence.figures.wear_s)
    for day, wear_s in zip(list(figures.days.values())[2:5], (flat, killed, whole), strict=True):
        assert day.least_wear_s <= wear_s <= day.most_wear_s
    assert [meal.start.time for meal in figures.meals] == [
        *(datetime(2026, 3, 23, 8, 0, 12, tzinfo=BERLIN), None)
    ]
    assert figures.quality["ch2 lower right"]["off_skin"] == approx(12, abs=1)
    assert figures.quality["ch1 stomach"]["paused"] == 2 * (10 * HOUR + 2)
    assert figures.total.tasks["bowel"].per_hour == approx(9 / 12 * HOUR, rel=0.2)


def test_the_next_wearer_gets_only_their_own_day(station):
    figures = write_report(station, None, WREN._replace(wearer="lark-9"))
    assert (figures.total.wear_s, figures.total.meals, figures.undated) == (approx(12), 1, [])
    assert figures.start == datetime(2026, 3, 29, 8, tzinfo=BERLIN)


def test_every_export_holds_the_reports_events(station, tmp_path):
    total = write_report(station, None, WREN).total
    text = {}
    for name in FORMATS.keys() - {"parquet"}:
        export_stored(station, out := tmp_path / name, name, WREN)
        files = out.iterdir() if out.is_dir() else [out]
        text[name] = "".join(file.read_text(encoding="utf-8") for file in files)
    codes = [each["resource"].get("code") for each in json.loads(text["fhir"])["entry"]]
    assert {
        text["csv"].count(",bowel,"),
        text["jsonl"].count('"kind":"bowel"'),
        text["raven"].count("\tbowel\t"),
        text["audacity"].count("\tbowel ch"),
        text["edf"].count("\x14bowel sound ch"),
        sum(code["text"] == "bowel sound" for code in codes if code),
    } == {total.tasks["bowel"].events}
    rows = csv.DictReader(text["coverage"].splitlines())
    usable = [row for row in rows if (row["channel"], row["state"]) == ("1", "usable")]
    assert sum(float(r["offset_s"]) - float(r["onset_s"]) for r in usable) == approx(total.wear_s)
