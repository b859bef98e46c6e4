"""Only the paired station gets in."""

import shutil
import ssl
import stat
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from base_station.fleet.sync import sync
from base_station.store.store import STORE_NAME, Store
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from firmware_bridge import messages, pairing
from firmware_bridge.client import Client
from firmware_bridge.errors import BadMessage, NoAnswer, NotPaired
from firmware_bridge.frames import Frame, FrameReader
from firmware_bridge.server import Server
from firmware_bridge.session import Credentials, Session
from tests.firmware_bridge.rig import logged, stored


@pytest.fixture
def other_station(rig, tmp_path):
    """It has the belt's certificate, which is no secret, but the belt does not know it."""
    shutil.copytree(rig.belt.keys, tmp_path / "copy")
    pairing.pair(tmp_path / "other", tmp_path / "copy")
    return tmp_path / "other"


def test_an_unpaired_station_reaches_nothing(rig, other_station):
    heard = []
    rig.server = Server(rig.belt.keys, heard.append)
    with pytest.raises(NotPaired, match="belt provision"):
        rig.sync(station=other_station)
    assert heard == []


@pytest.mark.parametrize("weakness", ["no certificate", "TLS 1.2"])
def test_a_weaker_handshake_reaches_nothing(rig, weakness):
    heard, reply = [], b""
    server = Server(rig.belt.keys, heard.append)
    own = rig.station / "station.crt", rig.station / "station.key"
    credentials = Credentials(*own, [rig.belt.keys / "belt.crt"], on_belt=False)
    context = credentials.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations(rig.belt.keys / "belt.crt")
    if weakness == "TLS 1.2":
        context.load_cert_chain(*own)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
    session = Session(1, credentials, 0)
    with pytest.raises(SomasoundError):
        for _ in range(5):
            for frame in FrameReader().feed(reply):
                session.receive(frame, 0)
            if session.peer_id:
                session.send(messages.GetStatus().encode())
            reply = server.exchange(session.outgoing(0), 0)
    assert heard == []


def test_a_station_does_not_trust_an_unknown_belt(rig, tmp_path):
    for name in "belt.key", "belt.crt":
        (rig.belt.keys / name).unlink()
    pairing.pair(tmp_path / "other", rig.belt.keys)
    shutil.copy(rig.station / "station.crt", rig.belt.keys)
    with pytest.raises(NotPaired):
        rig.sync()


def test_strangers_cannot_hold_the_link_or_end_the_stations_session(rig, other_station):
    def start_handshakes(count=3):
        for _ in range(count):
            hello = Client(other_station, None, rig.now_s).exchange(b"", rig.now_s)
            rig.server.exchange(hello, rig.now_s)

    rig.record(10)
    start_handshakes(30)
    assert rig.sync(between=start_handshakes).records == 11


def test_the_wire_shows_nothing_in_the_clear(rig):
    rig.record(10, wearer="telltale")
    rig.sync()
    assert not any(word in rig.wire for word in (b"telltale", b"status", b"bowel", b"log_id"))


def test_a_new_station_gets_the_whole_log_and_the_old_one_is_revoked(rig, tmp_path):
    card, new = tmp_path / "card", tmp_path / "new"
    card.mkdir()
    shutil.copy(rig.belt.keys / "belt.crt", card)  # All that first boot leaves there.
    rig.record(10)
    rig.sync()
    assert pairing.pair(new, card) == rig.belt_id
    pairing.adopt(card, rig.belt.keys)
    with pytest.raises(NotPaired):
        rig.sync()
    with Store(new / STORE_NAME) as store:
        rig.talk(lambda peer: sync(peer, store), new)
        assert stored(store) == logged(rig.belt.log) != []


def test_the_key_leaves_the_card_and_all_is_private(tmp_path):
    station, card, keys = (tmp_path / name for name in ("station", "card", "keys"))
    pairing.pair(station, card)
    key = (card / "belt.key").read_bytes()
    (tmp_path / "sectors").hardlink_to(card / "belt.key")
    for _ in range(2):
        pairing.adopt(card, keys)
    assert (keys / "belt.key").read_bytes() == key
    assert not (card / "belt.key").exists()
    assert not any((tmp_path / "sectors").read_bytes())
    with Store(station / STORE_NAME):
        for path in [station, keys, *station.rglob("*"), *keys.iterdir()]:
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_pairing_again_changes_nothing_but_a_given_name(rig):
    before = {path: path.stat().st_mtime_ns for path in rig.station.parent.rglob("*.[ck][re][ty]")}
    pairing.pair(rig.station, rig.belt.keys)
    assert before == {path: path.stat().st_mtime_ns for path in before}
    pairing.pair(rig.station, rig.belt.keys, "two")
    assert [belt.name for belt in pairing.paired_belts(rig.station)] == ["two"]
    with pytest.raises(SomasoundError, match="letters"):
        pairing.pair(rig.station, rig.belt.keys, "../two")


@pytest.mark.parametrize("year", [1990, 2400])
def test_a_clock_outside_the_certificates_dates_does_not_matter(rig, year):
    for folder, side in (rig.station, "station"), (rig.belt.keys, "belt"):
        key = serialization.load_pem_private_key((folder / f"{side}.key").read_bytes(), None)
        name = pairing.read_certificate(folder / f"{side}.crt").subject
        dates = datetime(year, 1, 1, tzinfo=UTC), datetime(year, 1, 2, tzinfo=UTC)
        dated = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).sign(key, None)
        (folder / f"{side}.crt").write_bytes(dated.public_bytes(serialization.Encoding.PEM))
    pairing.pair(rig.station, rig.belt.keys)
    rig.record(3)
    assert rig.sync().records == 4


def test_a_port_that_echoes_is_not_a_belt(rig):
    client, echo = Client(rig.station, None, 0), b""
    with pytest.raises(NoAnswer):
        for now_s in range(30):
            echo = client.exchange(echo + b"login: ", now_s)


def test_another_wire_version_is_named(rig):
    client = Client(rig.station, None, 0)
    (hello, *_) = FrameReader().feed(client.exchange(b"", 0))
    (answer,) = FrameReader().feed(rig.server.exchange(hello._replace(version=2).encode(), 0))
    assert answer == Frame(1, True, 4, hello.session)
    with pytest.raises(BadMessage, match="wire version 2"):
        client.exchange(answer._replace(version=2).encode(), 0)


def test_even_the_station_cannot_acknowledge_what_does_not_exist(rig):
    rig.record(3)
    with EventLog(rig.belt.log) as log:
        for log_id, seq in (log.log_id, 5), ("another log", 1):
            with pytest.raises(SomasoundError, match="refused"):
                rig.ask(messages.Commit(log_id=log_id, seq=seq), messages.Committed)
        assert log.uploaded_seq == 0
