"""Whatever happens to the link or to either side, each record arrives once."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from base_station.fleet.sync import sync
from edge_runtime.log.event_log import EventLog
from firmware_bridge import batches
from firmware_bridge.client import Client
from firmware_bridge.errors import LinkDropped, NoAnswer
from firmware_bridge.pairing import pair
from tests.firmware_bridge.rig import Rig, logged, stored

DAMAGE = {
    "none": lambda data, at, size: data,
    "drop": lambda data, at, size: data[:at] + data[at + size :],
    "double": lambda data, at, size: data[: at + size] + data[at:],
    "double all": lambda data, at, size: data * 2,
    "corrupt": lambda data, at, size: data[:at] + bytes([size % 256]) + data[at + 1 :],
}
INTACT = ("none", 0, 0, None)
PASSAGE = st.tuples(
    st.sampled_from(["none"] * 4 + list(DAMAGE)),
    st.integers(0, 3000),
    st.integers(1, 600),
    st.sampled_from([None, None, None, 1, 20, 700]),  # how many bytes arrive for now
)


class BeltAndStation(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = TemporaryDirectory()
        self.small_batches = mock.patch.object(batches, "MAX_RECORDS", 8)
        self.small_batches.start()
        self.rig = Rig(Path(self.folder.name))
        self.client = self.backup = None
        self.up = self.down = b""
        self.made, self.ever_stored = set(), set()
        self.restored = False

    @initialize()
    def begin(self):
        self.record(40)

    @rule(count=st.integers(1, 40))
    def record(self, count):
        self.rig.record(count, first=len(self.made))
        self.made.update(logged(self.rig.belt.log))

    @rule(passages=st.lists(st.tuples(PASSAGE, PASSAGE), min_size=1, max_size=12))
    def exchange(self, passages):
        for upward, downward in passages:
            self.station_turn(upward)
            self.belt_turn(downward)

    @rule(mishap=st.sampled_from(["none", "belt", "station", "link"]))
    def stop_between_storing_a_batch_and_saying_so(self, mishap):
        self.record(20)
        before = stored(self.rig.store)
        for _ in range(100):
            self.belt_turn(INTACT)
            self.station_turn(INTACT)
            if stored(self.rig.store) != before:
                break
        if mishap != "none":
            self.disconnect(100 if mishap == "link" else 1)
        if mishap in ("belt", "station"):
            getattr(self, f"restart_{mishap}")()

    def station_turn(self, passage):
        rig = self.rig
        if self.client is None or self.client.done:
            self.client = Client(rig.station, lambda peer: sync(peer, rig.store), rig.now_s)
        arrived, self.up = self.carry(self.up, *passage)
        try:
            self.down += self.client.exchange(arrived, rig.now_s)
        except (LinkDropped, NoAnswer):
            self.client = None

    def belt_turn(self, passage):
        arrived, self.down = self.carry(self.down, *passage)
        self.up += self.rig.server.exchange(arrived, self.rig.now_s)
        self.rig.now_s += 0.3

    @staticmethod
    def carry(data, damage, at, size, arriving):
        data = DAMAGE[damage](data, at % (len(data) + 1), size)
        return (data, b"") if arriving is None else (data[:arriving], data[arriving:])

    @rule(seconds=st.sampled_from([1, 100]))
    def disconnect(self, seconds):
        self.up = self.down = b""
        self.rig.now_s += seconds

    @rule()
    def restart_belt(self):
        self.rig.restart_belt()

    @rule()
    def restart_station(self):
        self.client = None

    @rule()
    def prune(self):
        with EventLog(self.rig.belt.log) as log:
            before = set(logged(log.path))
            log.prune(1000)
            assert before - set(logged(log.path)) <= self.ever_stored

    @rule(new_key=st.booleans())
    def flash_belt_again(self, new_key):
        self.settle()
        self.rig.belt.log.unlink()
        for path in self.rig.belt.keys.iterdir() if new_key else ():
            path.unlink()
        pair(self.rig.station, self.rig.belt.keys, "one")
        self.rig.restart_belt()
        self.record(20)

    @rule()
    def back_up_station(self):
        if self.backup is None:
            self.backup = sqlite3.connect(":memory:")
            self.rig.store.db.backup(self.backup)

    @precondition(lambda self: self.backup)
    @rule(prune_first=st.booleans())
    def restore_station(self, prune_first):
        if prune_first:
            self.settle()
            self.prune()
        self.backup.backup(self.rig.store.db)
        self.client, self.restored = None, True

    @invariant()
    def nothing_is_doubled_invented_or_given_up_early(self):
        records = stored(self.rig.store)
        assert len(set(records)) == len(records)
        assert set(records) <= self.made
        self.ever_stored.update(records)
        with EventLog(self.rig.belt.log) as log:
            log_id, uploaded_seq = log.log_id, log.uploaded_seq
        prunable = {r for r in self.made if r[0] == log_id and r[1] <= uploaded_seq}
        assert prunable <= self.ever_stored

    def settle(self):
        """After one undisturbed sync, the store has all of the log but what it says is lost."""
        self.client = None
        self.rig.sync()
        self.nothing_is_doubled_invented_or_given_up_early()
        with EventLog(self.rig.belt.log) as log:
            assert log.backlog == 0
            losses = [loss for loss in self.rig.store.losses() if loss.log_id == log.log_id]
        ours = {record for record in self.made if record[0] == log.log_id}
        lost = {r for r in ours if any(s.first_seq <= r[1] <= s.last_seq for s in losses)}
        assert ours - set(stored(self.rig.store)) == lost
        assert self.restored or not losses

    def teardown(self):
        try:
            self.settle()
        finally:
            self.small_batches.stop()
            self.rig.store.db.close()
            with suppress(AttributeError):
                self.backup.close()
            self.folder.cleanup()


TestBeltAndStation = BeltAndStation.TestCase
TestBeltAndStation.settings = settings(stateful_step_count=15)
