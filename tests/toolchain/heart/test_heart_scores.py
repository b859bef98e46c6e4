from pathlib import Path

import numpy as np
import pytest

from edge_runtime import i2s
from edge_runtime.bundle import shipped_bundle
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import Event
from toolchain.datasets.circor import read_circor
from toolchain.datasets.manifest import Entry, Label
from toolchain.datasets.splits import in_split, split_by_person
from toolchain.evaluation.heart import TITLES, task_section
from toolchain.evaluation.heart_clips import marked_rates_bpm, require_labels
from toolchain.evaluation.replays import Replayed, replay_entry
from toolchain.tasks.heart.adults import valve_figures
from toolchain.tasks.heart.thresholds import loud_threshold, murmur_threshold, site_threshold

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
            "clip_sensitivity": 4 / 8,
            "clip_specificity": 3 / 4,
            "rate_within_5_bpm": 10 / 16,
            "annotated_unclear": 2 / 16,
            "person_specificity": 1,
            "person_sensitivity": 1 / 2,
        }
    )


def test_a_task_that_lacks_a_class_gets_no_figure():
    figures = task_section(shipped_bundle("heart"), [replayed("a", NONE, [NONE])]).figures
    assert figures["two_class_uar"] is figures["person_sensitivity"] is None
    assert figures["person_specificity"] == 0  # One clip gives no finding, and nobody drops out.


def test_the_marked_rate_needs_half_of_the_clip():
    clips = np.array([(0.0, 10), (10, 20)])
    assert marked_rates_bpm(entry("a", None, 20, ((3.5, 8.4),)), clips) == [60, 60]
    assert marked_rates_bpm(entry("a", None, 20, ((3.5, 8.6),)), clips) == [None, 60]


@pytest.mark.parametrize("label", ["murmur", "abnormal"])
def test_patients_whose_murmur_has_no_grade_count_for_two_classes(label):
    replays = [
        replayed("a", "normal", [NONE, NONE]),
        replayed("b", label, [NONE, NONE]),
        replayed("c", label, [SOFT, LOUD]),
        replayed("d", label, [UNCLEAR, None]),
    ]
    section = task_section(shipped_bundle("heart"), replays)
    assert section.figures["two_class_uar"] == pytest.approx((1 + 2 / 6) / 2)
    assert section.figures["clips_right"] == 4 / 8
    assert section.figures["person_sensitivity"] == 1 / 3
    assert section.figures["three_class_uar"] is None
    assert any("6 clip(s) are labelled murmur or abnormal" in str(each) for each in section.blocks)


def test_a_labelled_recording_that_is_shorter_than_a_clip_counts():
    brief = Replayed(entry("b", SOFT, 3), [], 0)
    section = task_section(shipped_bundle("heart"), [replayed("a", NONE, [NONE]), brief])
    assert section.figures["two_class_uar"] == 0.5


def test_a_label_that_cannot_be_used_is_refused_or_named():
    spans = Entry(audio=Path("c.wav"), duration_s=30, person="c", events=(Label(0, 10, "click"),))
    entries = [entry("a", NONE, 20), entry("b", "stenosis", 20), spans]
    with pytest.raises(SomasoundError, match=r"label.s. click, stenosis .as in c.wav"):
        require_labels(entries, "study", beats_count=True)
    events = (Label(0, 10, "abnormal"), Label(12, 14, SOFT))
    replay = Replayed(spans.model_copy(update={"events": events}), [], 0)
    section = task_section(shipped_bundle("heart"), [replay])
    assert section.figures["clip_sensitivity"] == 0
    assert any(str(each).endswith(": murmur_soft at 12 s in c.wav") for each in section.blocks)


def test_clip_thresholds_fall_between_the_grades_however_rare_they_are():
    labels = np.repeat([NONE, SOFT, LOUD], [900, 90, 10])
    assert -2 < murmur_threshold(labels, np.where(labels == NONE, -3, 1)) <= -1
    assert loud_threshold(labels, np.where(labels == LOUD, 3, -1)) == pytest.approx(1)


def test_the_site_threshold_leaves_room_under_95_percent():
    scores = np.linspace(0, 0.8, 200)
    assert 0.96 <= np.mean(scores <= site_threshold(scores)) < 0.98
    assert site_threshold([0.1, 0.2]) == 0.5


def test_the_shipped_model_reaches_its_cards_figures_on_the_test_people(shared):
    bundle = shipped_bundle("heart")
    test = in_split(split_by_person(read_circor(shared / "data/heart/circor")), "test")
    figures = task_section(bundle, [replay_entry(bundle, entry) for entry in test]).figures
    for name in "two_class_uar", "three_class_uar", "rate_within_5_bpm", "annotated_unclear":
        claimed = bundle.description.card.figures[f"{TITLES[name]}, test people"]
        assert figures[name] == pytest.approx(claimed, abs=0.02)
    assert figures["rate_within_5_bpm"] >= 0.9
    assert figures["annotated_unclear"] <= 0.05


def test_the_shipped_model_hears_adults_on_a_stethoscope_that_it_never_learned_from(shared):
    figures = valve_figures(shipped_bundle("heart"), shared / "checks/adult-valves")
    claimed = shipped_bundle("heart").description.card.figures
    assert figures == pytest.approx({name: claimed[name] for name in figures}, abs=0.04)
    assert next(iter(figures.values())) >= 0.8
