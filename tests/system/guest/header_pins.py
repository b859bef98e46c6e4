"""Works the panel through libgpiod and a real GPIO driver. Prints what happened.

The chip is a CP2112, a USB bridge with eight pins, which this script plays through /dev/uhid.
"""

import json
import os
import struct
import time
from contextlib import closing
from pathlib import Path
from threading import Thread

from edge_runtime.belt import header_panel
from edge_runtime.belt.panel import Light
from edge_runtime.config import Pins

PINS = Pins(led=2, button=3, low_battery=4)
GET_REPORT, GET_REPLY, CREATE, SET_REPORT, SET_REPLY = 9, 10, 11, 13, 14  # uhid's events
PIN_LEVELS, SET_PINS = 3, 4  # the chip's reports
DESCRIPTOR = bytes.fromhex("0600ff0901a101850109017508950115 0026ff008102c0")
reports = {2: bytes([2, 0, 0, 0, 0]), 5: bytes([5, 12, 2]), 6: bytes([6]) + bytes(13)}
reports[0x20] = bytes([0x20, 0])  # which of its settings are locked
high = {PINS.led: False, PINS.button: True, PINS.low_battery: True}


def play_chip(uhid):
    while event := os.read(uhid, 4380):
        kind, number, report = struct.unpack_from("=IIB", event)
        if kind == GET_REPORT:
            reports[PIN_LEVELS] = bytes([PIN_LEVELS, sum(on << pin for pin, on in high.items())])
            data = reports[report]
            os.write(uhid, struct.pack("=IIHH", GET_REPLY, number, 0, len(data)) + data)
        elif kind == SET_REPORT:
            reports[report] = data = event[12 : 12 + struct.unpack_from("=H", event, 10)[0]]
            if report == SET_PINS and data[2] >> PINS.led & 1:
                high[PINS.led] = bool(data[1] >> PINS.led & 1)
            os.write(uhid, struct.pack("=IIH", SET_REPLY, number, 0))


def until(condition):
    while not (result := condition()):
        time.sleep(0.05)
    return result


uhid = os.open("/dev/uhid", os.O_RDWR)
identity = len(DESCRIPTOR), 3, 0x10C4, 0xEA90, 0, 0  # on the USB bus
os.write(uhid, struct.pack("=I256sHHIIII", CREATE, b"pins", *identity) + DESCRIPTOR)
Thread(target=play_chip, args=[uhid], daemon=True).start()
until(lambda: any(Path("/dev").glob("gpiochip*")))
seen = {"as another board": header_panel.HeaderPanel(PINS).problem}

header_panel.HEADER_LABELS = ("cp2112_gpio",)
header_panel.DEBOUNCE_S = 0  # This kernel cannot debounce a chip that is itself polled.
header_panel.LOW_BATTERY_S = 0.1
with closing(header_panel.HeaderPanel(PINS)) as panel:
    assert not panel.problem, panel.problem
    seen["while taken"] = header_panel.HeaderPanel(PINS).problem
    panel.show(Light.SAVING_AUDIO)
    seen["lit"] = high[PINS.led]
    time.sleep(1)
    high[PINS.button] = False
    seen["held"] = [press.kind for press in until(panel.take_presses)]
    high[PINS.button] = True
    time.sleep(1)
    header_panel.HOLD_S = 600
    high[PINS.button] = False
    time.sleep(1)
    high[PINS.button] = True
    seen["tapped"] = [press.kind for press in until(panel.take_presses)]
    seen["low before"] = panel.battery_is_low()
    high[PINS.low_battery] = False
    until(panel.battery_is_low)
seen["lit after"] = high[PINS.led]
print(json.dumps(seen))
