import json
import os

import numpy as np
import pytest
import soundfile

pytest.importorskip("sklearn")

from sklearn.svm import SVC

from edge_runtime.errors import SomasoundError
from toolchain.datasets.manifest import Entry, write_manifest
from toolchain.tasks.heart_study import audio_words, run, svm
from toolchain.tasks.heart_study.cache import Cache
from toolchain.tasks.heart_study.clips import RATE_HZ, SPLITS, Clips
from toolchain.tasks.heart_study.comparison import (
    BELT,
    best_of_each,
    compare,
    majority,
    measures,
    z_test,
)
from toolchain.tasks.heart_study.plan import Budget, Plan, Trial

TINY = Budget((16, 32), 10, 32, 4, 60, 2, 4, 2)
EACH_THRICE = [0, 0, 0, 1, 1, 1, 2, 2, 2]
HZ = {"heart_normal": 100, "murmur_soft": 300, "murmur_loud": 900}


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    """Each label has its own tone, so a sound method scores 1."""
    folder, made = tmp_path_factory.mktemp("tones"), []
    rng, times_s = np.random.default_rng(0), np.arange(20 * RATE_HZ) / RATE_HZ
    for split in SPLITS:
        for label, hz in HZ.items():
            path = folder / f"{split}-{label}.wav"
            tone = 0.3 * np.sin(2 * np.pi * hz * times_s)
            soundfile.write(path, tone + rng.normal(0, 0.02, len(tone)), RATE_HZ)
            made.append(
                Entry(audio=path, duration_s=20, person=path.stem, split=split, clip_label=label)
            )
    return made


def plan(entries, folder, image_network=""):
    return Plan(Clips(entries, "heart_normal"), Cache(folder), TINY, [image_network], seed=0)


def chosen_uars(figures):
    tasks = figures["tasks"].values()
    return [row["test_uar"] for task in tasks for row in task["results"] if row["chosen"]]


def test_the_clips_of_all_splits_overlap_and_both_tasks_are_set(entries):
    clips = Clips(entries, "heart_normal")
    assert list(map(len, (clips.train, clips.validation, clips.test))) == [9, 9, 9]
    assert [task.truth[clips.test].tolist() for task in clips.tasks] == [
        [0] * 3 + [1] * 6,
        EACH_THRICE,
    ]


def test_data_that_cannot_be_studied_is_refused_with_the_cause(entries):
    with pytest.raises(SomasoundError, match="test split has no clip labelled murmur_loud"):
        Clips(entries[:-1], "heart_normal")
    with pytest.raises(SomasoundError, match="at least two different clip labels"):
        Clips(entries[::3], "heart_normal")
    with pytest.raises(SomasoundError, match="give --negative"):
        Clips(entries, "healthy")


def test_the_command_writes_its_page_and_figures(entries, somasound, tmp_path):
    marked_up = [
        entry.model_copy(update={"clip_label": entry.clip_label.replace("murmur_", "<b>")})
        for entry in entries
    ]
    manifest = write_manifest(marked_up, tmp_path / "data")
    result = somasound("study", manifest, "--out", tmp_path, "--method", "audio_words", "--json")
    figures = json.loads(result.stdout)
    assert figures == json.loads((tmp_path / "study.json").read_text())
    assert chosen_uars(figures) == [1, 1]
    page = (tmp_path / "study.html").read_text()
    assert "&lt;b&gt;loud" in page
    assert "best shallow model" in page


def test_without_opensmile_the_words_are_made_of_mfccs_and_a_rerun_computes_nothing(
    entries, tmp_path, monkeypatch
):
    monkeypatch.setattr(audio_words, "find_spec", lambda _: None)
    first, _ = run.run_study(plan(entries, tmp_path), ["audio_words"], tmp_path)
    assert "MFCC" in first["methods"]["Bag of audio words"]["budget"]
    assert chosen_uars(first) == [1, 1]
    for module, name in (audio_words, "mel_db"), (audio_words, "bag"), (svm, "SVC"):
        monkeypatch.setattr(module, name, None)
    assert run.run_study(plan(entries, tmp_path), ["audio_words"], tmp_path)[0] == first
    os.utime(entries[0].audio, ns=(1, 1))  # A changed recording is read again.
    with pytest.raises(TypeError):
        run.run_study(plan(entries, tmp_path), ["audio_words"], tmp_path)


def test_functionals_tell_the_tones_apart(entries, tmp_path):
    pytest.importorskip("opensmile")
    from toolchain.tasks.heart_study import functionals

    study = plan(entries, tmp_path)
    trial, test = functionals.run(study).trials[-1], study.clips.test
    assert trial.predicted[test].tolist() == EACH_THRICE
    assert "_sma" in trial.shap[0][0]


def test_the_autoencoder_gives_each_level_and_their_fusion(entries, tmp_path, monkeypatch):
    from toolchain.tasks.heart_study import autoencoder

    monkeypatch.setattr(autoencoder, "CLIPPING_DB", (-45,))
    study = plan(entries, tmp_path)
    trials = autoencoder.run(study).trials
    assert [trial.variant.split(",")[0] for trial in trials] == ["-45 dB"] * 2 + ["fused"] * 2
    assert trials[-1].predicted[study.clips.test].tolist() == EACH_THRICE


def test_every_topology_builds_and_one_learns(entries, tmp_path, monkeypatch):
    from toolchain.tasks.heart_study import end_to_end

    for topology in end_to_end.TOPOLOGIES:
        kinds = {type(layer).__name__ for layer in end_to_end.build(topology, 4, 3).layers}
        assert kinds & {"Conv1D", "LSTM", "GRU"} == {*topology.replace("CNN", "Conv1D").split("+")}
    monkeypatch.setattr(end_to_end, "TOPOLOGIES", ("CNN",))
    study = plan(entries[::3] + entries[2::3], tmp_path)
    study = study._replace(budget=TINY._replace(end_to_end_units=8, end_to_end_steps=80))
    [trial] = end_to_end.run(study).trials
    assert trial.predicted[study.clips.test].tolist() == [0, 0, 0, 1, 1, 1]


def test_deep_spectrum_loads_a_network_from_a_folder_or_says_why_not(entries, tmp_path):
    keras_hub = pytest.importorskip("keras_hub", exc_type=ModuleNotFoundError)
    import keras

    from toolchain.tasks.heart_study import deep_spectrum

    study = plan(entries, tmp_path, str(tmp_path))
    with pytest.raises(SomasoundError, match="cannot load the image network"):
        deep_spectrum.run(study)
    keras.utils.set_random_seed(0)
    keras_hub.models.VGGBackbone([1, 1], [16, 32]).save_to_preset(str(tmp_path))
    keras_hub.layers.VGGImageConverter((224, 224), scale=1 / 255).save_to_preset(str(tmp_path))
    predicted = deep_spectrum.run(study).trials[-1].predicted
    assert predicted[study.clips.test].tolist() == EACH_THRICE


def test_the_belts_model_is_scored_beside_the_methods_and_has_no_vote(entries, tmp_path):
    figures, _ = run.run_study(plan(entries, tmp_path), ["belt"], tmp_path)
    assert chosen_uars(figures) == [0, 0]  # A tone is no heart, and unclear is wrong.
    clips = Clips(entries, "heart_normal")
    right = [Trial(clips.tasks[0].name, "", clips.tasks[0].truth)]
    results = compare(clips, clips.tasks[0], dict.fromkeys(["a", "b", BELT], right))
    assert [result.method for result in results] == ["a", "b", BELT]


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_the_saved_hyperplanes_decide_as_scikit_learn_does(classes):
    rng = np.random.default_rng(classes)
    truth = np.arange(120) % classes
    training, others = rng.normal(truth[:, None] / 2, 1, (120, 5)), rng.normal(0.5, 1, (300, 5))
    machine = SVC(kernel="precomputed").fit(training @ training.T, truth)
    ours = svm.predict(svm.hyperplanes(machine, training), others, classes)
    assert ours.tolist() == machine.predict(others @ training.T).tolist()


def test_each_frame_counts_for_its_ten_nearest_words():
    bag = audio_words.bag(np.array([[0.0], [0.2], [29]]), np.arange(30.0)[:, None])
    assert (10**bag - 1).round().tolist() == [2] * 10 + [0] * 10 + [1] * 10


def test_the_development_set_chooses_and_the_best_three_are_fused(entries):
    clips = Clips(entries, "heart_normal")
    task = clips.tasks[0]
    right_on = {
        name: Trial(task.name, name, np.where(np.isin(np.arange(27), which), task.truth, 0))
        for name, which in [("development", clips.validation), ("test", clips.test)]
    }
    results = compare(clips, task, dict.fromkeys("abc", tuple(reversed(right_on.values()))))
    best = best_of_each(results)
    assert [result.trial.variant for result in best] == ["development"] * 3 + ["best 3"]
    assert {result.test_uar for result in best} == {0.5}


def test_a_tied_vote_goes_to_the_better_model():
    assert majority(np.array([[0, 2, 1], [1, 1, 0], [1, 0, 0], [2, 1, 1]])).tolist() == [1, 1, 1]


def test_the_z_test_and_the_other_measures():
    assert z_test(0.6, 0.5, 200) == pytest.approx(0.0222, abs=1e-4)
    assert z_test(1, 1, 200) == 0.5
    assert measures(np.array([[6, 2, 0], [1, 3, 0]])) == pytest.approx(
        {
            "accuracy": 0.75,
            "sensitivity": 0.75,
            "specificity": 0.75,
            "precision": 0.6,
            "f1": 2 / 3,
            "g_mean": 0.75,
        }
    )
