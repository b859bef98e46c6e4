import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from base_station.fleet.updating import build_package, send_update
from edge_runtime import clock
from edge_runtime.belt.health import Status
from edge_runtime.bundle import load_bundle
from edge_runtime.config import find_config, load_config
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Event
from firmware_bridge import messages, pairing
from firmware_bridge.updates import staging
from firmware_bridge.updates.installer import TRIAL_LIMIT_S
from firmware_bridge.updates.package import Package, sign
from tests.firmware_bridge.processes import running, wait_for
from tests.toolchain.evaluation.stand_ins import loudness_bundle, record_bursts

CONFIG = b'board = "pi4"\n[channels]\n1 = { site = "stomach" }\n'
NEW_CONFIG = Package(files={"belt.toml": CONFIG + b"# new\n"}).encode()


@pytest.fixture
def rig(rig):
    rig.belt.setup.mkdir()
    rig.belt.config.write_bytes(CONFIG)
    loudness_bundle(rig.belt.setup / "bowel.soma")
    return rig


@pytest.fixture
def quick_self_test(monkeypatch):
    """The same self-test, without starting a process for it."""

    def run(command, **_):
        try:
            staging.stage(*map(Path, command[3:]))
        except SomasoundError as error:
            return subprocess.CompletedProcess(command, 1, stderr=str(error))
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", run)


def setup_of(rig):
    return {path.name: path.read_bytes() for path in rig.belt.setup.iterdir()}


def nonce_of(rig):
    return rig.ask(messages.GetNonce(), messages.Nonce).nonce


def deliver(rig, content, offer=None):
    offer = offer or sign(content, rig.belt_id, rig.station, nonce_of(rig))
    rig.ask(offer, messages.Received)
    rig.ask(messages.Chunk(sha256=offer.sha256, offset=0, data=content), messages.Received)
    rig.ask(messages.Install(sha256=offer.sha256), messages.Update)


def step(rig, state=None, elapsed_s=1, **status):
    """Let the service say `state`, and the installer act."""
    if state:
        now = {"boot_id": clock.boot_id(), "monotonic_ns": clock.monotonic_ns()}
        status = Status(**now, state=state, setup=str(rig.belt.setup.resolve()), **status)
        rig.belt.status.write_text(status.model_dump_json())
    rig.handler.installer.step(elapsed_s)
    return rig.handler.installer.update.state


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ("unsigned", "not signed"),
        ("signed by another", "not signed"),
        ("signed for another", "not signed"),
        ("tampered", "not the one that was signed"),
        ("half sent", "only part"),
        ("too long", "out of place"),
        ("never offered", "no signed offer"),
    ],
)
def test_a_flawed_update_changes_nothing(rig, tmp_path, flaw, cause):
    before, offer = setup_of(rig), sign(NEW_CONFIG, rig.belt_id, rig.station, nonce_of(rig))
    other_belt = pairing.pair(tmp_path / "other", tmp_path / "other belt")
    offer = {
        "unsigned": offer.model_copy(update={"signature": b""}),
        "signed by another": sign(NEW_CONFIG, rig.belt_id, tmp_path / "other", nonce_of(rig)),
        "signed for another": sign(NEW_CONFIG, other_belt, rig.station, nonce_of(rig)),
    }.get(flaw, offer)
    content = {
        "tampered": NEW_CONFIG.replace(b"new", b"bad"),
        "half sent": NEW_CONFIG[:30],
        "too long": NEW_CONFIG + b"x",
    }.get(flaw, NEW_CONFIG)
    with pytest.raises(SomasoundError, match=cause):
        if flaw == "never offered":
            rig.ask(messages.Install(sha256=offer.sha256), messages.Update)
        deliver(rig, content, offer)
    assert (step(rig), setup_of(rig)) == ("none", before)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"bowel.soma": b"not a bundle"}, "not a model bundle"),
        ({"cough.soma": b""}, "no channel has the task"),
        ({"belt.toml": b"channels = 3"}, "channels = 3"),
        ({"belt.toml": CONFIG.replace(b"pi4", b"pi5")}, "this belt is a pi4"),
        ({"../keys/station.crt": b""}, "not understood"),
    ],
)
def test_an_update_that_fails_its_self_test_changes_nothing(rig, quick_self_test, files, cause):
    before = setup_of(rig)
    deliver(rig, Package.model_construct(files=files).encode())
    assert (step(rig), setup_of(rig)) == ("refused", before)
    assert cause in rig.handler.installer.update.problem
    assert not [*rig.belt.path.glob("setups/*"), *rig.belt.path.glob("incoming/*")]


@pytest.mark.parametrize(
    "config",
    [find_config("two-mics").read_bytes(), CONFIG.partition(b"\n")[2]],
    ids=["preset", "no board"],
)
def test_a_config_that_could_be_provisioned_fits_the_belts_board(rig, quick_self_test, config):
    deliver(rig, Package(files={"belt.toml": config}).encode())
    assert (step(rig), load_config(rig.belt.config).board) == ("waiting", "pi4")


def test_a_belt_that_was_given_its_config_takes_a_model_alone(rig, quick_self_test):
    shutil.rmtree(rig.belt.setup)
    deliver(rig, build_package(["swallow-gmm"]))
    assert step(rig, "listening", config=str(find_config("two-mics"))) == "trial"
    assert list(setup_of(rig)) == ["swallow.soma"]


def test_an_update_resumes_where_a_restart_of_the_belt_broke_it(rig, quick_self_test):
    content = Package(files={"belt.toml": CONFIG + b"#" * 60_000}).encode()
    offer = sign(content, rig.belt_id, rig.station, nonce_of(rig))
    rig.ask(offer, messages.Received)
    rig.ask(messages.Chunk(sha256=offer.sha256, offset=0, data=content[:50_000]), messages.Received)
    rig.restart_belt()
    rig.wire.clear()
    _, update = rig.talk(lambda p: send_update(p, content, rig.station), between=lambda: step(rig))
    assert (update.state, len(rig.wire) < 15_000) == ("waiting", True)
    assert rig.belt.config.stat().st_size > 60_000


@pytest.mark.parametrize(
    "failure", ["bad_setup", "stopped", "overloaded", "no_device", "listening"]
)
def test_a_belt_that_logs_no_sound_goes_back_even_across_a_restart(rig, quick_self_test, failure):
    before = setup_of(rig)
    deliver(rig, NEW_CONFIG)
    assert (step(rig, "listening"), setup_of(rig) != before) == ("trial", True)
    rig.restart_belt()
    assert step(rig, "paused", 10 * TRIAL_LIMIT_S) == "waiting"
    assert step(rig, failure, 1 if failure == "bad_setup" else TRIAL_LIMIT_S + 1) == "rolled_back"
    assert setup_of(rig) == before
    assert "last update rolled_back" in rig.sync().describe()


@pytest.mark.parametrize("restart", [False, True])
def test_an_older_update_that_is_played_again_is_refused(rig, quick_self_test, restart):
    older = sign(NEW_CONFIG, rig.belt_id, rig.station, nonce_of(rig))
    deliver(rig, NEW_CONFIG, older)
    step(rig)
    deliver(rig, Package(files={"belt.toml": CONFIG + b"# newer\n"}).encode())
    step(rig)
    if restart:
        rig.restart_belt()
    for replayed in older, sign(NEW_CONFIG, rig.belt_id, rig.station, None):
        with pytest.raises(SomasoundError, match="played again"):
            deliver(rig, NEW_CONFIG, replayed)
    assert rig.belt.config.read_bytes().endswith(b"# newer\n")
    rig.talk(lambda peer: send_update(peer, NEW_CONFIG, rig.station), between=lambda: step(rig))
    assert rig.belt.config.read_bytes().endswith(b"# new\n")


def test_going_back_skips_an_update_that_never_proved_itself(rig, quick_self_test):
    before = setup_of(rig)
    deliver(rig, NEW_CONFIG)
    assert step(rig, "paused") == "waiting"
    deliver(rig, Package(files={"belt.toml": CONFIG + b"# newer\n"}).encode())
    assert [step(rig), step(rig, "bad_setup")] == ["waiting", "rolled_back"]
    assert setup_of(rig) == before


def test_a_failed_update_does_not_end_the_trial_of_the_one_before(rig, quick_self_test):
    before = setup_of(rig)
    deliver(rig, NEW_CONFIG)
    assert step(rig, "paused") == "waiting"
    deliver(rig, Package(files={"bowel.soma": b"broken"}).encode())
    assert step(rig) == "refused"
    step(rig, "bad_setup")
    assert setup_of(rig) == before


def test_a_config_takes_its_models_along(tmp_path):
    bundle = loudness_bundle(tmp_path / "mine.soma")
    (tmp_path / "new.toml").write_bytes(CONFIG + b'[models]\nbowel = "mine.soma"\n')
    assert bundle.read_bytes() in build_package([str(tmp_path / "new.toml")])
    shutil.copy(bundle, tmp_path / "second.soma")
    with pytest.raises(SomasoundError, match="replace each other"):
        build_package([str(tmp_path / "new.toml"), str(tmp_path / "second.soma")])


def test_a_listening_belt_takes_up_a_model_and_its_events_name_it(rig, tmp_path, somasound):
    new = loudness_bundle(tmp_path / "new.soma", hears_soft=False)
    old_id, new_id = (load_bundle(path).model_id for path in (rig.belt.setup / "bowel.soma", new))
    sound = record_bursts(tmp_path / "sound.wav")
    rig.belt.config.write_bytes(CONFIG + b"[rules]\njudge_contact = false\n")  # It is no body's.

    def models():
        with EventLog(rig.belt.log) as log:
            return [e.record.model for e in log.entries() if isinstance(e.record, Event)]

    with ExitStack() as stack:
        state = "--state", rig.belt.path
        port = stack.enter_context(running("belt", "serve", *state)).stdout.readline().strip()
        stack.enter_context(running("belt", "run", *state, "--emulate", sound))
        wait_for(models)
        done = somasound("belt", "update", new, "--port", port, "--station", rig.station)
        assert "one is listening with the update" in done.stdout
        wait_for(lambda: new_id in models())
    assert list(dict.fromkeys(models())) == [old_id, new_id]
