import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.belt.folder import BeltFolder, bytes_in
from edge_runtime.belt.log_writer import LogWriter
from edge_runtime.config import Config
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import KIND, LOST, USABLE, Coverage, Event, Mark, ModelSummary, Run
from edge_runtime.pipeline import describe_run
from firmware_bridge.batches import pack, unpack_rows
from tests.edge_runtime.belt.rig import RATE, logged, new_belt, run_belt, timeline

MB = 10**6
MODELS = {"0123456789ab": ModelSummary(name="m", task="bowel", kinds=("bowel",), simulated=True)}


def opened(folder, quota_bytes=MB, wearer="P01"):
    writer = LogWriter(folder, quota_bytes)
    writer.check()
    writer.run = describe_run([], ["stomach"], wearer).model_copy(update={"models": MODELS})
    return closing(writer)


def minute(number):
    start = number * 60 * RATE
    events = [
        Event(1, "bowel", start + n * 9000, start + n * 9000 + 960, 0.87, -50, 280, "0123456789ab")
        for n in range(300)
    ]
    return [*events, Coverage(1, USABLE, start, start + 60 * RATE)]


def upload(folder):
    with EventLog(folder.log) as log:
        log.mark_uploaded(log.last_seq)


@pytest.fixture
def folder(tmp_path):
    return BeltFolder(tmp_path)


def test_unsent_records_that_fill_the_quota_stay_and_the_rest_is_a_logged_gap(folder):
    with opened(folder) as writer:
        for number in range(50):
            writer.write(minute(number))
            assert bytes_in(folder.path) <= 0.75 * MB
        writer.write([Mark("meal", 5)])
        assert "full" in writer.problem
        (_, _, full_at_s), gap = timeline(logged(folder))
        assert gap == ("storage_full", full_at_s, 3000)
        stored = [record for n in range(int(full_at_s // 60)) for record in minute(n)[:-1]]
        assert logged(folder, Event) == stored
        assert logged(folder, Mark) == [Mark("meal", 5)]

        upload(folder)
        writer.write(minute(50))
        assert not writer.problem
        assert logged(folder)[-301:] == minute(50)


def test_a_belt_that_is_synced_never_fills_and_prunes_nothing_unsent(folder):
    with opened(folder) as writer:
        for number in range(60):
            if number % 5 == 0:
                upload(folder)
            writer.write(minute(number))
            assert not writer.problem
    assert logged(folder)[-5 * 301 :] == [record for n in range(55, 60) for record in minute(n)]
    assert len(logged(folder, Run)) == 1
    assert bytes_in(folder.path) <= MB


def test_the_default_quota_holds_a_month_of_300_events_a_minute_twice_over(folder):
    late = 30 * 24 * 60
    with opened(folder, 100 * MB) as writer:
        for number in range(late - 50, late):
            writer.write(minute(number))
    month_bytes = folder.log.stat().st_size / 50 * late
    assert 2 * month_bytes < 0.75 * 0.9 * Config.model_fields["quota_mb"].default * MB


def test_lowering_the_quota_shrinks_the_log_once_the_station_has_it(folder):
    with opened(folder, 10 * MB) as writer:
        for number in range(80):
            writer.write(minute(number))
    with opened(folder) as writer:
        writer.write(minute(80))
        assert "full" in writer.problem
        assert len(logged(folder, Event)) == 80 * 300
        upload(folder)
        for number in range(81, 130):
            writer.write(minute(number))
            assert number < 85 or bytes_in(folder.path) <= 0.75 * MB
    assert set(minute(85)[:-1]) < set(logged(folder, Event))


def written(folder, minutes=5):
    with opened(folder, 10 * MB) as writer:
        for number in range(minutes):
            writer.write(minute(number))
    return rows_of(folder)


def rows_of(folder):
    with EventLog(folder.log) as log:
        assert log.is_intact()
        return [(log.log_id, *row) for row in log.rows(0, -1) if row[KIND] != LOST]


def damage(folder, start, length, noise=bytes):
    content = bytearray(folder.log.read_bytes())
    content[start : start + length] = noise(length)
    folder.log.write_bytes(content)
    return content


@pytest.mark.parametrize(
    ("start", "length", "most_lost"),
    [
        *((0, 16, 0), (18, 60, 0), (60, 4, 0), (68, 4, 0), (100, 3000, 0), (0, 8192, 0)),
        *((12_288, 8192, 301), (40_960, 8192, 602), (42_000, 512, 301), (73_728, 10**6, 903)),
    ],
)
def test_a_corrupt_log_is_set_aside_whole_and_its_records_are_saved(
    folder, start, length, most_lost
):
    before = written(folder)
    content = damage(
        folder, start, length, bytes if length == 10**6 else random.Random(0).randbytes
    )
    with opened(folder, 10 * MB, "P02") as writer:
        writer.write(minute(0))
    assert [path.read_bytes() for path in folder.corrupt_logs.glob("*/events.db")] == [content]
    saved, new = rows_of(folder)[:-302], rows_of(folder)[-302:]
    assert set(saved) <= set(before)
    assert len(saved) >= len(before) - most_lost
    assert new[0][1] > before[-1][1] or start == 12_288  # where the last number is kept
    assert logged(folder)[-301:] == minute(0)


@settings(max_examples=15)
@given(st.integers(0, 200), st.integers(1, 24), st.booleans(), st.booleans())
def test_whatever_sectors_are_lost_recording_goes_on_and_every_record_can_be_sent(
    tmp_path_factory, sector, sectors, zeros, cut_short
):
    before = written(folder := BeltFolder(tmp_path_factory.mktemp("belt")))
    noise = bytes if zeros else random.Random(sector).randbytes
    content = damage(folder, 512 * sector, 512 * sectors, noise)
    if cut_short:
        folder.log.write_bytes(content[: 512 * (sector + sectors)])
    with opened(folder, 10 * MB, "P02") as writer:
        writer.write(minute(0))
        assert not writer.problem
    rows = rows_of(folder)
    assert set(rows[:-302]) <= set(before)
    assert logged(folder)[-301:] == minute(0)
    assert unpack_rows(pack([row[1:] for row in rows]), 0, rows[-1][1]) == [r[1:] for r in rows]


@pytest.mark.parametrize("noise", [bytes, lambda length: b"\xff" * length], ids=["zeros", "ones"])
def test_a_lost_sector_leaves_each_commit_whole_or_not_at_all(folder, tmp_path_factory, noise):
    def by_commit(rows):
        return Counter(row[6] // (60 * RATE) for row in rows if row[3] != "run")

    with opened(folder, 10 * MB) as writer:
        writer.run = writer.run.model_copy(update={"boot_id": "as long as a real run" * 60})
        for number in range(36):
            *events, usable = minute(number)
            clipped = usable._replace(channel_mask=2, state="clipped")
            writer.write([*events[: number % 9], usable, clipped])
    before, kept = rows_of(folder), []
    for start in range(4096, folder.log.stat().st_size, 512):
        card = BeltFolder(tmp_path_factory.mktemp("card"))
        shutil.copytree(folder.path, card.path, dirs_exist_ok=True)
        damage(card, start, 512, noise)
        with opened(card, 10 * MB, "P02") as writer:
            writer.write([])
        *saved, _ = rows_of(card)
        assert "P02" in card.wearers()
        assert set(saved) <= set(before)
        assert by_commit(saved).items() <= by_commit(before).items()
        kept.append(len(saved) / len(before))
    assert sum(kept) / len(kept) > 0.75


def test_after_a_power_cut_the_unsent_records_in_the_journal_are_saved_too(
    folder, tmp_path_factory
):
    cut_off = BeltFolder(tmp_path_factory.mktemp("card"))
    with opened(folder, 10 * MB) as writer:
        for number in range(8):
            if number == 6:
                upload(folder)
            writer.write(minute(number))
        shutil.copytree(folder.path, cut_off.path, dirs_exist_ok=True)
    damage(cut_off, 40_960, 4096)
    with opened(cut_off, 10 * MB):
        pass
    before = rows_of(folder)
    assert rows_of(cut_off) == before[:1] + before[2 * 301 + 1 :]


def test_a_log_that_breaks_during_a_run_goes_on_with_the_same_run(folder):
    with opened(folder, 10 * MB) as writer:
        writer.write(minute(0))
        writer.write(minute(1))
        with closing(sqlite3.connect(folder.log)) as db:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        os.truncate(folder.log, folder.log.stat().st_size - 4096)
        writer.write(minute(2))
    assert len(list(folder.corrupt_logs.iterdir())) == len(logged(folder, Run)) == 1
    lost = Coverage(1, LOST, 60 * RATE, 60 * RATE)
    assert logged(folder)[1:] == [*minute(0), lost, *minute(2)]


def test_deleting_a_wearer_also_takes_a_corrupt_log_that_holds_them(folder):
    with opened(folder) as writer:
        writer.write(minute(0))
    folder.log.write_bytes(b"junk" + folder.log.read_bytes()[4:])
    with opened(folder, wearer="P02") as writer:
        writer.write(minute(0))
    folder.delete_wearer("P02")
    assert folder.wearers() == {"P01"}
    folder.delete_wearer("P01")
    assert not any(folder.corrupt_logs.iterdir())


def fill_a_disk(path):
    """Runs in a mount namespace of its own, with a small file system at `path`."""
    from edge_runtime.belt.health import read_status

    folder, filler, states = new_belt(path), path / "filler", []

    def fill():
        with pytest.raises(OSError, match="No space"), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    def look():
        states.append(read_status(folder).state)

    run_belt(folder, 70, {15: fill, 35: look, 45: filler.unlink, 65: look})
    fill()
    run_belt(folder, 5)
    print(json.dumps([states, timeline(logged(folder)), len(logged(folder, Event))]))


def test_a_full_disk_is_a_logged_gap_and_the_log_still_opens(tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=3m none "$0" && "$@"', tmp_path]
    if sys.platform != "linux" or subprocess.run([*mount, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    script = f"from {__name__} import *; fill_a_disk(Path(sys.argv[1]))"
    output = subprocess.check_output(
        [*mount, sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[3]
    )
    states, spans, events = json.loads(output)
    assert states == ["storage_full", "listening"]
    assert [state for state, *_ in spans] == ["usable", "storage_full", "usable", "storage_full"]
    assert [spans[0][2], spans[1][2], spans[2][2]] == [spans[1][1], spans[2][1], 70]
    assert events > 20
