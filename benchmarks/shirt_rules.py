"""Bowel events on simulated shirts in a noisy room, with and without the rules across channels.

python benchmarks/shirt_rules.py [--interference DATA] [--minutes 20]
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

from edge_runtime.bundle import shipped_bundle
from edge_runtime.config import load_config
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import Event, channels_in
from edge_runtime.pipeline import Assignment, listen
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.recording import ArrayRecording
from toolchain.datasets.manifest import Label
from toolchain.simulate import room
from toolchain.simulate.interference import Interference
from toolchain.simulate.scene import room_sound
from toolchain.simulate.shapes import add_at, gain, rms
from toolchain.simulate.shirt import Shirt, shirt_scene

AUDIO_HZ, SCENE_S = 8000, 60
SLACK_S = 0.03
CONFIG = load_config("full-shirt")


def even_room(rng: np.random.Generator, interference: Interference) -> Shirt:
    """The room reaches each microphone as the same wave, within a few decibels."""
    return shirt_scene(
        rng, CONFIG.sites, SCENE_S, AUDIO_HZ, interference, room_share=1, knocks_per_minute=20
    )


def uneven_room(rng: np.random.Generator, interference: Interference) -> Shirt:
    """Each microphone gets its own echoes, delay and gain. Labels ignore the room's masking."""
    shirt = shirt_scene(
        rng, CONFIG.sites, SCENE_S, AUDIO_HZ, interference, room_share=0, knocks_per_minute=0
    )
    episodes = [
        room_sound(rng, 10 * AUDIO_HZ, AUDIO_HZ, interference) for _ in range(SCENE_S // 10)
    ]
    outside = np.concatenate([each * gain(rng.uniform(-62, -44)) for each in episodes])
    for start in rng.integers(len(outside), size=20):
        knock = room.through_body(rng, room.knock(rng, AUDIO_HZ), AUDIO_HZ)
        add_at(outside, knock * gain(rng.uniform(-53, -35)) / rms(knock[: AUDIO_HZ // 50]), start)
    for channel in shirt.audio.T:
        paths = rng.normal(0, 0.06, 80) * np.linspace(1, 0, 80)  # echoes within 10 ms
        paths[rng.integers(12)] = 1
        channel += np.convolve(outside, paths)[: len(outside)] * gain(rng.normal(0, 3))
    return shirt


def tally(shirt: Shirt, events: list[Event]) -> Counter:
    def meets(event: Event, label: Label) -> bool:
        start_s, end_s = event.start_sample / RATE_HZ, event.end_sample / RATE_HZ
        return start_s < label.offset_s + SLACK_S and label.onset_s - SLACK_S < end_s

    sounds = [
        (c, label)
        for c, own in enumerate(shirt.origins, 1)
        for label in own
        if label.kind == "bowel"
    ]
    counts = Counter(false=sum(not any(meets(e, label) for _, label in sounds) for e in events))
    counts.update(true=len(events) - counts["false"], sounds=len(sounds))
    for origin, label in sounds:
        met = [event for event in events if meets(event, label)]
        found = any(origin in (e.channel, *channels_in(e.also_heard_on)) for e in met)
        if not label.tentative:
            counts.update(clear=1, found=found, placed=any(e.channel == origin for e in met))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interference", type=Path, action="append", default=[])
    parser.add_argument("--split", default="test")
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    interference = Interference(options.interference, options.split)
    jobs, figures = [Assignment(shipped_bundle("bowel"), CONFIG.tasks["bowel"])], {}
    for scene in (even_room, uneven_room):
        totals = {"alone": Counter(), "together": Counter()}
        for minute in range(options.minutes):
            shirt = scene(np.random.default_rng([options.seed, minute]), interference)
            for mode, rules in [("alone", None), ("together", CONFIG.shirt_rules)]:
                batches = listen(EmulatedSource(ArrayRecording(shirt.audio, AUDIO_HZ)), jobs, rules)
                events = [each for batch in batches for each in batch if isinstance(each, Event)]
                totals[mode].update(tally(shirt, events))
        figures[scene.__name__] = {
            mode: {
                "false_events": total["false"],
                "clear_sounds": total["clear"],
                "recall": round(total["found"] / total["clear"], 3),
                "recall_at_own_site": round(total["placed"] / total["clear"], 3),
                "events_per_sound": round(total["true"] / total["sounds"], 2),
            }
            for mode, total in totals.items()
        }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
