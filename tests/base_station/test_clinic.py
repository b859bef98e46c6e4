"""Delivery through a folder. tests/system/test_delivery.py uses real servers, and kills."""

import shutil
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from base_station.clinic import collecting, home, registry
from base_station.clinic.clinic_orders import order_assignment, order_update
from base_station.clinic.documents import HomeKey, Instructions, Parcel, parcel_name
from base_station.clinic.sealing import Keys, NotAuthentic, seal, unseal
from base_station.clinic.status import clinic_status
from base_station.clinic.storage import StorageError, StorageSettings, read_settings
from base_station.fleet.wearers import forget_wearer
from base_station.store.store import STORE_NAME, Store
from edge_runtime import clock
from edge_runtime.errors import SomasoundError
from tests.base_station.study import Study

ANN, BO = "ann-the-first", "bo-the-second"


@pytest.fixture
def study(tmp_path):
    with closing(Study(tmp_path)) as study:
        yield study


@pytest.fixture
def elm(study):
    """A home that has delivered three runs, which the clinic has not collected."""
    elm = study.enrol("elm")
    for _ in range(3):
        elm.record(30, ANN, clock.boot_id())
    elm.evening()
    return elm


def orders(study):
    return [
        (order["kind"], order["state"])
        for each in clinic_status(study.clinic)["homes"]
        for order in each["orders"]
    ]


def forget(study, wearer):
    with Store(study.clinic / STORE_NAME) as store:
        forget_wearer(store, wearer, confirm=print)
    collecting.pass_on_deletions(study.clinic)


def test_records_arrive_once_and_with_their_dates(study, elm):
    oak = study.enrol("oak")
    oak.record(5000, BO)
    oak.evening()
    assert study.collect() == study.collect() == study.collect(again=True) == []
    assert study.held() == study.sent() and len(study.held()) == 5090
    with Store(study.clinic / STORE_NAME) as store:
        starts = [run.timing.start_utc_s for run in store.runs(ANN)]
    assert starts == [run.timing.start_utc_s for run in elm.store.runs()] and all(starts)
    assert elm.deliver().parcels == 0


def test_a_home_catches_up_after_the_storage_was_away(study, elm):
    study.storage.rename(away := study.folder / "away")
    elm.record(7, ANN)
    elm.sync()
    for attempt in (elm.deliver, study.collect):
        with pytest.raises(StorageError, match="mount it"):
            attempt()
    assert not study.storage.exists()
    away.rename(study.storage)
    elm.deliver()
    assert study.collect() == [] and study.held() == study.sent()


def test_the_storage_shows_no_name_and_one_home_cannot_read_another(study, elm):
    oak = study.enrol("oak")
    study.collect()
    for path in study.storage.rglob("*"):
        seen = str(path.relative_to(study.storage)).encode()
        assert b"elm" not in seen and ANN.encode() not in seen
    own, other = (HomeKey.read(each.station / "home.key") for each in (elm, oak))
    assert "d" not in other.clinic.encryption | other.clinic.signing
    for path in (study.storage / elm.id).iterdir():
        for sender in (own.keys.public(), other.clinic):
            with pytest.raises(NotAuthentic):
                unseal(path.read_bytes(), sender, other.keys)


SENDER, RECIPIENT = Keys.generate(), Keys.generate()
SEALED = seal(b"content", SENDER, RECIPIENT.public())


@given(st.integers(0, len(SEALED) - 1), st.binary(max_size=3))
def test_no_change_to_a_seal_changes_what_it_says(place, replacement):
    changed = SEALED[:place] + replacement + SEALED[place + 1 :]
    try:
        assert unseal(changed, SENDER.public(), RECIPIENT) == b"content"
    except NotAuthentic:
        assert changed != SEALED


def change(paths):
    content = paths[1].read_bytes()
    paths[1].write_bytes(content[:300] + content[300:].swapcase())


def swap(paths):
    first, second = paths[1].read_bytes(), paths[2].read_bytes()
    paths[1].write_bytes(second), paths[2].write_bytes(first)


@pytest.mark.parametrize("already_collected", [False, True])
@pytest.mark.parametrize(
    ("meddle", "notice"),
    [
        (change, "parcel 2 was changed"),
        (lambda paths: paths[1].write_bytes(b""), "parcel 2 was changed"),
        (swap, "parcel 3 was repeated or moved to 2"),
        (lambda paths: shutil.copy(paths[1], paths[1].with_stem(f"00000099-{'0' * 20}")), "to 99"),
        (lambda paths: paths[1].unlink(), "missing from the storage: parcel 2;"),
        (lambda paths: paths[-1].unlink(), "missing from the storage: parcel 4;"),
    ],
)
def test_meddling_is_noticed_and_mended(study, elm, meddle, notice, already_collected):
    if already_collected:
        study.collect()
        elm.deliver()
    meddle(study.parcels(elm))
    assert notice in "\n".join(study.collect(again=already_collected))
    elm.deliver()
    assert study.collect() == [] and study.held() == study.sent()
    registry.restore(restored := study.folder / "new", study.clinic / "clinic.key")
    assert collecting.collect(restored)[1] == [] and study.held(restored) == study.sent()


def test_a_parcel_from_another_home_is_refused(study, elm):
    oak = study.enrol("oak")
    key = HomeKey.read(oak.station / "home.key")
    sealed = Parcel(home=elm.id, number=5).seal(key.keys, key.clinic)
    (study.storage / elm.id / parcel_name(5, sealed)).write_bytes(sealed)
    assert study.collect() == ["elm: parcel 5 was changed, or is not its own"]


def test_a_home_obeys_only_the_clinics_newest_instructions(study, elm):
    path, key = study.storage / elm.id / "instructions", HomeKey.read(elm.station / "home.key")
    old = path.read_bytes()
    study.collect()
    assert elm.deliver().warnings == []
    forged = Instructions(home=elm.id, issued_ns=2**62, revoked=True).seal(SENDER, key.keys)
    for content in (old, forged):
        path.write_bytes(content)
        assert "ignored" in elm.deliver().warnings[0]


def test_an_old_status_or_registry_that_is_put_back_is_noticed(study, elm):
    paths = study.storage / "registry", study.storage / elm.id / "status"
    old = [path.read_bytes() for path in paths]
    study.enrol("oak")
    elm.deliver()
    study.collect()
    for path, content in zip(paths, old, strict=True):
        path.write_bytes(content)
    assert len(study.collect()) == 2
    assert study.collect() == [] and len(clinic_status(study.clinic)["homes"]) == 2


def test_a_home_whose_ledger_goes_back_in_time_loses_nothing(study, elm):
    shutil.copy(elm.station / "ledger.db", backup := study.folder / "backup")
    elm.record(5, ANN)
    elm.evening()
    shutil.copy(backup, elm.station / "ledger.db")
    elm.record(9, ANN)
    elm.evening()
    assert study.collect() == [] and study.held() == study.sent()


def test_a_clinic_whose_store_is_lost_takes_everything_again(study, elm):
    study.collect()
    (study.clinic / STORE_NAME).unlink()
    assert study.collect() == [] and study.held() == study.sent()


def test_an_assignment_reaches_the_belt_once_and_the_clinic_sees_it(study, elm):
    study.enrol("oak")
    with study.open() as clinic:
        order_assignment(clinic, "elm", BO, None)
        with pytest.raises(SomasoundError, match="has a belt at elm"):
            order_assignment(clinic, "oak", BO, None)
        with pytest.raises(SomasoundError, match="--belt: one"):
            order_assignment(clinic, "elm", None, "two")
    assert orders(study) == [("assign", "sent")]
    elm.deliver(), study.collect()
    assert orders(study) == [("assign", "at the home")]
    elm.evening()
    assert elm.belt.wearer() == BO
    elm.belt.assign_wearer("someone-else")
    elm.evening(), study.collect()
    assert (orders(study), elm.belt.wearer()) == ([("assign", "done")], "someone-else")


def test_a_changed_update_is_sent_again_and_a_belts_refusal_comes_back(study, elm, monkeypatch):
    def refuse():
        raise SomasoundError("no room")

    monkeypatch.setattr(elm.handler.installer, "require_idle", refuse)
    with study.open() as clinic:
        order_update(clinic, ["elm"], ["two-mics"], None)
    (package,) = (study.storage / elm.id).glob("update-*")
    package.write_bytes(package.read_bytes()[:-9])
    assert "missing or changed" in elm.evening().warnings[0]
    study.collect(), elm.evening(), study.collect()
    (order,) = clinic_status(study.clinic)["homes"][0]["orders"]
    assert (order["state"], order["detail"]) == ("failed", "one refused: no room")
    assert not package.exists()


def test_forget_reaches_the_storage_the_home_and_the_belt_and_no_other_home(study, elm):
    oak = study.enrol("oak")
    elm.record(11, BO)
    elm.evening(), study.collect()
    elm.record(6, ANN)  # still on its way
    elm.evening()
    forget(study, ANN)
    clinic_key = registry.ClinicKey.read(study.clinic / "clinic.key").keys
    sender = HomeKey.read(elm.station / "home.key").keys
    assert not any(
        ANN.encode() in unseal(path.read_bytes(), sender, clinic_key) for path in study.parcels(elm)
    )
    elm.deliver(), study.collect()
    assert elm.store.wearers() == [BO] and orders(study) == [("forget", "at the home")]
    elm.evening(), oak.evening()
    assert study.collect() == [] and orders(study) == [("forget", "done")]
    assert ANN not in elm.belt.wearers() and oak.store.deleted_wearers() == []
    registry.restore(restored := study.folder / "new", study.clinic / "clinic.key")
    assert collecting.collect(restored)[1] == []
    assert study.held() == study.held(restored) == study.sent() and len(study.held()) == 11


@pytest.mark.parametrize("forgotten_first", [False, True])
def test_a_store_from_a_backup_is_filled_again(study, elm, forgotten_first):
    study.collect()
    backup = (study.clinic / STORE_NAME).read_bytes()
    elm.record(11, BO)
    elm.evening(), study.collect()
    (study.clinic / STORE_NAME).write_bytes(backup)
    if forgotten_first:
        forget(study, ANN)
    study.collect()
    assert len(study.held()) == (11 if forgotten_first else 101)


def test_forgetting_one_wearer_reads_no_parcel_of_another_again(study, elm):
    elm.record(11, BO)
    elm.evening(), study.collect()
    with Store(study.clinic / STORE_NAME) as store:
        store.delete_wearer(ANN)
    assert collecting.collect(study.clinic) == ([collecting.Collected("elm", parcels=0)], [])


def test_a_deleted_wearer_who_turns_up_at_another_home_is_deleted_there_too(study, elm):
    oak = study.enrol("oak")
    study.collect()
    forget(study, ANN)
    oak.record(5, ANN)
    for each in (elm, oak, oak):
        each.evening(), study.collect()
    assert orders(study) == [("forget", "done")] * 2
    assert study.held() == study.sent() == []


def test_a_revoked_home_keeps_its_past_and_adds_nothing(study, elm):
    key, sent = HomeKey.read(elm.station / "home.key"), study.sent()
    with study.open() as clinic:
        collecting.revoke(clinic, clinic.home("elm"))
    with pytest.raises(SomasoundError, match="revoked"):
        elm.deliver()
    sealed = Parcel(home=elm.id, number=5).seal(key.keys, key.clinic)
    (study.storage / elm.id / parcel_name(5, sealed)).write_bytes(sealed)
    registry.restore(restored := study.folder / "new", study.clinic / "clinic.key")
    assert "after it was revoked" in collecting.collect(restored)[1][0]
    assert study.held() == study.held(restored) == sent


def test_a_home_that_is_enrolled_anew_sends_all_that_it_has(study, elm):
    with study.open() as clinic:
        collecting.revoke(clinic, clinic.home("elm"))
        collecting.collect_from(clinic, clinic.enrol("elm", key_file := study.folder / "again.key"))
    elm.record(4, ANN)
    home.join(elm.station, key_file)
    elm.evening()
    assert study.collect() == [] and study.held() == study.sent()


def test_mistakes_in_setting_up_harm_nothing(study, elm):
    settings = StorageSettings(url=str(study.storage))
    for attempt, cause in [
        (lambda: registry.create(study.folder / "other", settings), "holds a study already"),
        (lambda: registry.create(elm.station, settings), "is a home already"),
        (lambda: registry.create(study.storage / "clinic", settings), "lies in the storage"),
        (lambda: study.enrol("elm"), "enrolled already"),
        (lambda: study.enrol("../x"), "use up to 40"),
        (lambda: home.join(study.folder / "x", study.clinic / "clinic.key"), "not a home's key"),
        (lambda: home.join(study.clinic, elm.station / "home.key"), "is the clinic"),
        (lambda: collecting.collect(elm.station), "not a clinic"),
    ]:
        with pytest.raises(SomasoundError, match=cause):
            attempt()
    assert study.collect() == [] and study.held() == study.sent()
    for key in (study.clinic / "clinic.key", elm.station / "home.key", study.folder / "elm-0.key"):
        assert key.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('url = "s3://bucket/study"', "needs access_key_id"),  # and so asks no metadata service
        ('url = "sftp://user@127.0.0.1/study"', "a password or a private_key"),
        ('url = "sftp://user:hunter2@127.0.0.1/study"', "under `password`"),
        ('url = "ftp://127.0.0.1/study"', "must be a folder"),
        ('url = "study"\npasword = "hunter2"', "pasword"),
        ("url = study", "not TOML"),
    ],
)
def test_bad_settings_are_named_without_their_secrets(tmp_path, text, cause):
    (tmp_path / "storage.toml").write_text(text)
    with pytest.raises(SomasoundError, match=cause) as refusal:
        read_settings(str(tmp_path / "storage.toml"))
    assert "hunter2" not in str(refusal.value)
