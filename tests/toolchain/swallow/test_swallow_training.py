"""`train swallow`, `train enrol` and `evaluate`, on a small study with its own kinds."""

import json

import numpy as np
import pytest
import soundfile
from scipy import signal
from typer.testing import CliRunner

from edge_runtime.bundle import load_bundle, shipped_bundle
from edge_runtime.detectors.lfcc_gmm.classifier import Classifier, GmmSpec
from edge_runtime.errors import SomasoundError
from somasound.cli import load_commands
from somasound.commands import app
from toolchain.datasets.manifest import Entry, Label, read_manifest, write_manifest
from toolchain.evaluation.replays import replay_entry
from toolchain.evaluation.swallow.outcome import FALSE, FALSE_IN_SPEECH, FOUND, judge, judge_events
from toolchain.evaluation.swallow.segments import segments_of
from toolchain.simulate.interference import Interference
from toolchain.simulate.swallow import swallow
from toolchain.simulate.throat import cough
from toolchain.tasks.swallow_gmm.job import swallow_labels
from toolchain.tasks.swallow_gmm.mixtures import float_likelihoods, mixtures_in
from toolchain.tasks.swallow_gmm.scenes import simulated

RATE = 8000


def run(*arguments):
    """In this process, so that TensorFlow is imported once."""
    load_commands()
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def record(path, kinds, seed, colour=lambda sound: sound):
    rng = np.random.default_rng(seed)
    audio, labels = rng.normal(0, 2e-4, (3 * len(kinds) + 1) * RATE), []
    for index, kind in enumerate(kinds):
        if kind == "speech":
            buzz = signal.sawtooth(2 * np.pi * rng.uniform(100, 200) * np.arange(RATE) / RATE)
            sound, length_s = buzz * np.abs(np.sin(np.arange(RATE) * 3 * np.pi / RATE)), 1
        elif kind == "cough":
            sound = cough(rng, RATE)
            length_s = len(sound) / RATE
        else:
            sound, length_s, _ = swallow(rng, RATE, kind)
        sound = colour(sound)
        audio[(3 * index + 1) * RATE :][: len(sound)] += 0.2 * sound / np.abs(sound).max()
        labels.append(Label(3 * index + 1, 3 * index + 1 + length_s, kind))
        if index % 2:  # an unlabelled tick
            audio[int((3 * index + 3.3) * RATE)] += 0.2
    soundfile.write(path, audio, RATE)
    return Entry(audio=path, duration_s=len(audio) / RATE, person=path.stem, events=tuple(labels))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, kinds = tmp_path_factory.mktemp("study"), ["water", "saliva", "speech", "cough"] * 8
    entries = [
        record(folder / f"p{seed}.wav", kinds, seed).model_copy(update={"split": split})
        for seed, split in enumerate(["train", "train", "train", "validation", "test"])
    ]
    write_manifest(entries, folder)
    return folder


def test_a_study_trains_its_own_kinds_and_gets_the_papers_tables(study, tmp_path):
    out, result = tmp_path / "own.soma", tmp_path / "result.json"
    options = "--features", "mfcc", "--false-alarm-class", "--gaussians", 4, "--json"
    figures = json.loads(run("train", "swallow", study, "--out", out, *options))
    bundle = load_bundle(out)
    bits = bundle.description.card.provenance["conversion"]["activation_bits"]
    assert figures[f"Agreement with scikit-learn, int{bits}"] >= 0.99
    assert bundle.description.kinds == ("saliva", "water")
    assert bundle.settings(GmmSpec).classes[2:] == ("speech", "other", "false_alarm")
    assert bundle.settings(GmmSpec).spectrum.scale == "mel"
    logged = replay_entry(bundle, read_manifest(study)[-1]).events
    assert {event.kind for event in logged} == {"saliva", "water"}

    text = run("evaluate", study, "--model", out, "--out", result)
    assert all(part in text for part in ("Partial", "Segments as labelled", "As false_alarm"))
    overall = json.loads(result.read_text())["overall"]
    assert overall[FOUND] >= 0.85
    assert overall["recognition_rate_given"] >= 0.75
    assert sum(overall[f"swallows_{part}"] for part in ("full", "partial", "missed")) == 1


@pytest.mark.parametrize("model", ["swallow", "swallow-gmm"])
def test_shipped_models_are_scored_on_a_studys_own_kinds(study, tmp_path, model):
    run("evaluate", study, "--model", model, "--out", tmp_path / "result.json")
    assert json.loads((tmp_path / "result.json").read_text())["overall"][FOUND] >= 0.75


def test_the_spotter_trains_on_the_same_manifest(study, tmp_path):
    run(
        "train", "swallow", study, "--method", "spotter", "--steps", 2, "--out", tmp_path / "s.soma"
    )
    assert load_bundle(tmp_path / "s.soma").description.method == "spotter"
    assert [path.name for path in tmp_path.iterdir()] == ["s.soma"]


@pytest.mark.parametrize(
    ("kinds", "options", "message"),
    [
        (["water"] * 3, [], "class 'water': 3 segment"),
        (["water"] * 10 + ["food"] * 2, [], "class 'food': 2 segment"),
        (["water", "cough"] * 10, [], "class 'speech': 0 segment.*--interference"),
        (["speech"], [], "class 'swallow': 0 segment"),
        (["water", "speech"], ["--label", "speech"], "never logged"),
    ],
)
def test_too_little_data_for_a_class_is_named(tmp_path, kinds, options, message):
    write_manifest([record(tmp_path / "a.wav", kinds, 0)], tmp_path)
    with pytest.raises(SomasoundError, match=message):
        run("train", "swallow", tmp_path, "--out", tmp_path / "m.soma", *options)
    assert not (tmp_path / "m.soma").exists()


def test_a_label_of_unknown_name_is_not_logged_unasked(tmp_path):
    entry = record(tmp_path / "a.wav", ["water", "speech"] * 10, 0)
    events = [each._replace(kind=each.kind.replace("speech", "talking")) for each in entry.events]
    entries = [entry.model_copy(update={"events": events})]
    assert swallow_labels(entries, []) == ("water",)


def test_simulated_training_asks_for_real_speech(tmp_path):
    with pytest.raises(SomasoundError, match="no speech to train on"):
        run("train", "swallow", "--out", tmp_path / "m.soma")


def test_shipped_int8_gmm_decides_as_scikit_learn_does():
    bundle = shipped_bundle("swallow-gmm")
    classifier = Classifier(bundle)
    spec = classifier.spec
    segments = [
        segment
        for example in simulated(Interference(), minutes=25, seed=99)
        for segment in segments_of(spec.wavelet, example)
    ]
    frames = [spec.frames_of(segment) for segment in segments]
    exact = float_likelihoods(mixtures_in(bundle.arrays), frames)
    same = [
        spec.shares(classifier.likelihoods(segment)).argmax() == spec.shares(wanted).argmax()
        for segment, wanted in zip(segments, exact, strict=True)
    ]
    assert len(same) > 300
    assert np.mean(same) >= 0.99


def ringing(sound):
    """A wearer whose microphone rings, unlike any in training."""
    return signal.lfilter(*signal.iirpeak(900, 12, RATE), sound) + 0.02 * sound


def enrolment_files(folder, swallows, words=8):
    entry = record(folder / "drink.wav", ["water"] * swallows, 1, ringing)
    (folder / "drink.txt").write_text("".join(f"{a}\t{b}\t\n" for a, b, _, _ in entry.events))
    record(folder / "talk.wav", ["speech"] * words, 2, ringing)
    return folder / "drink.wav", "--talking", folder / "talk.wav", "--out", folder / "ann.soma"


def test_enrolment_finds_more_of_a_wearers_later_swallows(tmp_path):
    run("train", "enrol", *enrolment_files(tmp_path, 10))
    later = record(tmp_path / "later.wav", ["water", "water", "speech"] * 10, 3, ringing)
    enrolled = load_bundle(tmp_path / "ann.soma")
    before, after = (
        judge_events(later.events, (), ["water"], replay_entry(bundle, later).events).figures()
        for bundle in (shipped_bundle("swallow-gmm"), enrolled)
    )
    assert after[FOUND] >= max(0.9, before[FOUND] + 0.1)
    assert after[FALSE_IN_SPEECH] == 0
    assert enrolled.description.name == "swallow-gmm-enrolled"


@pytest.mark.parametrize(
    ("swallows", "words", "options", "message"),
    [
        (2, 8, [], "2 label.*too few"),
        (6, 1, [], "4 s of talking is too little"),
        (6, 8, ["--model", "bowel"], "no Gaussian mixtures"),
    ],
)
def test_enrolment_says_what_is_missing(tmp_path, swallows, words, options, message):
    with pytest.raises(SomasoundError, match=message):
        run("train", "enrol", *enrolment_files(tmp_path, swallows, words), *options)


def test_a_second_event_on_one_swallow_is_false_and_a_threshold_drops_it():
    labels = [Label(1, 2, "swallow"), Label(4, 5, "swallow"), Label(10, 46, "speech")]
    detected = np.array([[1, 1.2], [1.8, 2], [20, 21], [50, 51]])
    outcome = judge(labels, [(49, 52)], ["swallow"], detected, [0.6, 0.9, 0.7, 1])
    assert list(outcome.figures().values()) == [0.5, 2 / 3, 100, None]
    assert 0.7 < outcome.lowest_threshold({FALSE: 0.1}, 0, 1) < 0.72
