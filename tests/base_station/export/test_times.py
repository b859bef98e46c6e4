"""Dated, undated and replayed runs in an export."""

import csv
from datetime import timedelta
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pytest import approx

from base_station.export import FORMATS, export
from base_station.export.stored import export_stored
from base_station.export.wall_clock import WallClock
from base_station.store.store import Store
from benchmarks.diary import simulate_run, sync
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from tests.base_station.export.runs import (
    IN_BERLIN,
    RATE,
    START,
    replayed,
    seconds_in,
)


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


def test_runs_that_were_logged_side_by_side_keep_their_own_records(tmp_path):
    first, second = (replayed(name, events=[(1, 0.5, 0.75)]) for name in ("a.wav", "b.wav"))
    with EventLog(tmp_path / "log.db") as log:
        run_ids = [log.start_run(each.run) for each in (first, second)]
        for batches in zip(first.batches, second.batches, strict=True):
            for run_id, batch in zip(run_ids, batches, strict=True):
                log.append(run_id, batch)
    export_stored(tmp_path / "log.db", tmp_path / "out.coverage.csv")
    rows = (tmp_path / "out.coverage.csv").read_text().splitlines()[1:]
    assert rows == ["a.wav,1,usable,0.0,2.0,", "b.wav,1,usable,0.0,2.0,"]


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
        log.append(log.start_run(each.run), chain(*each.batches))
    export([each], tmp_path / "replay.out", name)
    export_stored(tmp_path / "log.db", tmp_path / "log.out", name)
    assert (tmp_path / "log.out").read_bytes() == (tmp_path / "replay.out").read_bytes()
