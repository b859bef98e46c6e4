"""Delivery through a real SFTP server and a real S3 server, and the coordinator's guide."""

import csv
import os
import random
import re
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from base_station.clinic import collecting, registry
from base_station.clinic.storage import Storage, StorageError, read_settings
from base_station.store.store import STORE_NAME, Store
from edge_runtime import clock
from edge_runtime.log.records import to_row
from tests.base_station.study import Study
from tests.firmware_bridge.rig import make_records, make_run
from tests.system import dying, storage_servers

pytestmark = pytest.mark.system
KILLS = int(os.environ.get("SOMASOUND_KILLS", 100))  # with each server


@pytest.fixture(params=["sftp", "s3"])
def server(request, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", storage_servers.LOOPBACK)
    (folder := tmp_path / "server").mkdir()
    server = getattr(storage_servers, request.param)(folder)
    (tmp_path / "storage.toml").write_text(server.settings)
    return server


def add_run(store, records):
    first = store.committed_seq("belt", "log") + 1
    rows = map(to_row, [make_run(), *make_records(records)])
    store.add("belt", "log", [(seq, first, *row) for seq, row in enumerate(rows, first)])


def test_either_end_may_be_killed_at_any_moment(server, tmp_path):
    rng, kills = random.Random(0), {"home": 0, "clinic": 0}
    with (
        server.running(),
        closing(Study(tmp_path, read_settings(f"{tmp_path}/storage.toml"))) as study,
    ):
        elm = study.enrol("elm")
        folders, partly_collected = {"home": elm.station, "clinic": study.clinic}, set()
        longest_s = {end: dying.run(end, folder, 0) for end, folder in folders.items()}
        while sum(kills.values()) < KILLS:
            end = rng.choice(list(folders))
            if end == "home":
                add_run(elm.store, rng.randrange(1, 200))
            if used_s := dying.run(end, folders[end], rng.uniform(0.001, longest_s[end])):
                longest_s[end] = used_s
            else:
                kills[end] += 1
                longest_s[end] *= 1.15  # so that the last stages are reached too
                with Store(study.clinic / STORE_NAME) as store:
                    partly_collected |= {*store.db.execute("SELECT count(*) FROM records")}
        assert min(kills.values()) > KILLS / 5 and len(partly_collected) > KILLS / 20
        elm.deliver()
        assert study.collect() == [] and study.held() == study.sent()
        registry.restore(restored := tmp_path / "new", study.clinic / "clinic.key")
        assert collecting.collect(restored)[1] == [] and study.held(restored) == study.sent()


def test_an_outage_loses_nothing_and_wrong_credentials_take_one_line(server, tmp_path, somasound):
    settings = read_settings(f"{tmp_path}/storage.toml")
    with server.running():
        study = Study(tmp_path, settings)
        elm = study.enrol("elm")
    with closing(study):
        elm.record(50, "ann", clock.boot_id())
        elm.sync()
        result = somasound("sync", "--station", elm.station, "--port", tmp_path / "no", check=False)
        assert result.returncode == 1 and len(result.stderr.splitlines()) == 2
        assert "kept for the next sync: cannot use the storage" in result.stderr
        with server.running():
            elm.deliver()
            assert study.collect() == [] and study.held() == study.sent() != []
            wrong = {"secret_access_key": "wrong", "host_key": "SHA256:another"}
            with pytest.raises(StorageError) as refusal:
                Storage(settings.model_copy(update=wrong)).sizes()
            assert "\n" not in str(refusal.value)
            somasound("forget", "ann", "--yes", "--station", study.clinic)
            with Storage(settings) as storage:  # Only the parcel of clock readings is left.
                assert sum(name[0] == "0" for name in storage.sizes(elm.id)) == 1


def test_the_guide_leads_from_nothing_to_a_cohort_table(tmp_path):
    guide = (Path(__file__).parents[2] / "docs/clinic.md").read_text("utf-8")
    section = guide.partition("## Try it without hardware")[2].partition("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    script = f'somasound() {{ (exec "{sys.executable}" -m somasound "$@"); }}\n{script}'
    with (
        (tmp_path / "said.txt").open("w") as said,
        subprocess.Popen(
            ["bash", "-ec", script], cwd=tmp_path, stdout=said, stderr=said, start_new_session=True
        ) as shell,
    ):
        try:
            assert shell.wait(900) == 0, (tmp_path / "said.txt").read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert (tmp_path / "said.txt").read_text().count(": done") == 2
    with (tmp_path / "days.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["wear_h"])]
    assert {(row["wearer"], row["group"]) for row in rows} == {
        ("w-elm", "healthy"),
        ("w-oak", "patients"),
    }
    assert sum(int(row["bowel_events"] or 0) for row in rows) > 0
    assert "Difference from" in (tmp_path / "groups.html").read_text()
