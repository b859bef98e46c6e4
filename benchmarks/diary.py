"""Simulated days in a full shirt, as records without sound, with the truth kept beside them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from base_station.store.store import Store
from base_station.store.timing import Anchor
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import (
    Coverage,
    Event,
    Mark,
    ModelSummary,
    Record,
    Run,
    mask_of,
    to_row,
)
from edge_runtime.tasks import TASK_OF_KIND

SITES = ("oesophagus", "chest", "stomach", "small_intestine")
SITES += ("upper_right", "lower_right", "large_intestine", "lower_middle")
TASKS = ("swallow", "heart", *["bowel"] * 6)
STATES = ("usable", "paused", "off_skin", "too_noisy", "overrun")
MODELS = {
    f"{task}-id": ModelSummary(
        name=task, task=task, kinds=kinds, simulated=task != "heart", limits=(limit,), figures=known
    )
    for task, kinds, limit, known in [
        ("bowel", ("bowel",), "Never tested on a worn shirt.", {}),
        ("swallow", ("swallow",), "Coughs may count as swallows.", {}),
        (
            "heart",
            ("heart_normal", "murmur_soft", "murmur_loud", "heart_unclear"),
            "Not validated on a shirt or on adults.",
            {"murmur_share_threshold": 0.3, "murmur_min_clips": 3},
        ),
    ]
}
COUGH_MODEL = ModelSummary(name="cough", task="cough", kinds=("cough",), simulated=False)
MEAL_SWALLOWS, MEAL_GAP_S = 60, 15
_SITE_WEIGHTS = np.array([1.3, 2.0, 0.4, 0.9, 0.8, 0.6]) / 6
_COVERAGE_S = 5  # A belt notes its coverage about this often.
_BOOT_S = 30


class Fault(NamedTuple):
    state: str
    start_s: int
    end_s: int
    channels: Sequence[int] = range(1, 9)


class Truth(NamedTuple):
    """One run. Seconds count from its start."""

    start: datetime
    states: np.ndarray  # [second, channel - 1], indexing STATES
    events: list[Event]
    presses_s: Sequence[int]


def simulate_run(
    rng: np.random.Generator,
    start: datetime,
    duration_s: int,
    meals_s: Sequence[int] = (),
    presses_s: Sequence[int] = (),
    faults: Sequence[Fault] = (),
    bowel_per_hour: float = 600,
    coughs_s: Sequence[float] = (),
) -> Truth:
    states = np.zeros((duration_s, len(SITES)), np.int8)
    for state, start_s, end_s, channels in faults:
        states[start_s:end_s, [channel - 1 for channel in channels]] = STATES.index(state)
    seconds = np.arange(duration_s)
    digestion = np.ones(duration_s)
    for meal_s in meals_s:
        since_s = np.maximum(seconds - meal_s, 0) / 2400
        digestion += 3 * since_s * np.exp(-since_s)
    events = []

    def add(channel: int, kind: str, onset_s: float, length_s: float, **more: int) -> None:
        if onset_s + length_s <= duration_s and not states[int(onset_s), channel - 1]:
            first = int(onset_s * 100) * RATE_HZ // 100
            last = first + round(length_s * 100) * RATE_HZ // 100
            peak_hz, model = int(rng.lognormal(5.8, 0.45)), f"{TASK_OF_KIND[kind].name}-id"
            events.append(Event(channel, kind, first, last, 0.9, -50, peak_hz, model, **more))

    for channel, weight in enumerate(_SITE_WEIGHTS, 3):
        for second in np.repeat(seconds, rng.poisson(digestion * weight * bowel_per_hour / 3600)):
            add(channel, "bowel", second + rng.random(), 0.01 + rng.lognormal(-2.8, 0.9))
    for onset_s in np.cumsum(rng.uniform(50, 250, duration_s // 50)):
        if not any(-60 < onset_s - at < MEAL_SWALLOWS * MEAL_GAP_S + 60 for at in meals_s):
            add(1, "swallow", onset_s, 0.7)
    for meal_s in meals_s:
        for bite in range(MEAL_SWALLOWS):
            add(1, "swallow", meal_s + bite * MEAL_GAP_S, 0.7)
    for onset_s in coughs_s:
        add(1, "cough", onset_s, 0.4)
    kinds = rng.choice(MODELS["heart-id"].kinds, duration_s // 10, p=[0.8, 0.05, 0.01, 0.14])
    for clip, kind in enumerate(kinds.tolist()):
        rate_bpm = round(58 + 10 * digestion[clip * 10] + rng.normal(0, 4))
        add(2, kind, clip * 10, 10, **({} if kind == "heart_unclear" else {"rate_bpm": rate_bpm}))
    return Truth(start, states, sorted(events, key=lambda event: event.start_sample), presses_s)


def describe(boot_id: str, wearer: str) -> Run:
    return Run(
        boot_id=boot_id,
        monotonic_start_ns=_BOOT_S * 10**9,
        wearer=wearer,
        sites=SITES,
        tasks=tuple((task,) for task in TASKS),
        models=MODELS,
    )


def records(truth: Truth) -> Iterator[Record]:
    yield from truth.events
    yield from (Mark("meal", press_s * RATE_HZ) for press_s in truth.presses_s)
    changes = np.flatnonzero(np.diff(truth.states, axis=0).any(axis=1)) + 1
    edges = np.union1d(np.r_[0 : len(truth.states) : _COVERAGE_S, len(truth.states)], changes)
    for start_s, end_s in pairwise(edges.tolist()):
        states = truth.states[start_s].tolist()
        for state in set(states):
            mask = mask_of(i for i, own in enumerate(states, 1) if own == state)
            yield Coverage(mask, STATES[state], start_s * RATE_HZ, end_s * RATE_HZ)


def sync(
    store: Store,
    truth: Truth,
    wearer: str = "wren-4",
    anchored: bool = True,
    belt: str | None = None,
) -> None:
    """Add the run as a boot of its own, which the station may or may not have dated.

    Wearers of the same days each need a `belt` of their own.
    """
    belt, log_id, boot = (belt, belt, belt) if belt else ("belt", "log", "boot")
    run_seq = store.committed_seq(belt, log_id) + 1
    run, numbers = describe(f"{boot}-{run_seq}", wearer), count(run_seq)
    if any(event.kind == "cough" for event in truth.events):
        tasks = (("swallow", "cough"), *run.tasks[1:])
        run = run.model_copy(update={"tasks": tasks, "models": MODELS | {"cough-id": COUGH_MODEL}})
    rows = [(next(numbers), run_seq, *to_row(record)) for record in (run, *records(truth))]
    store.add(belt, log_id, rows)
    if anchored:
        utc_ns = round(truth.start.timestamp()) * 10**9
        store.add_anchor(belt, Anchor(run.boot_id, run.monotonic_start_ns, utc_ns, 10**7))
