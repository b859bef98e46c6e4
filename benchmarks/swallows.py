"""Compares swallow models on simulated swallows. real_sound.py has the figures on real sound.

    python benchmarks/swallows.py DATA [--minutes 30] [--model NAME]... [--enrol WEARERS]

DATA holds real speech and noise, of which only the test split is used.
"""

import argparse
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from edge_runtime.bundle import Bundle, find_bundle
from edge_runtime.detectors.lfcc_gmm.wavelet import RATE_HZ as HEARD_HZ
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from toolchain.evaluation.real_sound import Clip, detector
from toolchain.evaluation.swallow.examples import SWALLOW, Example
from toolchain.evaluation.swallow.outcome import FALSE, FOUND, Outcome, judge_events, overall
from toolchain.page import Table, as_text
from toolchain.simulate.interference import Interference
from toolchain.simulate.meal import meal_scene
from toolchain.simulate.neck import neck_scene
from toolchain.simulate.scene import Scene
from toolchain.simulate.shapes import butterworth, filtered

RATE_HZ, SCENE_S, CLIP_S, SEED = 16_000, 30, 2, 77


def encoded(audio: Floats, form: str, subtype: str, **options: float) -> Floats:
    file = io.BytesIO()
    audio = audio * np.float32(0.7 / np.abs(audio).max())
    with soundfile.SoundFile(file, "w", RATE_HZ, 1, subtype, format=form, **options) as sound:
        for start in range(0, len(audio), RATE_HZ):  # One long write crashes the Vorbis encoder.
            sound.write(audio[start : start + RATE_HZ])
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]


# Nothing like these is in the simulator.
UNFAMILIAR: list[Callable[[Floats], Floats]] = [
    lambda audio: encoded(audio, "OGG", "VORBIS", compression_level=1.0),
    lambda audio: encoded(filtered(audio, butterworth("highpass", 300, RATE_HZ, 4)), "WAV", "ULAW"),
    lambda audio: soxr.resample(soxr.resample(audio, RATE_HZ, 2000), 2000, RATE_HZ),
    lambda audio: (audio + 0.8 * np.roll(audio, 56) + 0.6 * np.roll(audio, 112)) / 3,  # a tube
    lambda audio: np.tanh(4 * audio / np.abs(audio).max()) / 2,  # an overdriven amplifier
]


def streams(draw: Callable[..., Scene], real: Interference, minutes: float) -> Iterator[Scene]:
    for index in range(round(minutes * 60 / SCENE_S)):
        yield draw(np.random.default_rng([SEED, index]), SCENE_S, RATE_HZ, real)


def clips(example: Example) -> Iterator[Example]:
    """Two seconds around each swallow that has them to itself."""
    rng, rate_hz = np.random.default_rng(SEED), round(len(example.heard) / example.duration_s)
    for label in example.labels:
        start_s = label.onset_s - rng.uniform(0, max(0, CLIP_S - label.offset_s + label.onset_s))
        inside = [
            e for e in example.labels if e.offset_s > start_s and e.onset_s < start_s + CLIP_S
        ]
        if label.kind == SWALLOW and len(inside) == 1 and 0 <= start_s <= SCENE_S - CLIP_S:
            moved = label._replace(
                onset_s=label.onset_s - start_s, offset_s=label.offset_s - start_s
            )
            yield Example(example.heard[round(start_s * rate_hz) :][: CLIP_S * rate_hz], [moved])


def outcome_of(bundle: Bundle, example: Example) -> Outcome:
    events = detector(bundle)(Clip(example.heard - example.heard.mean(), HEARD_HZ, "simulated"))
    return judge_events(example.labels, example.unscored, [SWALLOW], events)


def found_and_false(bundle: Bundle, examples: Iterable[Example]) -> str:
    outcome = overall(outcome_of(bundle, example) for example in examples)
    figures = outcome.figures()
    return f"{figures[FOUND]:.1%} of {outcome.swallows} found, {figures[FALSE] or 0:.1%} false"


def single_events(bundle: Bundle, examples: list[Example]) -> str:
    outcomes = (outcome_of(bundle, example) for example in examples)
    single = [len(each.true) == 1 and not len(each.false) for each in outcomes]
    return f"{np.mean(single):.1%} of {len(single)} are exactly one event"


def compare(real: Interference, minutes: float, models: list[str]) -> Table:
    familiar, unfamiliar = [], []
    for index, scene in enumerate(streams(neck_scene, real, minutes)):
        familiar.append(Example.of_scene(scene))
        audio = UNFAMILIAR[index % len(UNFAMILIAR)](scene.audio)
        unfamiliar.append(Example.of_scene(scene._replace(audio=audio)))
    short = [clip for example in familiar for clip in clips(example)]
    meals = list(map(Example.of_scene, streams(meal_scene, real, minutes / 3)))
    trials = [
        ("Simulated streams", found_and_false, familiar),
        ("Through unfamiliar channels", found_and_false, unfamiliar),
        ("Simulated 2 s clips", single_events, short),
        ("Simulated meals", found_and_false, meals),
    ]
    bundles = [find_bundle(model) for model in models]
    rows = [(name, *(trial(each, sound) for each in bundles)) for name, trial, sound in trials]
    return Table("Simulated swallows among held-out real sound", ("", *models), rows)


def enrolment(real: Interference, wearers: int) -> Table:
    """A wearer is one long scene through an unfamiliar channel: 2 minutes to enrol, 3 to test."""
    from toolchain.tasks.swallow_gmm.enrolment import enrol

    base, rows = find_bundle("swallow-gmm"), []
    for wearer in range(wearers):
        scene = neck_scene(np.random.default_rng([SEED, wearer, 1]), 300, RATE_HZ, real)
        audio = UNFAMILIAR[wearer % len(UNFAMILIAR)](scene.audio)
        whole = Example.of_scene(scene._replace(audio=audio))
        split_s = next(e.onset_s for e in whole.labels if e.onset_s > 120) - 0.5
        split = round(len(whole.heard) * split_s / whole.duration_s)
        session = Example(whole.heard[:split], [e for e in whole.labels if e.onset_s < split_s])
        later = [
            e._replace(onset_s=e.onset_s - split_s, offset_s=e.offset_s - split_s)
            for e in whole.labels[len(session.labels) :]
        ]
        test = Example(whole.heard[split:], later)
        try:
            rows.append([outcome_of(each, test) for each in (base, enrol(base, [session]))])
        except SomasoundError as error:
            print(f"wearer {wearer + 1}: {error}")
    figures = [overall(column).figures() for column in zip(*rows, strict=True)]
    cells = [(name, *(each[name] for each in figures)) for name in (FOUND, FALSE)]
    return Table(
        f"Enrolment of {len(rows)} of {wearers} simulated wearers", ("", "Before", "After"), cells
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--model", action="append")
    parser.add_argument("--enrol", type=int, default=0, metavar="WEARERS")
    arguments = parser.parse_args()
    held_out = Interference([arguments.data], "test")
    tables = [compare(held_out, arguments.minutes, arguments.model or ["swallow", "swallow-gmm"])]
    if arguments.enrol:
        tables.append(enrolment(held_out, arguments.enrol))
    print(as_text(tables))
