"""A simulated week for the demo's report, with meals and nights.

Its events are drawn from those that the detectors logged in the demo's two minutes. Only their
times are made up, by the rates below, which are plausible and not measured.
"""

from collections.abc import Sequence
from datetime import datetime, time, timedelta

import numpy as np

from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import USABLE, Anchor, Coverage, Event, Mark, Record, Run, mask_of
from edge_runtime.tasks import HEART

_DAYS = 7
_HOUR_S, _MINUTE_S = 3600, 60
_SWITCHED_ON = time(7)
# These count from then.
_MEALS_AT_S = (1 * _HOUR_S, 6 * _HOUR_S, 12 * _HOUR_S)
_BED_AT_S, _SWITCHED_OFF_AT_S = 16 * _HOUR_S, 23 * _HOUR_S + 50 * _MINUTE_S
_MEAL_S, _DIGESTION_PEAK_S = 18 * _MINUTE_S, 40 * _MINUTE_S
_COVERAGE_S = 10 * _MINUTE_S
_BOOT_S = 30


def log_week(log: EventLog, run: Run, records: Sequence[Record], until: datetime) -> None:
    """A boot for each day before `until`, then `records`. The shirt is worn every other night."""
    run = run.model_copy(update={"recording": None, "emulated": True, "wearer": "simulated-shirt"})
    heard = [record for record in records if isinstance(record, Event)]
    rng = np.random.default_rng(0)
    for days_ago in range(_DAYS, 0, -1):
        start = datetime.combine(until.date() - timedelta(days_ago), _SWITCHED_ON).astimezone()
        # The day on which clocks go forward is an hour short.
        next_start = datetime.combine(start.date() + timedelta(1), _SWITCHED_ON).astimezone()
        room_s = (min(next_start, until) - start).total_seconds() - _COVERAGE_S
        on_s = int(min(_SWITCHED_OFF_AT_S, room_s))
        worn_s = on_s if days_ago % 2 == 0 else min(on_s, _BED_AT_S)
        meals_s = [at_s + round(rng.normal(0, 15 * _MINUTE_S)) for at_s in _MEALS_AT_S]
        timed: list[tuple[int, Record]] = [
            *((event.start_sample, event) for event in _events(rng, heard, meals_s, worn_s)),
            *((at_s * RATE_HZ, Mark("meal", at_s * RATE_HZ)) for at_s in meals_s),
            *((span.end_sample, span) for span in _coverage(len(run.sites), worn_s, on_s)),
        ]
        timed.sort(key=lambda pair: pair[0])
        _log_boot(log, run, start, [record for _, record in timed])
    _log_boot(log, run, until, records)


def _log_boot(log: EventLog, run: Run, start: datetime, records: Sequence[Record]) -> None:
    """A boot of its own, with the anchor that a sync would have left."""
    boot_id, start_ns = f"simulated-{start:%Y-%m-%d-%H%M%S}", _BOOT_S * 10**9
    run_id = log.start_run(
        run.model_copy(update={"boot_id": boot_id, "monotonic_start_ns": start_ns})
    )
    log.add_anchors([Anchor(boot_id, start_ns, round(start.timestamp() * 1e9), error_ns=10**7)])
    log.append(run_id, records)


def _events(
    rng: np.random.Generator, heard: Sequence[Event], meals_s: Sequence[int], worn_s: int
) -> list[Event]:
    seconds = np.arange(worn_s - _MINUTE_S)
    asleep = seconds >= _BED_AT_S
    since_meals_s = seconds - np.array(meals_s)[:, None]
    eating = ((since_meals_s >= 0) & (since_meals_s < _MEAL_S)).any(axis=0)
    phase = since_meals_s.clip(min=0) / _DIGESTION_PEAK_S
    digestion = (phase * np.exp(1 - phase)).sum(axis=0)  # 1 at its peak
    per_hour = {
        "bowel": np.where(asleep, 120, 240) + 400 * digestion,
        "swallow": np.select([eating, asleep], [260, 3], 20),
        "cough": np.select([eating, asleep], [6, 0.3], 1),
    }
    events = []
    for kind, rates in per_hour.items():
        if pool := [event for event in heard if event.kind == kind]:
            chosen_s = seconds[rng.random(len(seconds)) < rates / _HOUR_S].tolist()
            picks = rng.integers(len(pool), size=len(chosen_s))
            events += [_moved(pool[pick], at_s) for pick, at_s in zip(picks, chosen_s, strict=True)]
    if clips := [event for event in heard if event.kind in HEART.kinds]:
        rates_bpm = np.where(asleep, 56, 68) + 8 * digestion + rng.normal(0, 3, len(seconds))
        for second in seconds[::_MINUTE_S].tolist():
            clip = _moved(clips[rng.integers(len(clips))], second)
            rate_bpm = round(rates_bpm[second]) if clip.rate_bpm else None
            events.append(clip._replace(rate_bpm=rate_bpm))
    return events


def _moved(event: Event, to_s: int) -> Event:
    start, length = to_s * RATE_HZ, event.end_sample - event.start_sample
    return event._replace(start_sample=start, end_sample=start + length)


def _coverage(channels: int, worn_s: int, on_s: int) -> list[Coverage]:
    everywhere = mask_of(range(1, channels + 1))
    return [
        Coverage(
            everywhere,
            USABLE if start_s < worn_s else "off_skin",
            start_s * RATE_HZ,
            min(start_s + _COVERAGE_S, on_s) * RATE_HZ,
        )
        for start_s in range(0, on_s, _COVERAGE_S)
    ]
