"""What adapting learns from, what it is tested on, and when it is offered."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from edge_runtime.bundle import load_bundle
from edge_runtime.errors import SomasoundError
from edge_runtime.spans import total_s
from tests.toolchain.evaluation.stand_ins import record_bursts
from tests.toolchain.review.rig import detected, unlabelled
from toolchain.review.adapt import Adaptation, Scored, is_better, scored
from toolchain.review.excerpts import divide
from toolchain.scoring.events import Tally, total


def tallies(*found):
    """Stretches of two labels each, and no false events."""
    stretches = [Tally(labelled=2, detected=count, overlap_pairs=count) for count in found]
    return Scored(stretches, total(stretches))


def test_only_a_clear_gain_is_offered():
    old = tallies(*[1] * 10)
    assert is_better(old, tallies(*[2] * 5, *[1] * 5))
    assert not is_better(old, old)
    assert not is_better(old, tallies(2, *[1] * 9))  # one lucky stretch
    assert not is_better(old, tallies(*[2] * 10)._replace(reviewed=tallies(0).reviewed))


def test_people_are_held_out_whole_and_both_models_are_scored_alike(tmp_path, keen, deaf):
    rows = ["file,person"]
    for seed in range(6):
        record_bursts(tmp_path / f"day/{seed}.wav", channels=2, seed=seed)
        rows.append(f"{seed}.wav,p{seed // 2}")
    (tmp_path / "day/people.csv").write_text("\n".join(rows))
    with detected(tmp_path / "day", model=keen, channels=[2]) as workbench:
        learning, held_out, unit = divide(workbench)
    assert unit == "people" and (len(learning), len(held_out)) == (4, 2)
    assert not {piece.group for piece in learning} & {piece.group for piece in held_out}
    entries = [each.written(tmp_path / f"{n}.wav", "bowel") for n, each in enumerate(held_out)]
    old, new = (scored(load_bundle(model), held_out, entries) for model in (deaf, keen))
    assert len(old.stretches) == 8
    assert (old.figures()["recall"], new.figures()["f1"]) == (0.5, 1)
    assert is_better(old, new) and not is_better(new, old)


def test_one_recording_is_divided_in_time_and_too_few_labels_are_refused(tmp_path):
    path = unlabelled(tmp_path / "a.wav")
    soundfile.write(path, np.tile(soundfile.read(path)[0], 3), 4000)
    path.with_suffix(".txt").write_text(
        "2\t2.5\n22\t22.5\n42\t42.5\n1\t4\treviewed\n18\t43\treviewed\n"
    )
    with detected(path, model="bowel") as workbench:
        learning, held_out, _ = divide(workbench)
        with pytest.raises(SomasoundError, match="only 2 true sound"):
            Adaptation(workbench).start()
    times = [(each.scored + each.start_s).tolist() for each in (*learning, *held_out)]
    assert sorted(times) == [[[1, 4]], [[18, 20]], [[20, 40]], [[40, 43]]]
    assert sum(total_s(each.events) for each in held_out) == 0.5


@pytest.mark.system
def test_the_shipped_model_learns_a_new_sound(tmp_path):
    """To the labels, only the long tones are events."""
    for seed in range(12):
        labels = record_bursts(tmp_path / f"{seed}.wav", seed=seed).with_suffix(".txt")
        labels.write_text("2\t2.5\n16\t17\n")
    with detected(tmp_path, model="bowel") as workbench:
        adaptation = Adaptation(workbench, steps=120)
        adaptation.start()
        adaptation.wait()
    assert adaptation.status["failure"] is None
    result = adaptation.status["result"]
    assert result["new"]["f1"] > result["old"]["f1"]
    card = load_bundle(Path(result["saved"])).description.card
    assert card.figures["event F1 on held-out stretches"] == result["new"]["f1"]
