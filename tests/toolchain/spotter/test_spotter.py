"""Training from end to end, on tone bursts that the shipped model does not take for events."""

import json

import numpy as np
import pytest

from edge_runtime.bundle import find_bundle, load_bundle
from edge_runtime.errors import SomasoundError
from tests.toolchain.evaluation.stand_ins import BURSTS, loudness_bundle, record_bursts
from toolchain.convert.spec_file import spec_of
from toolchain.datasets.manifest import Entry, Label, write_manifest
from toolchain.evaluation.replays import replay_entry
from toolchain.scoring.events import score_spans
from toolchain.spotter.batches import Augmentation, Batches, Sampling
from toolchain.spotter.distill import distill
from toolchain.spotter.fine_tuning import laxer
from toolchain.spotter.options import Options
from toolchain.spotter.rooms import room_interference
from toolchain.spotter.spotter import train_spotter
from toolchain.spotter.thresholds import tuned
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
    assert card.simulated and set(base.card.training_data) < set(card.training_data)
    assert f"From {base.name}: {base.card.limits[-1]}" in card.limits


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


def test_real_recordings_train_with_every_file_of_interference(tmp_path):
    files = [record_bursts(tmp_path / "ward" / f"noise{take}.wav") for take in (1, 2)]
    assert room_interference([tmp_path / "ward"], simulated=False).files["noise"] == files
    with pytest.raises(SomasoundError, match="none of its files"):  # They are for validation.
        room_interference([tmp_path / "ward"], simulated=True)


def test_a_run_from_another_base_does_not_resume_the_first(entries, tmp_path, monkeypatch):
    def interrupted(model, batches, steps, checkpoints, **_):
        folders.append(checkpoints)
        raise KeyboardInterrupt

    monkeypatch.setattr("toolchain.spotter.trainer.fit", interrupted)
    folders = []
    for base in ("bowel", "swallow"):
        with pytest.raises(KeyboardInterrupt):
            train_spotter(entries[:2], tmp_path / "x.soma", Options(fine_tune=base))
    assert folders[0] != folders[1]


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


@pytest.mark.parametrize(("peak", "min_score"), [(0.95, 0.7), (0.55, 0.0)])
def test_fine_tuning_lowers_the_bar_only_for_a_gain_and_then_warns(peak, min_score):
    shipped = spec_of(find_bundle("bowel")).spotter
    base = shipped.model_copy(update={"threshold": 0.5, "min_score": 0.7, "onset_threshold": 1})
    scores = np.zeros(500, np.float32)
    scores[100:200] = 0.45  # A lower threshold would gain one frame: too little to count.
    scores[101:200] = peak
    track = Track(np.zeros((500, 24), np.float32), 0.01, events=np.array([[1.0, 2.0]]))
    chosen = tuned(base, [track], [scores], proven=True)
    assert (chosen.threshold, chosen.min_score) == (base.threshold, min_score)
    assert len(laxer(chosen, base)) == (min_score < base.min_score)
