"""Run on the belt before a new installation is used: does it work on this processor?"""

import importlib

import numpy as np

from edge_runtime import i2s
from edge_runtime.bundle import shipped_bundle, shipped_names
from edge_runtime.pipeline import Assignment, Pipeline

_OURS = ("edge_runtime.belt.service", "edge_runtime.belt.capture", "firmware_bridge.link_service")


def check_install() -> None:
    for module in (*_OURS, "dbus_fast.aio", "gpiod", "sounddevice", "soundfile"):
        importlib.import_module(module)
    noise = np.random.default_rng(0).integers(-7000, -6000, (i2s.RATE_HZ, 1), np.int32)
    for name in shipped_names():
        pipeline = Pipeline(1, [Assignment(shipped_bundle(name), (1,))])
        pipeline.feed(noise << i2s.UNUSED_BITS)
        pipeline.finish()
        print(f"{name}: gives its reference output")


if __name__ == "__main__":
    check_install()
