import json

import numpy as np
import pytest
import soundfile

pytest.importorskip("keras")

from edge_runtime.bundle import load_bundle, shipped_bundle
from edge_runtime.detectors.heart.clip import PHASES
from edge_runtime.detectors.heart.finding import GRADES
from edge_runtime.detectors.heart.grading import Graders
from edge_runtime.errors import SomasoundError
from somasound.api import replay
from tests.edge_runtime.test_heart import RATE_HZ as CHEST_RATE_HZ
from tests.edge_runtime.test_heart import chest
from toolchain.datasets.manifest import Entry, Label, read_manifest
from toolchain.simulate.interference import Interference
from toolchain.tasks.heart import graders
from toolchain.tasks.heart.options import Options
from toolchain.tasks.heart.recipe import train_heart
from toolchain.tasks.heart.sounds import RATE_HZ, simulated_heart
from toolchain.tasks.heart.takes import UNKNOWN, phases_of, regular_phases


def test_phases_run_through_a_beat_and_stop_where_a_mark_is_missing():
    marks = [(0.04, 0.08, "s1"), (0.14, 0.18, "s2"), (0.26, 0.3, "s1"), (0.34, 0.36, "s1")]
    phases = phases_of([Label(*mark) for mark in marks], 19, 0.02).tolist()
    assert phases == [-1, -1, 0, 0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 0, 0, -1, -1, 0, UNKNOWN]


def test_a_markers_own_marks_are_kept_only_for_beats_that_keep_the_pace():
    beat = [0] * 5 + [1, 2, 3] * 3 + [4] * 4 + [5, 6] * 11
    late = [*beat, *[6] * 30]
    found = np.eye(PHASES)[beat * 3 + late + beat * 3].T
    known = regular_phases(found, 0.02) != UNKNOWN
    assert known.tolist() == [True] * 120 + [False] * 70 + [True] * 80 + [False] * 40
    assert (regular_phases(np.eye(PHASES)[[6] * 300].T, 0.02) == UNKNOWN).all()


def test_a_grader_gets_no_answers_for_its_own_fold_nor_a_grade_that_nobody_gave():
    labels = {"heart_normal": 0, "murmur_loud": 4, "murmur": 1}
    clips = [graders.MarkedClip(None, None, label, "", "", fold) for label, fold in labels.items()]
    assert graders.answers_of(clips).tolist() == [
        [[-1, -1], [0, 0], [0, 0], [0, 0], [0, 0]],
        [[1, 1], [1, 1], [1, 1], [1, 1], [-1, -1]],
        [[1, -1], [-1, -1], [1, -1], [1, -1], [1, -1]],
    ]


def test_the_runtimes_graders_compute_what_was_trained():
    rng, model = np.random.default_rng(0), graders.network(12)
    model.set_weights([rng.normal(size=each.shape) for each in model.get_weights()])
    profiles = rng.normal(size=(3, 12)).astype(np.float32)
    ours = Graders(np.ones(12), np.full(12, 2), *model.get_weights()).logits(2 * profiles + 1)
    assert ours.swapaxes(0, 1) == pytest.approx(np.asarray(model(profiles)), abs=1e-3)


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("hearts"), []
    for person in range(12):
        audio, labels = simulated_heart(np.random.default_rng(person), Interference())
        soundfile.write(folder / f"{person}.wav", audio, RATE_HZ, "FLOAT")
        made.append(
            Entry(
                audio=folder / f"{person}.wav",
                duration_s=10,
                person=str(person),
                split="train" if person < 9 else "test",
                events=tuple(labels),
                clip_label=GRADES[person % 3],
                simulated=True,
            )
        )
    return made


def test_training_writes_a_bundle_that_replays(entries, tmp_path):
    out = tmp_path / "mine.soma"
    train_heart(entries, out, Options(steps=3))
    card = load_bundle(out).description.card
    assert card.simulated
    assert card.limits[0].endswith("it learned from 9 recordings.")
    assert {name.rpartition(", ")[2] for name in card.figures} > {"cross-validated", "test people"}
    assert [event.offset_s for event in replay(entries[0].audio, model=out).events] == [10]
    assert list(tmp_path.iterdir()) == [out]


@pytest.fixture(scope="module")
def study(tmp_path_factory, somasound):
    """Two classes and no marks. Its patients are the quiet ones, as no shipped model would say."""
    folder, rows = tmp_path_factory.mktemp("study"), ["file,person,clip_label"]
    for person in range(12):
        audio = chest(20, bpm=60 + 2 * person, murmur=0.02 * (person % 2), seed=person)
        soundfile.write(folder / f"{person}.wav", audio, CHEST_RATE_HZ)
        rows.append(f"{person}.wav,p{person},{'Normal' if person % 2 else 'abnormal'}")
    (folder / "people.csv").write_text("\n".join(rows))
    somasound("dataset", "import", folder)
    return folder


@pytest.mark.parametrize("fine_tune", ["heart", None])
def test_two_classes_without_marks_make_a_model_that_gives_no_grade(study, tmp_path, fine_tune):
    out, entries = tmp_path / "ours.soma", read_manifest(study)
    bundle, shipped = (
        train_heart(entries, out, Options(fine_tune, steps=5)),
        shipped_bundle("heart"),
    )
    assert bundle.tflite == shipped.tflite
    assert bundle.model_id != shipped.model_id
    assert bundle.description.kinds == ("heart_normal", "murmur", "heart_unclear")
    assert "abnormal" in bundle.description.card.limits[-1]
    moved = np.abs(bundle.arrays["hidden_weights"] - shipped.arrays["hidden_weights"]).max()
    assert (moved < 0.01) == bool(fine_tune)
    kinds = {event.kind for each in entries for event in replay(each.audio, model=out).events}
    assert kinds <= set(bundle.description.kinds)


def test_folds_learn_a_studys_own_labels_where_the_shipped_model_fails(study, somasound):
    options = ("--folds", 2, "--model", "heart", "--baseline", "heart", "--json")
    result = json.loads(somasound("evaluate", study, *options).stdout)
    assert sorted(len(fold["people"]) for fold in result["folds"]) == [6, 6]
    assert result["baseline"]["overall"]["two_class_uar"] < 0.2
    assert result["overall"]["two_class_uar"] > 0.8


@pytest.mark.parametrize(
    ("change", "fine_tune", "message"),
    [
        ({"clip_label": "heart_normal"}, None, "these are 9 and 0"),
        ({"clip_label": "stenosis"}, None, "clip label.s. stenosis"),
        ({"split": "test"}, None, "every person is in the test split"),
        ({}, "bowel", "no heart graders to fine-tune"),
    ],
)
def test_what_cannot_make_a_model_is_refused_before_training(
    entries, tmp_path, change, fine_tune, message
):
    changed = [entry.model_copy(update=change) for entry in entries]
    with pytest.raises(SomasoundError, match=message):
        train_heart(changed, tmp_path / "mine.soma", Options(fine_tune))
