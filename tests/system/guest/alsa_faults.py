"""Captures from snd-aloop through a true overrun and a card that vanishes. Prints the timeline."""

import json
import os
import subprocess
import time
from pathlib import Path

from edge_runtime.config.boards import BOARDS
from edge_runtime.i2s import RATE_HZ, Gap
from edge_runtime.sources.alsa import SoundCard
from edge_runtime.sources.live import live_capture

DRIVER = Path("/sys/bus/platform/drivers/snd_aloop")
FREEZE_S = 1  # longer than the card's buffer

card = SoundCard(BOARDS["pi4"], "hw:Loopback,0")
freeze = f"kill -STOP {os.getpid()}; sleep {FREEZE_S}; kill -CONT {os.getpid()}"
# Unbinding waits until the card is closed.
vanish = f"echo snd_aloop.0 >{DRIVER}/unbind; sleep 2; echo snd_aloop.0 >{DRIVER}/bind"
faults, spans, frames, started_ns = [freeze, vanish], [], 0, None

for captured in live_capture(card, 2):
    started_ns = started_ns or captured.start_ns
    state = captured.block.reason if isinstance(captured.block, Gap) else "words"
    if not spans or spans[-1]["state"] != state:
        spans.append({"state": state, "seconds": 0, "problems": []})
    frames += captured.frames
    spans[-1]["seconds"] += captured.frames / RATE_HZ
    spans[-1]["problems"] += [captured.problem] * bool(captured.problem)
    spans[-1]["behind_s"] = (time.monotonic_ns() - started_ns) / 1e9 - frames / RATE_HZ
    if state == "words" and spans[-1]["seconds"] > 1 and "done" not in spans[-1]:
        spans[-1]["done"] = True
        if not faults:
            break
        subprocess.Popen(["sh", "-c", faults.pop(0)])
    if frames > 90 * RATE_HZ:
        break
print(json.dumps(spans))
