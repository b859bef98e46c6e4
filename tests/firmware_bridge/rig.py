"""A paired belt and station in one process, joined by no more than a loop."""

from base_station.fleet.sync import sync
from base_station.store.store import STORE_NAME, Store
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import ROW_COLUMNS, USABLE, Coverage, Event, ModelSummary, Run
from firmware_bridge.client import Client
from firmware_bridge.pairing import pair
from firmware_bridge.request_handler import RequestHandler
from firmware_bridge.server import Server


def make_run(wearer="ann", boot_id="boot"):
    return Run(
        boot_id=boot_id,
        monotonic_start_ns=0,
        wearer=wearer,
        sites=("stomach",),
        tasks=(("bowel",),),
        models={"m": ModelSummary(name="m", task="bowel", kinds=("bowel",), simulated=True)},
    )


def make_records(count, first=0):
    """No two are alike."""
    return [
        Coverage(1, USABLE, n * 4801, n * 4801 + 4800)
        if n % 3 == 0
        else Event(1, "bowel", n * 4801, n * 4801 + 960, n % 101 / 100, -40, n * 7 % 2000, "m")
        for n in range(first, first + count)
    ]


def stored(store):
    """Records but runs, anchors and losses, as `EventLog.rows` gives it, after its log's id."""
    columns = ", ".join(f"records.{name}" for name in ROW_COLUMNS)
    return sorted(
        store.db.execute(
            f"SELECT log_id, records.seq, runs.seq, {columns} FROM records, runs, logs"
            " WHERE run = runs.id AND log = logs.id AND records.detail IS NULL"
        )
    )


def logged(path):
    with EventLog(path) as log:
        return [(log.log_id, *row) for row in log.rows(0, -1) if row[-1] is None]


class Rig:
    def __init__(self, folder):
        self.station, self.belt = folder / "station", BeltFolder(folder / "belt")
        self.belt_id = pair(self.station, self.belt.keys, "one")
        self.store = Store(self.station / STORE_NAME)
        self.now_s = 0.0
        self.wire = bytearray()
        self.restart_belt()

    def restart_belt(self):
        self.handler = RequestHandler(self.belt)
        self.server = Server(self.belt.keys, self.handler)

    def record(self, count, wearer="ann", boot_id="boot", first=0):
        with EventLog(self.belt.log) as log:
            log.append(log.start_run(make_run(wearer, boot_id)), make_records(count, first))

    def talk(self, talk, station=None, between=lambda: None):
        client, reply = Client(station or self.station, talk, self.now_s), b""
        while not client.done:
            request = client.exchange(reply, self.now_s)
            reply = self.server.exchange(request, self.now_s)
            self.wire += request + reply
            self.now_s += 0.5 * (not reply)
            between()
        return client.result

    def ask(self, request, kind):
        return self.talk(lambda peer: peer.ask(request, kind))

    def sync(self, **options):
        return self.talk(lambda peer: sync(peer, self.store), **options)
