import pytest

from edge_runtime import clock
from edge_runtime.belt import battery
from edge_runtime.belt.battery import BatteryWatch, hours_per_charge, read_gauge
from edge_runtime.belt.health import read_health
from edge_runtime.belt.wording import describe_health
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Charge
from tests.edge_runtime.belt.rig import logged, new_belt, run_belt


@pytest.fixture
def supply(tmp_path, monkeypatch):
    monkeypatch.setattr(battery, "SUPPLIES", tmp_path / "supplies")

    def supply(name="battery", **facts):
        (folder := battery.SUPPLIES / name).mkdir(parents=True, exist_ok=True)
        facts = {"NAME": name, "TYPE": "Battery"} | facts
        lines = [f"POWER_SUPPLY_{key}={value}" for key, value in facts.items()]
        (folder / "uevent").write_text("\n".join(["DEVTYPE=power_supply", *lines, ""]))

    return supply


def test_only_the_belts_own_battery_is_read(supply):
    assert read_gauge() is None
    supply("AC", TYPE="Mains", ONLINE=1)
    supply("a-mouse", SCOPE="Device", CAPACITY=5)
    supply("a-slot", PRESENT=0, CAPACITY=0)
    assert read_gauge() is None
    supply(CAPACITY=103)
    assert read_gauge() == (100, "unknown")


@pytest.mark.parametrize("sees_charger", [True, False])
def test_a_charge_is_timed_across_boots_without_the_nights_on_the_charger(
    supply, tmp_path, monkeypatch, sees_charger
):
    folder, now_s = new_belt(tmp_path), 0
    monkeypatch.setattr(clock, "monotonic_ns", lambda: now_s * 10**9)
    night = [*range(60, 100), *[100] * 200, *[99] * 200, 100]
    day = [100 - minute // 6 for minute in range(50)]  # ten hours to a charge
    for boot in range(2):
        assert hours_per_charge(folder) is None, boot
        watch, now_s = BatteryWatch(folder), 0
        for state, percents in ("Charging", night), ("Discharging", day):
            for percent in percents:
                supply(CAPACITY=percent, STATUS=state if sees_charger else "Unknown")
                watch.read_if_changed()
                now_s += 60
    assert hours_per_charge(folder) == 10


def test_the_service_logs_the_charge_and_status_tells_it(supply, tmp_path, monkeypatch):
    folder = new_belt(tmp_path)
    monkeypatch.setattr(clock, "monotonic_ns", lambda: 0)

    def at(second):
        monkeypatch.setattr(clock, "monotonic_ns", lambda: second * 300 * 10**9)
        supply(CAPACITY=80 - second, STATUS="Discharging")

    run_belt(folder, 14, {second: lambda second=second: at(second) for second in range(14)})
    assert [charge.percent for charge in logged(folder, Charge)] == list(range(80, 66, -1))
    with EventLog(folder.log) as log:
        lines = describe_health(read_health(folder, log))
    assert "Battery: 67%, a full charge lasts about 8.3 h." in lines
