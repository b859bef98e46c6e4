"""Training from end to end, on tone bursts that the shipped model does not take for events."""

import json
from dataclasses import replace

import numpy as np
import pytest

from edge_runtime.bundle import find_bundle, load_bundle
from edge_runtime.errors import SomasoundError
from tests.toolchain.evaluation.stand_ins import BURSTS, loudness_bundle, record_bursts
from toolchain.convert.spec_file import spec_of
from toolchain.datasets.manifest import Entry, Label, write_manifest
from toolchain.evaluation.replays import replay_entry
from toolchain.networks import belt
from toolchain.scoring.events import score_spans
from toolchain.spotter import TWIN_ROLL_FRAMES
from toolchain.spotter.batches import Augmentation, Batches, Sampling
from toolchain.spotter.distill import distill
from toolchain.spotter.fine_tuning import Base, laxer, weight_arrays
from toolchain.spotter.labelled import train_spotter
from toolchain.spotter.options import Options
from toolchain.spotter.rooms import room_tracks
from toolchain.spotter.thresholds import Scored, tuned, within_budget
from toolchain.tracks import Track


@pytest.fixture
def entries(tmp_path):
    events = tuple(Label(onset_s, onset_s + length_s, "hum") for onset_s, length_s, _ in BURSTS)
    files = [record_bursts(tmp_path / "audio" / f"{seed}.wav", seed=seed) for seed in range(5)]
    return [Entry(audio=audio, duration_s=20, person=audio.stem, events=events) for audio in files]


def f1(bundle, entry):
    return score_spans(entry.spans(), replay_entry(bundle, entry).spans, entry.duration_s).f1


def test_the_command_trains_a_model_of_the_users_kind(entries, tmp_path, somasound):
    manifest, out = write_manifest(entries[1:], tmp_path), tmp_path / "out" / "hum.soma"
    options = "--size window-cnn --kind hum --steps 80 --json"
    figures = json.loads(
        somasound("train", "bowel", manifest, "--out", out, *options.split()).stdout
    )
    bundle = load_bundle(out)
    assert figures["F1, int8"] > 0.85 and f1(bundle, entries[0]) > 0.85
    assert bundle.description.kinds == ("hum",) and list(out.parent.iterdir()) == [out]


def test_a_minute_of_one_person_fine_tunes_the_shipped_model(entries, tmp_path):
    own = [entry.model_copy(update={"person": "me"}) for entry in entries[1:]]
    options = Options(fine_tune="bowel", steps=60, batch=4, learning_rate=2e-3)
    bundle = train_spotter(own, tmp_path / "mine.soma", options)
    card = bundle.description.card
    assert f1(bundle, entries[0]) > max(0.9, card.figures["F1 before fine-tuning"])
    assert any("the person it learnt from" in limit for limit in card.limits)
    base = find_bundle("bowel").description
    assert (card.real_minutes, card.simulated_minutes) == (1.3, base.card.simulated_minutes)
    assert bundle.summary.trained_on == "simulated and real sound"
    assert card.simulated and set(base.card.training_data) < set(card.training_data)
    assert f"From {base.name}: {base.card.limits[0]}" in card.limits


@pytest.mark.parametrize(("height_db", "rule_stays"), [(25, True), (6, False)])
def test_the_rise_rule_goes_if_a_study_labels_fainter_sounds(height_db, rule_stays):
    base = Base(find_bundle("bowel"))
    power = np.ones((1500, base.spec.spectrum.bands), np.float32)
    power[200:220] = 10 ** (height_db / 10)
    spec = base.spec_for(base.spec, [Track(power, 0.01, events=np.array([[2.0, 2.2]]))])
    assert (spec.min_rise_db is not None) is rule_stays


def test_a_fine_tuned_model_logs_its_bases_kind_unless_told():
    assert Options(fine_tune="swallow").logged_kind() == "swallow"
    assert Options(fine_tune="swallow", kind="sip").logged_kind() == "sip"


def test_a_third_of_the_crops_are_rooms_with_no_events():
    spec = spec_of(find_bundle("bowel")).spotter
    room = Track(np.ones((2000, spec.spectrum.bands), np.float32), 0.01)
    busy = Track(room.power, 0.01, events=np.array([[0.0, 20.0]]))
    batches = Batches([busy], spec, Sampling(300, 32, 0.3, Augmentation()), [room])
    _, targets = batches(np.random.default_rng(0))
    assert targets.mean() == pytest.approx(2 / 3, abs=0.08)


def test_real_recordings_train_with_every_file_of_interference(tmp_path, monkeypatch):
    monkeypatch.setattr("toolchain.spotter.rooms._REAL_SCENES", 8)
    for take in 1, 2:
        record_bursts(tmp_path / "ward" / f"noise{take}.wav")
    arguments = belt.SPEC, Options(interference=(tmp_path / "ward",)), tmp_path / "x.soma"
    assert [len(tracks) for tracks in room_tracks(*arguments)] == [6, 2]
    with pytest.raises(SomasoundError, match="none of its files"):  # They are for validation.
        room_tracks(*arguments, simulated=True)


def test_a_twin_is_the_same_crop_through_the_other_sensor_and_rolled():
    power = np.ones((600, 16), np.float32)
    twin = power.copy()
    power[200:220], twin[200:220] = 100, 1000
    track = Track(power, 0.01, events=np.array([[2.0, 2.2]]), twin=twin)
    sampling = Sampling(batch=3, crop_frames=512, event_share=1.0, twins=True)
    features, targets = Batches([track], belt.SPEC, sampling)(np.random.default_rng(0))
    assert np.array_equal(targets[3:], np.roll(targets[:3], TWIN_ROLL_FRAMES, axis=1))
    assert np.array_equal(features[..., :1] > 1, targets > 0.5)
    assert features[3:].max() > features[:3].max()


def test_the_float_weights_of_a_version_1_bundle_can_be_fine_tuned():
    shipped = find_bundle("bowel")
    columns = spec_of(shipped).input_columns
    old = belt.build_version_1(64, columns)
    about = shipped.description.model_copy(update={"format_version": 1})
    base = Base(replace(shipped, description=about, arrays=weight_arrays(old)))
    features = np.random.default_rng(0).random((1, 64, columns), np.float32)
    np.testing.assert_allclose(base.build(64)(features), old(features), atol=1e-3)


def test_a_student_learns_what_its_teacher_hears(entries, tmp_path):
    teacher = loudness_bundle(tmp_path / "teacher.soma", hears_soft=False)
    (teacher_kind,) = load_bundle(teacher).description.kinds
    audio = [entry.audio for entry in entries[1:]]
    options = Options(steps=120, batch=4)
    student = distill(str(teacher), audio, tmp_path / "student.soma", options)
    loud = np.array([[2, 2.5], [5, 5.25]])
    assert replay_entry(student, entries[0]).spans == pytest.approx(loud, abs=0.04)
    assert student.description.card.simulated and student.description.kinds == (teacher_kind,)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": "b7"}, "unknown size"),
        ({"labels": ("growl",)}, "growl"),
        ({"size": "b2", "fine_tune": "bowel"}, "only belt-sized"),
        ({"fine_tune": "loudness.soma"}, "no float weights"),
    ],
)
def test_a_mistake_is_named_before_training(entries, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    loudness_bundle(tmp_path / "loudness.soma")
    with pytest.raises(SomasoundError, match=cause):
        train_spotter(entries, tmp_path / "x.soma", Options(**options))


@pytest.mark.parametrize(("peak", "min_score"), [(0.95, 0.7), (0.56, 0.55)])
def test_fine_tuning_lowers_the_bar_only_for_a_gain_and_then_warns(peak, min_score):
    shipped = spec_of(find_bundle("bowel")).spotter
    base = shipped.model_copy(update={"threshold": 0.5, "min_score": 0.7, "onset_threshold": 1})
    scores = np.zeros(500, np.float32)
    scores[100:200] = 0.45  # A lower threshold would gain one frame: too little to count.
    scores[101:200] = peak
    track = Track(np.zeros((500, 24), np.float32), 0.01, events=np.array([[1.0, 2.0]]))
    chosen = tuned(base, Scored([track], [scores]), proven=True)
    assert (chosen.threshold, chosen.min_score) == (base.threshold, min_score)
    assert len(laxer(chosen, base)) == (min_score < base.min_score)


@pytest.mark.parametrize(("false_score", "min_score"), [(0.62, 0.65), (0.93, 0.8)])
def test_the_budget_raises_the_bar_but_never_so_far_that_events_are_lost(false_score, min_score):
    track = Track(np.zeros((500, 16), np.float32), 0.01, events=np.array([[1.0, 2.0]]))
    true, false = np.zeros((2, 500), np.float32)
    true[100:200], false[300] = 0.82, false_score
    rooms = {"room": Scored([track], [false])}
    chosen = within_budget(belt.SPEC, Scored([track], [true]), rooms, {"room": 100})
    assert chosen.min_score == min_score
