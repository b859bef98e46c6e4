import json
import sys

import pytest

from tests.system.vm import GUEST

pytestmark = [pytest.mark.system, pytest.mark.xdist_group("vm")]
START_A_STOPPED_CLOCK = """
from unittest.mock import patch
from edge_runtime import clock
from firmware_bridge.provision.start_clock import start_clock
before_s = clock.battery_clock_s()
start_clock()
running_s = clock.battery_clock_s()
with patch.object(clock, "battery_clock_s", lambda: None):
    start_clock()
print(running_s - before_s, clock.battery_clock_s())
"""
YEAR_2000_S = 946_684_800


def test_the_panel_finds_its_chip_by_label_and_works_its_pins(vm):
    script = [sys.executable, GUEST / "header_pins.py"]
    seen = json.loads(vm.run(script, modules=["uhid", "hid-cp2112"], timeout_s=240))
    assert "GPIO chips: cp2112_gpio" in seen.pop("as another board")
    assert "busy" in seen.pop("while taken")
    assert seen == {
        "lit": True,
        "held": ["hold"],
        "tapped": ["tap"],
        "low before": False,
        "lit after": False,
    }


def test_only_a_clock_that_cannot_be_read_is_set(vm):
    step_s, count_s = vm.run([sys.executable, "-c", START_A_STOPPED_CLOCK]).split()[-2:]
    assert 0 <= int(step_s) < 60
    assert 0 <= int(count_s) - YEAR_2000_S < 60
