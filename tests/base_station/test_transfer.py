"""From a home's store to another, in any order, with dates and losses."""

import json
import random

import pytest

from base_station.store.losses import Loss
from base_station.store.reading import reading
from base_station.store.store import Store
from base_station.store.transfer import add_piece, pieces_of
from edge_runtime import clock
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import to_row
from firmware_bridge import batches
from tests.firmware_bridge.rig import Rig, logged, make_records, make_run, stored


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "MAX_RECORDS", 4)  # so that a run takes several pieces
    rig = Rig(tmp_path / "home")
    rig.record(200, "ann", "unsynced")
    rig.record(0, "ann", "silent")
    rig.record(7, "bob", clock.boot_id())
    rig.sync()
    rig.store.add_losses([Loss(rig.belt_id, "older log", 5, 9)])
    with rig.store:
        yield rig


@pytest.fixture
def clinic(tmp_path):
    with Store(tmp_path / "clinic.db") as store:
        yield store


def described(store):
    runs = [(r.run, r.records, r.end_sample, r.timing[:5]) for r in store.runs()]
    return stored(store), runs, store.losses()


def carry(source, target, cursor=None):
    added = 0
    for _, content, after in pieces_of(source, cursor):
        added, cursor = added + add_piece(target, content), after
    return added, json.loads(json.dumps(cursor))


@pytest.mark.parametrize("seed", range(3))
def test_pieces_in_any_order_and_twice_over_give_the_same_store(home, clinic, seed):
    found = list(pieces_of(home.store))
    assert [wearer for wearer, *_ in found] == [None, None, *["ann"] * 4, "bob"]
    shuffled = random.Random(seed).sample(2 * found, 2 * len(found))
    assert sum(add_piece(clinic, content) for _, content, _ in shuffled) == 207 + 3
    assert described(clinic) == described(home.store)


def test_a_cursor_resumes_anywhere_and_then_gives_only_what_is_new(home, clinic):
    found = list(pieces_of(home.store))
    for index, (*_, cursor) in enumerate(found, 1):
        assert [piece.content for piece in pieces_of(home.store, cursor)] == [
            piece.content for piece in found[index:]
        ]
    _, cursor = carry(home.store, clinic)
    home.record(3, "bob", clock.boot_id())
    home.sync()
    assert [wearer for wearer, *_ in pieces_of(home.store, cursor) if wearer] == ["bob"]
    assert carry(home.store, clinic, cursor)[0] == 4
    assert described(clinic) == described(home.store)


def test_records_that_fill_a_hole_later_are_carried_and_end_the_loss(tmp_path, clinic):
    rows = [(n, 1, *to_row(each)) for n, each in enumerate([make_run(), *make_records(9)], 1)]
    with Store(tmp_path / "home.db") as home:
        home.add("belt", "log", rows[:3] + rows[6:])
        home.add_losses([Loss("belt", "log", 4, 6)])
        _, cursor = carry(home, clinic)
        assert clinic.losses() == [Loss("belt", "log", 4, 6)]
        home.add("belt", "log", rows)
        assert carry(home, clinic, cursor)[0] == 3
    assert clinic.losses() == []


def test_a_wearer_who_was_deleted_is_turned_away(home, clinic):
    clinic.delete_wearer("ann")
    assert carry(home.store, clinic)[0] == 8
    assert clinic.wearers() == ["bob"]


def test_one_wearer_of_a_belts_own_log_is_carried_with_dates(home, clinic, tmp_path):
    with reading(home.belt.path) as source:
        for _, content, _ in pieces_of(source, wearer="bob"):
            add_piece(clinic, content)
    assert stored(clinic) == logged(home.belt.log)[-7:]
    assert clinic.runs()[0].timing.start_utc_s == home.store.runs()[-1].timing.start_utc_s


def test_a_changed_piece_is_refused_in_one_line_or_alters_no_record(home, clinic):
    *_, (_, content, _) = pieces_of(home.store)
    for index in range(0, len(content), 7):
        changed = content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]
        try:
            add_piece(clinic, changed)
        except SomasoundError as error:
            assert "\n" not in str(error)
    assert {row[1:] for row in stored(clinic)} <= {row[1:] for row in stored(home.store)}
