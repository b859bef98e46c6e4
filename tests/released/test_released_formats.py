"""Files as each released format wrote them. They must open for ever, so never regenerate them."""

import csv
import io
import random
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgpack
import pytest

from base_station.export.stored import export_stored
from base_station.report import write_report
from base_station.store.mending import is_sound, mend_if_damaged
from base_station.store.reading import reading
from base_station.store.store import Store
from edge_runtime.bundle import load_bundle
from edge_runtime.config import load_config
from edge_runtime.detectors.methods import start_detector
from firmware_bridge.messages import Refusal
from firmware_bridge.server import Server
from tests.firmware_bridge.rig import Rig, logged, stored

V1 = Path(__file__).parent / "v1"


@pytest.mark.parametrize("name", ["log.db", "store.db"])
def test_a_version_1_database_opens_whole(somasound, tmp_path, name):
    copy = shutil.copy(V1 / name, tmp_path)
    events = csv.DictReader(io.StringIO(somasound("export", copy).stdout))
    assert Counter(event["kind"] for event in events) == {
        "bowel": 93,
        "heart_normal": 11,
        "swallow": 8,
        "meal": 1,
    }
    assert Path(copy).read_bytes() == (V1 / name).read_bytes()  # Release 0.2.0 can still open it.


def export_from_read_only(folder):
    """Runs in a mount namespace of its own."""
    for name in "log.db", "store.db", "migrated.db":
        write_report(folder / name, None)
        export_stored(folder / name, None)


def test_logs_and_stores_on_read_only_media_report_and_export(tmp_path):
    for name, copy in ("log.db", "log.db"), ("store.db", "store.db"), ("store.db", "migrated.db"):
        shutil.copy(V1 / name, tmp_path / copy)
    Store(tmp_path / "migrated.db").db.close()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -o bind,ro "$0" "$0" && "$@"', tmp_path]
    if sys.platform != "linux" or subprocess.run([*mount, "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    script = f"from {__name__} import *; export_from_read_only(Path(sys.argv[1]))"
    command = [*mount, sys.executable, "-c", script, tmp_path]
    assert subprocess.check_output(command, cwd=V1.parents[2], text=True).count(",bowel,") == 3 * 93


def as_a_released_belt(handler):
    """It knows neither anchors nor nonces, and sends no checksum."""

    def answer(request):
        if msgpack.unpackb(request)["type"] in ("keep_anchor", "get_nonce"):
            return Refusal(problem="not understood").encode()
        reply = msgpack.unpackb(handler(request))
        return msgpack.packb({key: value for key, value in reply.items() if key != "checksum"})

    return answer


def test_a_version_1_log_syncs_whole_from_a_released_belt(tmp_path):
    rig = Rig(tmp_path)
    shutil.copy(V1 / "log.db", rig.belt.log)
    rig.server = Server(rig.belt.keys, as_a_released_belt(rig.handler))
    with rig.store:
        rig.sync()
        assert (stored(rig.store), rig.store.losses()) == (logged(rig.belt.log), [])
    assert not rig.belt.corrupt_logs.exists()


def test_the_holes_that_version_1_left_of_a_deleted_wearer_are_no_loss(tmp_path):
    rig = Rig(tmp_path)
    shutil.copy(V1 / "log.db", rig.belt.log)
    with closing(sqlite3.connect(rig.belt.log)) as db, db:
        db.execute(
            "INSERT INTO records (seq, run, type, detail)"
            " SELECT 5000, 5000, type, detail FROM records WHERE seq = 1"
        )
        db.execute("UPDATE sqlite_sequence SET seq = 9000")
    with rig.store:
        rig.sync()
        assert (len(rig.store.runs()) > 1, rig.store.losses()) == (True, [])
    assert not rig.belt.corrupt_logs.exists()


def test_no_flipped_bit_in_a_version_1_log_blocks_a_sync(tmp_path):
    sound, rng = (V1 / "log.db").read_bytes(), random.Random(0)
    for number, byte in enumerate(rng.sample([i for i, each in enumerate(sound) if each], 25)):
        rig, content = Rig(tmp_path / str(number)), bytearray(sound)
        content[byte] ^= 1 << rng.randrange(8)
        rig.belt.log.write_bytes(content)
        with rig.store:
            rig.sync()
            held = len(stored(rig.store)) + sum(loss.records for loss in rig.store.losses())
        assert held >= 113


@pytest.mark.parametrize("page", range(1, (V1 / "store.db").stat().st_size // 4096))
def test_a_version_1_store_with_a_zeroed_page_is_mended(tmp_path, page):
    content = bytearray((V1 / "store.db").read_bytes())
    content[4096 * page : 4096 * (page + 1)] = bytes(4096)
    (path := tmp_path / "store.db").write_bytes(content)
    mend_if_damaged(path)
    assert is_sound(path)
    with Store(path) as mended, reading(Path(shutil.copy(V1 / "store.db", tmp_path / "v1"))) as v1:
        assert set(stored(mended)) <= set(stored(v1))
        asks_again = "SELECT 1 FROM logs WHERE committed_seq AND refetch_after_seq IS NULL"
        assert stored(mended) == stored(v1) or not mended.db.execute(asks_again).fetchall()


def test_a_version_1_bundle_still_runs():
    bundle = load_bundle(V1 / "model.soma")
    assert bundle.model_id == "ab8c0e1b21f9"
    assert start_detector(bundle, [1]).audio.rate_hz == 8000


def test_a_version_1_config_still_reads():
    tasks = load_config(V1 / "belt.toml").tasks
    assert tasks == {"swallow": (1,), "heart": (2,), "bowel": (3, 4, 5, 6, 7, 8)}
