import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from base_station.fleet.link_benchmark import measure_link
from base_station.fleet.sync import sync
from base_station.fleet.wearers import assign_wearer, forget_wearer
from base_station.oversight.display import as_json
from base_station.oversight.overview import survey
from base_station.store.timing import Anchor
from edge_runtime import clock
from edge_runtime.belt.health import Status
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.reader import LogState
from edge_runtime.log.records import to_row
from firmware_bridge.client import Client
from tests.firmware_bridge.rig import logged, make_records, make_run, stored


def list_fleet(station):
    return [as_json(belt) for belt in survey([station])]


def test_a_sync_dates_this_boot_and_only_bounds_an_earlier_one(rig):
    rig.record(3, boot_id="earlier")
    rig.record(3, boot_id=clock.boot_id())
    rig.sync()
    earlier, current = (run.timing for run in rig.store.runs())
    booted_s = time.time() - time.monotonic()
    assert current.start_utc_s == pytest.approx(booted_s, abs=current.error_s + 0.01)
    assert earlier.start_utc_s is None
    assert earlier.latest_utc_s < current.start_utc_s


def test_a_restored_station_reports_once_what_it_can_no_longer_get(rig):
    rig.record(9)
    rig.sync()
    with closing(sqlite3.connect(":memory:")) as backup:
        rig.store.db.backup(backup)
        rig.record(19)
        rig.sync()
        backup.backup(rig.store.db)
    with EventLog(rig.belt.log) as log:
        log.prune(20)
    result = rig.sync()
    assert "records 12 to 20 are lost" in result.describe()
    assert [seq for _, seq, *_ in stored(rig.store)] == [*range(2, 11), *range(21, 32)]
    assert rig.sync().lost is None
    assert "9 records lost: the belt pruned" in str(list_fleet(rig.station)[0]["faults"])


def test_a_card_restored_from_an_image_loses_nothing_though_numbers_repeat(rig, tmp_path):
    rig.record(5)
    shutil.copy(rig.belt.log, tmp_path / "image")
    rig.record(50, "ann", "second boot", first=100)
    rig.sync()
    before = logged(rig.belt.log)
    shutil.copy(tmp_path / "image", rig.belt.log)
    rig.record(20, "bob", "third boot", first=200)
    rig.sync()
    assert stored(rig.store) == sorted({*before, *logged(rig.belt.log)})
    query = "SELECT count(*) FROM records, runs WHERE run = id AND wearer = 'bob'"
    query += " AND type != 'anchor'"
    assert rig.store.db.execute(query).fetchone() == (20,)


def test_a_deletion_reaches_the_belt_and_nothing_brings_it_back(rig, tmp_path):
    rig.belt.assign_wearer("telltale")
    rig.record(5, "bob")
    rig.record(5, "telltale")
    rig.sync()
    rig.record(5, "telltale")
    shutil.copy(rig.belt.log, tmp_path / "image")
    assert "still to reach: one" in forget_wearer(rig.store, "telltale", confirm=print)
    assert "still holds telltale" in list_fleet(rig.station)[0]["faults"]
    for _ in range(2):
        assert rig.sync().forgotten == ["telltale"]
        assert rig.store.wearers() == ["bob"]
        assert stored(rig.store) == logged(rig.belt.log)
        assert not any(b"telltale" in f.read_bytes() for f in rig.belt.path.rglob("*.*"))
        shutil.copy(tmp_path / "image", rig.belt.log)
    assert "still holds telltale" not in list_fleet(rig.station)[0]["faults"]
    with pytest.raises(SomasoundError, match="cannot be used again"):
        rig.talk(lambda peer: assign_wearer(peer, rig.store, "telltale"))


def test_a_deletion_takes_the_times_of_wear_that_nobody_else_needs(rig):
    for wearer, boot_id in ("ann", "own"), ("ann", "shared"), ("bob", "shared"), ("ann", "latest"):
        rig.record(1, wearer, boot_id)
        rig.store.add_anchor(rig.belt_id, Anchor(boot_id, 0, 10**18, 0))
    rig.sync()
    rig.record(1, "cy", "latest")
    rig.store.delete_wearer("ann")
    rig.sync()
    assert [run.timing.start_utc_s for run in rig.store.runs()] == [1e9, 1e9]
    assert not rig.store.db.execute("SELECT * FROM anchors WHERE boot_id = 'own'").fetchall()


def test_a_mistyped_wearer_is_not_taken_for_deleted(rig):
    rig.record(1)
    rig.sync()
    with pytest.raises(SomasoundError, match="there are: ann"):
        forget_wearer(rig.store, "anne", confirm=pytest.fail)
    assert rig.store.deleted_wearers() == []


def test_a_wearer_is_known_as_soon_as_they_are_assigned(rig):
    rig.sync()
    rig.talk(lambda peer: assign_wearer(peer, rig.store, "study-07"))
    assert list_fleet(rig.station)[0]["health"]["wearer"] == "study-07"
    assert "still to reach: one" in forget_wearer(rig.store, "study-07", confirm=print)


def test_a_new_station_does_not_ask_for_every_number_that_was_pruned(rig):
    with EventLog(rig.belt.log) as log:
        runs = [(seq, seq, *to_row(make_run())) for seq in (1, 10**7, 2 * 10**7)]
        log.take_over(LogState(log.log_id, 3 * 10**7, 3 * 10**7), 3 * 10**7, runs)
    rig.record(5)
    assert rig.sync().records == 9
    assert stored(rig.store) == logged(rig.belt.log)
    assert len(rig.wire) < 10_000
    assert list_fleet(rig.station)[0]["backlog"] == 0


def test_a_sync_that_is_taken_up_again_counts_the_records_of_both_attempts(rig):
    rig.record(4999)
    so_far = {}
    with pytest.raises(ZeroDivisionError):
        rig.talk(lambda peer: sync(peer, rig.store, lambda _: 1 / 0, so_far))
    assert rig.talk(lambda peer: sync(peer, rig.store, so_far=so_far)).records == 5000


def test_the_fleet_shows_the_backlog_of_a_broken_sync_and_the_faults(rig):
    assert list_fleet(rig.station)[0]["last_sync"] is None
    rig.record(4999)
    now = {"boot_id": clock.boot_id(), "monotonic_ns": clock.monotonic_ns()}
    status = Status(**now, state="listening", faulty_channels={3: "dead"}, gaps={"overrun": 2})
    rig.belt.status.write_text(status.model_dump_json())
    with pytest.raises(ZeroDivisionError):
        rig.talk(lambda peer: sync(peer, rig.store, show=lambda _: 1 / 0))
    (belt,) = list_fleet(rig.station)
    assert (belt["backlog"], belt["faults"]) == (2953, ["channel 3 dead", "overrun gaps: 2"])
    assert rig.sync().records == 2952


def test_a_link_stuck_at_any_point_holds_no_lock_on_the_log(rig):
    rig.record(5000)
    client, reply = Client(rig.station, lambda peer: sync(peer, rig.store), 0), b""
    with EventLog(rig.belt.log) as log, closing(sqlite3.connect(log.path, timeout=0)) as db:
        run = log.start_run(make_run())
        while not client.done:
            reply = rig.server.exchange(client.exchange(reply, 0), 0)
            log.append(run, make_records(1))
            # This fails if anyone else is so much as reading.
            assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)


def test_a_fifth_of_a_day_is_compact_and_survives_a_noisy_line():
    figures = measure_link(10_000)
    assert figures["clean"]["events"] == figures["noisy"]["events"] == 10_000
    assert figures["clean"]["bytes_per_event"] < figures["noisy"]["bytes_per_event"] < 12
