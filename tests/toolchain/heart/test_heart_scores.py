from pathlib import Path

import numpy as np
import pytest

from edge_runtime import i2s
from edge_runtime.bundle import shipped_bundle
from edge_runtime.log.records import Event
from toolchain.datasets.circor import read_circor
from toolchain.datasets.manifest import Entry, Label
from toolchain.datasets.splits import in_split, split_by_person
from toolchain.evaluation.heart import TITLES, task_section
from toolchain.evaluation.heart_clips import marked_rates_bpm
from toolchain.evaluation.replays import Replayed, replay_entry
from toolchain.tasks.heart.thresholds import clip_thresholds, person_threshold

NONE, SOFT, LOUD, UNCLEAR = "heart_normal", "murmur_soft", "murmur_loud", "heart_unclear"


def entry(person, label, duration_s, unannotated=()):
    beats = tuple(Label(second, second + 0.1, "s1") for second in range(int(duration_s)))
    return Entry(
        audio=Path(f"{person}.wav"),
        duration_s=duration_s,
        person=person,
        clip_label=label,
        events=beats,
        unannotated=unannotated,
    )


def replayed(person, label, verdicts, rate_bpm=60):
    clip = 10 * i2s.RATE_HZ
    events = [
        Event(
            1, kind, i * clip, (i + 1) * clip, 1, 0, 0, "", 0, None if kind == UNCLEAR else rate_bpm
        )
        for i, kind in enumerate(verdicts)
        if kind
    ]
    return Replayed(entry(person, label, 10 * len(verdicts) + 7), events, 0)


def test_unclear_and_dropped_clips_count_as_wrong():
    replays = [
        replayed("a", NONE, [NONE, NONE, NONE, UNCLEAR]),
        replayed("b", SOFT, [SOFT, LOUD, LOUD, None], rate_bpm=65),
        replayed("c", LOUD, [LOUD, NONE, NONE, NONE], rate_bpm=66),
        replayed("d", None, [LOUD, LOUD, LOUD, LOUD]),
    ]
    assert task_section(shipped_bundle("heart"), replays).figures == pytest.approx(
        {
            "two_class_uar": (3 / 4 + 4 / 8) / 2,
            "three_class_uar": (3 / 4 + 1 / 4 + 1 / 4) / 3,
            "clips_right": 5 / 12,
            "rate_within_5_bpm": 10 / 16,
            "annotated_unclear": 2 / 16,
            "person_specificity": 1,
            "person_sensitivity": 1 / 2,
        }
    )


def test_a_task_that_lacks_a_class_gets_no_figure():
    figures = task_section(shipped_bundle("heart"), [replayed("a", NONE, [NONE])]).figures
    assert figures["two_class_uar"] is figures["person_specificity"] is None


def test_the_marked_rate_needs_half_of_the_clip():
    clips = np.array([(0.0, 10), (10, 20)])
    assert marked_rates_bpm(entry("a", None, 20, ((3.5, 8.4),)), clips) == [60, 60]
    assert marked_rates_bpm(entry("a", None, 20, ((3.5, 8.6),)), clips) == [None, 60]


def test_clip_thresholds_fall_between_the_grades_however_rare_they_are():
    grades = np.repeat([0, 1, 2], [900, 90, 10])
    logits = np.array([(-3, -3), (1, -1), (1, 3)], float)[grades]
    assert clip_thresholds(grades, logits) == pytest.approx((-1, 1), abs=0.25)


def test_the_person_threshold_leaves_room_under_95_percent():
    shares = np.linspace(0, 0.8, 200)
    assert 0.97 <= np.mean(shares <= person_threshold(shares)) < 1


def test_the_shipped_model_reaches_its_cards_figures_on_the_test_people(shared):
    bundle = shipped_bundle("heart")
    test = in_split(split_by_person(read_circor(shared / "data/heart/circor")), "test")
    figures = task_section(bundle, [replay_entry(bundle, entry) for entry in test]).figures
    for name in "two_class_uar", "three_class_uar", "rate_within_5_bpm", "annotated_unclear":
        claimed = bundle.description.card.figures[f"{TITLES[name]}, test people"]
        assert figures[name] == pytest.approx(claimed, abs=0.02)
    assert figures["rate_within_5_bpm"] >= 0.9
    assert figures["annotated_unclear"] <= 0.05
