import numpy as np
import pytest
import soundfile

pytest.importorskip("keras")

from edge_runtime.bundle import load_bundle
from edge_runtime.detectors.heart.clip import (
    MARKS,
    PHASES,
    VOTES,
    phase_probabilities,
    vote_weights,
)
from edge_runtime.detectors.heart.finding import GRADES
from edge_runtime.errors import SomasoundError
from somasound.api import replay
from toolchain.datasets.manifest import Entry, Label
from toolchain.simulate.interference import Interference
from toolchain.tasks.heart import network, recipe
from toolchain.tasks.heart.sounds import RATE_HZ, simulated_heart
from toolchain.tasks.heart.takes import UNKNOWN, phases_of, power_of
from toolchain.tasks.heart.training import PooledVotes, hidden_from_own_fold


def test_phases_run_through_a_beat_and_stop_where_a_mark_is_missing():
    marks = [(0.04, 0.08, "s1"), (0.14, 0.18, "s2"), (0.26, 0.3, "s1"), (0.34, 0.36, "s1")]
    phases = phases_of([Label(*mark) for mark in marks], 19).tolist()
    assert phases == [-1, -1, 0, 0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 0, 0, -1, -1, 0, UNKNOWN]


def test_a_grader_gets_no_answers_for_its_own_fold():
    answers = hidden_from_own_fold(grades=[0, 1, 2], folds=[0, 4, None])
    assert answers.tolist() == [
        [[-1, -1], [0, 0], [0, 0], [0, 0], [0, 0]],
        [[1, 0], [1, 0], [1, 0], [1, 0], [-1, -1]],
        [[1, 1]] * 5,
    ]


def test_the_runtime_reads_the_mean_of_what_the_graders_were_trained_to_give():
    marker, graders = network.marker(), network.graders()
    power = power_of(simulated_heart(np.random.default_rng(0), Interference())[0])
    features = network.SPEC.network_input(power)[None, None]
    marks = np.asarray(marker(features))[:, 0, : len(power)].transpose(0, 2, 1)
    weights = vote_weights(phase_probabilities(marks))
    trained = np.asarray(PooledVotes()(graders(features)[:, :, : len(power)], weights))
    model = network.joined(marker, graders)
    reading = network.SPEC.read(power, lambda each: np.asarray(model(each[None, None])))
    assert (model.output_shape[-1], weights.shape[1]) == (MARKS + VOTES, PHASES)
    assert (reading.murmur, reading.loud) == pytest.approx(trained[0].mean(axis=0), abs=1e-4)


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
    recipe.train_heart(entries, out, steps=3)
    card = load_bundle(out).description.card
    assert card.simulated
    assert card.limits[0].endswith("it learned from recordings of 9 people.")
    assert {name.rpartition(", ")[2] for name in card.figures} > {"cross-validated", "test people"}
    assert [event.offset_s for event in replay(entries[0].audio, model=out).events] == [10]
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clip_label": "heart_normal"}, "these have: heart_normal"),
        ({"events": ()}, "s1 and s2"),
        ({"split": "train"}, "no test split"),
    ],
)
def test_data_that_cannot_make_a_model_is_refused_before_training(entries, change, message):
    with pytest.raises(SomasoundError, match=message):
        recipe.train_heart([entry.model_copy(update=change) for entry in entries], out=None)
