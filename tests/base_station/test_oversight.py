"""What `fleet` notices, whom it tells, and what the wearer reads."""

import email
import json
import socket
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from aiosmtpd.controller import Controller

from base_station.oversight import display, notifying
from base_station.oversight.overview import Limits, survey
from base_station.store.losses import BELT_DAMAGE, Loss
from base_station.store.store import STORE_NAME, Belt, Store
from benchmarks import diary
from edge_runtime.errors import SomasoundError
from tests.base_station.study import Study

NOW = datetime(2026, 3, 20, 20, tzinfo=UTC)
LIMITS = Limits(min_wear_hours=0.1, zone="UTC")
# The shirt comes off before each sync, so the belt's own word at that moment tells nothing.
TAKEN_OFF = diary.Fault("off_skin", 600, 900)


def add_belt(folder, name, days_ago=(4, 3, 2, 1), synced_days_ago=0, faults=(), **health):
    with Store(folder / STORE_NAME) as store:
        for ago in days_ago:
            start, rng = NOW - timedelta(ago), np.random.default_rng(ago)
            truth = diary.simulate_run(rng, start, 900, faults=[*faults, TAKEN_OFF])
            diary.sync(store, truth, f"wearer-{name}", belt=name)
        status = {"wearers": [], "health": {"wearer": f"wearer-{name}", **health}}
        synced_s = (NOW - timedelta(synced_days_ago)).timestamp()
        store.note_sync(Belt(name, name, synced_s, 0, status))


@pytest.fixture
def now(monkeypatch):
    monkeypatch.setattr(time, "time", NOW.timestamp)


@pytest.fixture
def fleet(tmp_path, now):
    add_belt(tmp_path, "fine", battery_percent=62, battery_hours=9.5, models={"bowel": "b-1"})
    add_belt(tmp_path, "drawer", days_ago=[5])
    add_belt(tmp_path, "new", days_ago=[0])
    add_belt(tmp_path, "loose", faults=[diary.Fault("off_skin", 75, 600, [3])])
    add_belt(tmp_path, "silent", days_ago=[11], synced_days_ago=10)
    add_belt(tmp_path, "damaged")
    with Store(tmp_path / STORE_NAME) as store:
        store.add_losses([Loss("damaged", "damaged", 10**6, 10**6 + 6, BELT_DAMAGE)])
    return tmp_path


@pytest.fixture
def mailbox():
    class Handler:
        async def handle_DATA(self, server, session, envelope):
            mails.append(envelope.content.decode())
            return "250 OK"

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, mails = probe.getsockname()[1], []
    server = Controller(Handler(), "127.0.0.1", port, server_hostname="localhost", ready_timeout=60)
    server.start()
    yield f"mailto://127.0.0.1:{port}?from=clinic@example.org&to=nurse@example.org", mails
    server.stop()


def alerts(folder):
    return {belt.expected.name: [a.text for a in belt.alerts] for belt in survey([folder], LIMITS)}


def test_each_trouble_is_named_and_the_worst_comes_first(fleet):
    assert list(alerts(fleet).items()) == [
        ("silent", ["silent for 10 days"]),
        ("damaged", ["damaged log: 7 records lost, 0 logs set aside"]),
        ("loose", ["ch3 stomach was usable for 12% of the time worn (off the skin)"]),
        ("drawer", ["worn 0.0 h a day over the last 3 whole days"]),
        ("fine", []),
        ("new", []),
    ]
    belts = survey([fleet], LIMITS)
    fine = display.describe(belts[4:5])
    assert "62%, a full charge lasts about 9.5 h" in fine and "bowel b-1" in fine
    assert "Wed 0.2 h, Thu 0.2 h, Fri not in yet" in fine and "ch3 stomach 100%" in fine
    notifying.accept_damage(fleet, belts)
    assert alerts(fleet)["damaged"] == []


def test_a_corrupt_log_is_reported_until_it_is_seen_and_the_next_one_again(tmp_path, now):
    def reported(corrupt_logs):
        add_belt(tmp_path, "belt", days_ago=[], corrupt_logs=corrupt_logs)
        (belt,) = survey([tmp_path], LIMITS)
        return [alert.kind for alert in belt.alerts] + belt.faults

    assert reported(2) == reported(2) == ["damage", "corrupt logs set aside: 2"]
    notifying.accept_damage(tmp_path, survey([tmp_path], LIMITS))
    assert reported(2) == reported(0) == []
    assert reported(1) == ["damage", "corrupt logs set aside: 1"]


def test_a_belt_that_syncs_but_has_never_listened_is_noticed(tmp_path, now):
    add_belt(tmp_path, "broken", days_ago=[], state="stopped")
    add_belt(tmp_path, "just-assigned", days_ago=[], state="listening")
    assert alerts(tmp_path) == {
        "broken": ["nothing is recorded, and the belt's service is not running"],
        "just-assigned": [],
    }


def test_a_microphone_is_judged_in_a_run_without_a_date_too(tmp_path, somasound):
    dead = [diary.Fault("off_skin", 7, 56, [2])]
    with Store(tmp_path / STORE_NAME) as store:
        truth = diary.simulate_run(np.random.default_rng(0), NOW, 56, faults=dead)
        diary.sync(store, truth, anchored=False)
    result = somasound("fleet", tmp_path, "--json", "--out", tmp_path / "fleet.html", check=False)
    (belt,) = json.loads(result.stdout)
    assert (result.returncode, belt["usable_while_worn"]["ch2 chest"]) == (3, 0.125)
    assert "12% of the time worn" in (tmp_path / "fleet.html").read_text()


def test_a_home_that_never_delivers_falls_silent(tmp_path, monkeypatch):
    study = Study(tmp_path)
    study.enrol("elm")
    study.close()
    assert alerts(study.clinic) == {"no belt yet": []}
    monkeypatch.setattr(time, "time", lambda later_s=time.time() + 3 * 86_400: later_s)  # noqa: B008
    assert alerts(study.clinic) == {"no belt yet": ["silent for 3 days, and so is its station"]}


def test_one_mail_goes_for_new_alerts_and_holds_no_health_data(fleet, mailbox):
    url, mails = mailbox
    notifying.set_up(fleet, [url])
    belts = survey([fleet], LIMITS)
    for shown, sent in [(belts, 2), (belts, 2), (belts[1:], 2), (belts, 3)]:
        notifying.notify(fleet, shown)
        assert len(mails) == sent
    assert "a belt needs attention" in mails[1]

    parts = (part for part in email.message_from_string(mails[1]).walk() if not part.is_multipart())
    text = "".join(part.get_payload(decode=True).decode() for part in parts)
    assert "Belts that need attention: 4." in text
    assert not any(word in text for word in ("wearer", "silent", "loose", "stomach", "worn"))
    with pytest.raises(SomasoundError, match="cannot read address 1"):
        notifying.set_up(fleet, ["nurse@example.org"])


def test_a_notification_that_failed_is_tried_again(fleet, mailbox, monkeypatch):
    url, mails = mailbox
    notifying.set_up(fleet, [url])
    with monkeypatch.context() as broken, pytest.raises(SomasoundError, match="was not sent"):
        broken.setattr("apprise.Apprise.notify", lambda *_: False)
        notifying.notify(fleet, survey([fleet], LIMITS))
    notifying.notify(fleet, survey([fleet], LIMITS))
    assert len(mails) == 2


def test_the_wearers_page_says_whether_it_works_and_holds_no_finding(fleet):
    belts, out = survey([fleet], LIMITS), fleet / "wear.html"
    for wearer, words in ("wearer-fine", "It is working"), ("wearer-loose", "fits closely"):
        display.write_wearer_page(belts, wearer, out)
        page = out.read_text().partition("<body>")[2]
        assert words in page and "0.2 h" in page
        assert not any(word in page.lower() for word in ("bowel", "swallow", "heart", "wearer-"))
    assert "It is working" not in page
    with pytest.raises(SomasoundError, match="--wearer"):
        display.write_wearer_page(belts, None, out)
    with pytest.raises(SomasoundError, match="no belt is assigned to 'gone'"):
        display.write_wearer_page(belts, "gone", out)


def test_the_wearers_page_is_not_of_a_spare_belt_that_synced_later(tmp_path, now):
    add_belt(tmp_path, "worn", synced_days_ago=0.5)
    add_belt(tmp_path, "spare", days_ago=[], wearer=None)
    display.write_wearer_page(survey([tmp_path], LIMITS), None, tmp_path / "wear.html")
    assert "It is working" in (tmp_path / "wear.html").read_text()
