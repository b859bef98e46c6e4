"""Damage to a log or a store alters nothing, blocks nothing, and is counted."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from itertools import product
from pathlib import Path

import pytest

from base_station.report import write_report
from base_station.store import mending
from base_station.store.mending import mend_if_damaged
from base_station.store.store import STORE_NAME, Store, check_stamp, corrupt_stores
from benchmarks.damage import Trials, write_log
from edge_runtime.belt.log_writer import LogWriter
from edge_runtime.errors import SomasoundError
from edge_runtime.log.checksums import is_plausible
from edge_runtime.log.database import is_damage
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.log_file import DISK_ERRORS
from edge_runtime.log.pages import rows_in
from edge_runtime.log.records import LOST, ROW_COLUMNS, TYPE, USABLE, Event
from edge_runtime.log.salvage import FoundRow, _recognise
from firmware_bridge import batches
from firmware_bridge.desk import desk_belt
from firmware_bridge.errors import BadMessage
from tests.firmware_bridge.rig import Rig, logged, make_records, make_run, stored
from tests.firmware_bridge.test_sync import list_fleet

PAGE = 4096


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return Trials(tmp_path_factory.mktemp("trials"), minutes=6)


def zero_page(path, number):
    with path.open("rb+") as file:
        file.seek(number * PAGE)
        file.write(bytes(PAGE))


def page_holding(path, text):
    """Neither the first nor the last of those that do."""
    content = path.read_bytes()
    pages = [
        n for n in range(len(content) // PAGE) if content.count(text, n * PAGE, (n + 1) * PAGE) > 20
    ]
    return pages[len(pages) // 4]


def test_a_flipped_bit_costs_no_record(trials):
    """In the file's header, and in each page's header, first row and any other byte."""
    rng, log = random.Random(0), trials.sound_log
    places = [16, 18, 31, 63, 71, log.index(b"run{"), log.rindex(b"run{")]
    for start in range(0, len(log), PAGE):
        used = [place for place in range(start, start + PAGE) if log[place]]
        places += [start + rng.randrange(12), start + PAGE - 1, rng.choice(used)]
    outcomes = [+trials.flip(8 * place + rng.randrange(8)) for place in places]
    assert all(outcome.keys() <= {"mended"} for outcome in outcomes)
    assert sum(outcome["mended"] for outcome in outcomes) > len(places) / 2


def test_every_bit_of_a_records_header_and_of_the_pointer_to_it_is_corrected(tmp_path):
    """Rows of 64 bytes, so that one bit of a pointer leads from one to another."""
    events = [Event(2, "x" * 15, 2**24 + n, 2**25, 0.9, -50, 300, "m") for n in range(5)]
    with EventLog(path := tmp_path / "events.db") as log:
        log.append(log.start_run(make_run()), events)
        rows = set(log.rows(0, -1))
    sound = path.read_bytes()
    pointer = 2 * PAGE + 8 + 2 * 2
    before, start = (int.from_bytes(sound[at : at + 2]) for at in (pointer - 2, pointer))
    assert before - start == 64
    places = [pointer, pointer + 1, *range(2 * PAGE + start, 2 * PAGE + start + 24)]
    for place, bit in product(places, range(8)):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << bit]) + sound[place + 1 :])
        found = [each for each in rows_in(path, _recognise) if isinstance(each, FoundRow)]
        assert {each.row for each in found if each.has_checksum} == rows, (place, bit)
        assert not any(is_plausible(f.row, {1: make_run()}) for f in found if not f.has_checksum)


def test_a_zeroed_page_costs_its_records_and_their_commits_and_each_is_counted(trials):
    log, lost = trials.sound_log, []
    for start in range(0, len(log), PAGE):
        outcome = +trials.try_log(log[:start] + bytes(PAGE) + log[start + PAGE :])
        assert outcome.keys() <= {"mended", "lost"}
        lost.append(outcome["lost"])
    assert 50 < max(lost) < 90  # A page holds about 70.
    assert lost[0] == 0


def test_lost_time_shows_in_the_fleet_and_as_not_listening(rig):
    write_log(rig.belt.log, minutes=20)
    whole = write_report(rig.belt.path, None).total
    zero_page(rig.belt.log, page_holding(rig.belt.log, b"bowel-id"))
    from_card = write_report(rig.belt.path, None)
    result = rig.sync()
    figures = write_report(rig.station, None)
    assert result.damaged_records == figures.lost_records == from_card.lost_records > 0
    assert f"{figures.lost_records} records lost" in str(list_fleet(rig.station)[0]["faults"])
    lost_s = next(iter(figures.quality.values()))[LOST]
    assert figures.total.wear_s == from_card.total.wear_s == whole.wear_s - lost_s < whole.wear_s
    unheard = rig.store.db.execute(
        "SELECT count(*) FROM records AS event WHERE type = 'event' AND NOT EXISTS"
        " (SELECT 1 FROM records WHERE run = event.run AND type = 'coverage' AND kind = ?"
        " AND event.start_sample BETWEEN start_sample AND end_sample - 1)",
        (USABLE,),
    )
    assert unheard.fetchone() == (0,)
    assert rig.sync().damaged_records == 0


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE records SET peak_hz = 1 WHERE seq = 30",
        "UPDATE records SET kind = CAST(x'ff' AS TEXT) WHERE seq = 30",
        "UPDATE records SET checksum = NULL, channel = 99 WHERE seq = 30",
        "DELETE FROM records WHERE seq = 30",
    ],
)
def test_the_quick_check_of_a_log_passes_a_deletion_and_finds_damage(rig, change):
    for wearer in "bo", "ann", "bo":
        rig.record(20, wearer)
    with EventLog(rig.belt.log) as log:
        log.delete_wearer("bo", "boot")
        log.mark_uploaded(5)
        log.prune(5)
        rare = [row for row in log.rows(0, -1) if row[TYPE] not in ("event", "coverage")]
        assert log.checked_rare_rows() == rare != []
        with closing(sqlite3.connect(rig.belt.log)) as db, db:
            assert db.execute(change).rowcount == 1
        with pytest.raises(DISK_ERRORS) as raised:
            log.checked_rare_rows()
    assert is_damage(raised.value)


def test_without_checksums_the_quick_check_finds_what_reading_each_record_finds(rig):
    def is_sound(check):
        try:
            check()
        except DISK_ERRORS as error:
            assert is_damage(error)
            return False
        return True

    rig.record(30)
    verdicts = []
    with EventLog(rig.belt.log) as log, closing(sqlite3.connect(rig.belt.log)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("UPDATE records SET checksum = NULL, prominence_db = NULL")
        db.commit()
        values = None, -1, 0, 0.5, 2, 9, 2**40, "bowel", "a b", b"x"
        for record_type, column in product(("event", "coverage"), list(ROW_COLUMNS)[1:-1]):
            query = f"SELECT min(seq), {column} FROM records WHERE type = ?"
            seq, before = db.execute(query, (record_type,)).fetchone()
            for value in *values, before:
                with db:
                    db.execute(f"UPDATE records SET {column} = ? WHERE seq = ?", (value, seq))
                verdicts.append(is_sound(lambda: log.rows(0, -1)))
                assert is_sound(log.checked_rare_rows) == verdicts[-1], (record_type, column, value)
    assert 22 < sum(verdicts) < len(verdicts) / 2


def test_ctrl_c_during_that_check_is_not_taken_for_damage(rig, monkeypatch):
    def interrupt(*row):
        raise KeyboardInterrupt

    rig.record(9)
    monkeypatch.setattr("edge_runtime.log.checksums.checksum_function", lambda: interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_report(rig.belt.log, None)


def test_a_store_is_checked_once_a_day_and_as_soon_as_damage_is_met(rig, monkeypatch):
    rig.record(2000)
    rig.sync()
    rig.store.db.close()
    path, checks = rig.station / STORE_NAME, []
    with monkeypatch.context() as patch:
        patch.setattr(mending, "_some_records_are_sound", lambda store, _: not checks.append(store))
        mending.mend_if_due(path)
        mending.mend_if_due(path)
        assert len(checks) == 1
        os.utime(check_stamp(path), (0, time.time() - mending.CHECK_INTERVAL_S))
        mending.mend_if_due(path)
        assert len(checks) == 2
    zero_page(path, page_holding(path, b"bowel"))
    with pytest.raises(SomasoundError, match="run somasound sync"):
        write_report(rig.station, None)
    mending.mend_if_due(path)
    assert write_report(rig.station, None).lost_records > 0


def test_damage_to_records_that_the_store_has_is_no_loss(rig):
    rig.record(500)
    rig.sync()
    before = stored(rig.store)
    with EventLog(rig.belt.log) as log:
        log.mark_uploaded(0)
    zero_page(rig.belt.log, page_holding(rig.belt.log, b"bowel"))
    rig.sync()
    assert (stored(rig.store), rig.store.losses()) == (before, [])
    assert not rig.store.db.execute("SELECT * FROM records WHERE kind = ?", (LOST,)).fetchall()


def test_the_recorder_goes_on_in_the_log_that_a_sync_has_mended(rig):
    with closing(LogWriter(rig.belt, 10**8)) as writer:
        writer.run = make_run()
        writer.write(make_records(300))
        with closing(sqlite3.connect(rig.belt.log)) as db, db:
            db.execute(
                "UPDATE records SET peak_hz = peak_hz + 2 - 2 * (peak_hz & 2) WHERE seq = 51"
            )
        rig.sync()
        with rig.belt.log_file.locked():
            writer.write(make_records(30, first=300))
        writer.write(make_records(30, first=330))
        assert "corrupt logs set aside: 1" in rig.sync().describe()
    assert "corrupt" not in rig.sync().describe()
    assert len(list(rig.belt.corrupt_logs.iterdir())) == 1
    assert (len(stored(rig.store)), rig.store.losses()) == (360, [])


def test_a_record_that_changes_on_its_way_to_the_store_is_refused(rig):
    rig.record(9)
    with EventLog(rig.belt.log) as log:
        rows = log.rows(0, -1)
    changed = [*rows[:-1], (*rows[-1][:3], 2, *rows[-1][4:])]
    with pytest.raises(BadMessage, match="checksum"):
        batch = batches.pack(rows).model_copy(update={"tables": batches.pack(changed).tables})
        batches.unpack_rows(batch, 0, 10)


@pytest.mark.parametrize("name", ["take.wav", "notes.db"])
def test_a_file_that_never_was_a_log_is_not_mended_into_one(tmp_path, name):
    (path := tmp_path / name).write_bytes(content := b"RIFF" * 3000)
    with pytest.raises(SomasoundError, match="not a database"):
        desk_belt(path, tmp_path / "station")
    assert path.read_bytes() == content


def described(store):
    runs = [(each.run, each.records, each.end_sample) for each in store.runs()]
    return stored(store), runs, store.losses(), store.deleted_wearers()


def test_whichever_page_of_a_store_is_zeroed_the_next_sync_restores_all(rig):
    rig.record(5, "gone")
    rig.record(250, "ann", "earlier")
    rig.record(5, "bob")
    rig.store.delete_wearer("gone")
    rig.sync()
    before, path = described(rig.store), rig.store.path
    rig.store.db.close()
    sound = path.read_bytes()
    for page in range(len(sound) // PAGE):
        path.write_bytes(sound)
        zero_page(path, page)
        mend_if_damaged(path)
        with Store(path) as rig.store:
            missing = set(before[0]) - set(stored(rig.store))
            assert len(missing) <= sum(loss.records for loss in rig.store.losses()) < 250
            rig.sync()
            assert described(rig.store)[::2] == before[::2]
            assert (rig.store.wearers(), rig.store.deleted_wearers()) == (["ann", "bob"], ["gone"])


def test_a_flipped_bit_in_a_stored_record_is_found_and_undone(rig):
    rig.record(250)
    rig.sync()
    before, path = described(rig.store), rig.store.path
    rig.store.db.close()
    path.write_bytes(path.read_bytes().replace(b"usable", b"usabld", 1))
    mend_if_damaged(path)
    with Store(path) as store:
        assert described(store) == before


@pytest.mark.parametrize(
    "change",
    [
        "peak_hz = 1",
        "kind = CAST(x'ff' AS TEXT)",
        "checksum = NULL, kind = CAST(x'ff' AS TEXT)",
        "checksum = NULL, prominence_db = 7",
    ],
)
def test_a_stores_check_finds_damage_in_all_but_the_wearer_who_is_being_forgotten(rig, change):
    for wearer in "ann", "bo":
        rig.record(20, wearer)
    rig.sync()
    rig.store.db.execute("UPDATE records SET checksum = NULL, prominence_db = NULL WHERE seq = 3")
    assert mending.is_sound(rig.store.path)
    query = f"UPDATE records SET {change} WHERE type = 'event' AND seq < 9"
    assert rig.store.db.execute(query).rowcount
    verdicts = [mending.is_sound(rig.store.path, forgetting=each) for each in (None, "bo", "ann")]
    assert verdicts == [False, False, True]


def test_what_a_damaged_store_cannot_get_back_stays_counted_and_forget_still_works(rig, somasound):
    write_log(rig.belt.log, minutes=20)
    rig.sync()
    rig.store.db.close()
    with EventLog(rig.belt.log) as log:
        log.prune(10**6)
    path = rig.station / STORE_NAME
    zero_page(path, page_holding(path, b"bowel-id"))
    with pytest.raises(SomasoundError, match="damaged; run somasound sync"):
        write_report(rig.station, None)
    assert (
        "is mended"
        in somasound("sync", "--station", rig.station, "--port", "none", check=False).stderr
    )
    with Store(path) as rig.store:
        rig.sync()
    assert write_report(rig.station, None).lost_records > 0
    assert "damaged in the store" in str(list_fleet(rig.station)[0]["faults"])
    zero_page(path, page_holding(path, b"bowel-id"))
    somasound("forget", "wren-4", "--yes", "--station", rig.station)
    assert not corrupt_stores(path).exists()
    assert b"bowel-id" not in path.read_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_a_deleted_wearer_leaves_no_bytes_on_the_belt_and_no_loss(rig, seed):
    rng = random.Random(seed)
    with EventLog(rig.belt.log) as log:  # held open, as the recorder does
        for wearer in ["telltale", "bob"] * 4:
            run_id = log.start_run(make_run(wearer, f"boot {len(wearer)}"))
            for _ in range(rng.randrange(1, 60)):
                log.append(run_id, [Event(1, wearer, 0, 9, 0.5, -9, 9, "m")] * rng.randrange(30))
            if log.last_seq < 1000:
                rig.sync()
                log.prune(rng.randrange(300))
        rig.store.delete_wearer("telltale")
        assert rig.sync().forgotten == ["telltale"]
        assert not any(b"telltale" in f.read_bytes() for f in rig.belt.path.glob("events.db*"))
    assert set(logged(rig.belt.log)) <= set(stored(rig.store))
    assert (rig.store.losses(), rig.belt.corrupt_logs.exists()) == ([], False)


def sync_a_full_belt(disk, elsewhere):
    """Runs in a mount namespace of its own, with a small file system at `disk`."""
    outcomes = []
    for case in "stopped", "recording", "forgetting":
        (elsewhere / case).mkdir()
        (disk / case).mkdir()
        (elsewhere / case / "belt").symlink_to(disk / case)
        rig = Rig(elsewhere / case)
        rig.record(10, "gone")
        rig.record(15_000)
        writer = LogWriter(rig.belt, 10**8)
        writer.run = make_run()
        if case == "recording":
            writer.write([])
        if case == "forgetting":
            rig.store.delete_wearer("gone")
        rig.belt.ballast.unlink(missing_ok=True)
        with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
            while True:
                file.write(bytes(PAGE))
        if case == "recording":
            writer.write(make_records(9))
        rig.sync()
        arrived = len(stored(rig.store))
        writer.write(make_records(9))
        outcomes.append([arrived >= 15_000, writer.problem, "gone" in rig.belt.wearers()])
        writer.close()
        (disk / "filler").unlink()
    print(json.dumps(outcomes))


def test_a_belt_with_no_free_byte_syncs_and_then_records_again(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=5m none "$0" && "$@"', disk]
    if sys.platform != "linux" or subprocess.run([*mount, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    script = f"from {__name__} import *; sync_a_full_belt(*map(Path, sys.argv[1:]))"
    command = [*mount, sys.executable, "-c", script, disk, tmp_path]
    outcomes = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert outcomes == [[True, "", True], [True, "", True], [True, "", False]]
