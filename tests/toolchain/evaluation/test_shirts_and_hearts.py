import json
from functools import partial

import numpy as np
import pytest
import soundfile

from edge_runtime.config import load_config
from edge_runtime.errors import SomasoundError
from tests.toolchain.evaluation.stand_ins import loudness_bundle, record_bursts
from toolchain.evaluation.judging import Judge
from toolchain.evaluation.request import Request, evaluate
from toolchain.jobs import Workers
from toolchain.simulate.interference import Interference
from toolchain.simulate.shirt import shirt_scene


def scored(labels, subject=None, **request):
    asked = Request(labels, Judge(frozenset(), with_snr=False), **request)
    return evaluate(asked, subject and str(subject), Workers(), print).result


@pytest.fixture(scope="module")
def day(tmp_path_factory, somasound):
    """A whole shirt, labelled by its own replay, and marked as checked."""
    folder, sites = tmp_path_factory.mktemp("day"), load_config("full-shirt").sites
    shirt = shirt_scene(np.random.default_rng(1), sites, 30, 8000, Interference(), per_minute=30)
    soundfile.write(folder / "shirt.wav", shirt.audio, 8000, "PCM_24")
    somasound("replay", folder, "--config", "full-shirt", "--format", "audacity", "--out", folder)
    with (folder / "shirt.txt").open("a") as labels:
        labels.write("0\t30\treviewed\n")
    return folder


def test_a_shirt_is_scored_as_its_belt_hears_it(day):
    result = scored(day, config="full-shirt")
    assert result.overall["labelled"] > 10
    assert (result.overall["f1"], result.overall["event_f1"]) == pytest.approx((1, 1))
    assert "stomach" in result.sites and "chest" not in result.sites


def test_without_a_config_the_chest_is_not_searched_for_bowel_sounds(day):
    assert {own["channel"] for own in scored(day).channels} <= set(range(3, 9))


def test_corrected_heart_clips_are_scored_by_their_kind(day, tmp_path):
    own = scored(day, "heart")
    assert own.overall["clips_right"] == 1
    (tmp_path / "shirt.wav").symlink_to(day / "shirt.wav")
    (tmp_path / "shirt.txt").write_text(
        "0\t9.7\tHeart normal ch2\n9.7\t20.4\tmurmur_loud ch2\n20.4\t30\tmurmur_soft? ch2\n"
    )
    corrected = scored(tmp_path)
    assert (corrected.overall["clips_right"], corrected.overall["two_class_uar"]) == (0.5, 0.5)
    assert corrected.labels_id != own.labels_id


def test_two_raters_who_differ_on_every_grade_do_not_agree(tmp_path):
    first, second = tmp_path / "first.txt", tmp_path / "second.txt"
    first.write_text("0\t10\tmurmur_soft\n10\t20\tmurmur_loud\n20\t30\theart_normal\n")
    second.write_text("0\t10\tmurmur_loud\n10\t20\tmurmur_soft\n20\t30\tmurmur_soft\n")
    swapped = scored(second, first).labels_id
    result = scored(first, second)
    assert result.overall == {
        "two_class_uar": 0.5,
        "three_class_uar": 0,
        "clips_right": 0,
        "clip_sensitivity": 1,
        "clip_specificity": 0,
    }
    assert result.labels_id != swapped
    second.write_text("0\t10\tmurmur_loud\n1\t10\theart_normal\n")
    with pytest.raises(SomasoundError, match="clip at 0 s has two heart labels"):
        scored(first, second)


def test_a_short_recording_that_is_labelled_as_one_clip_counts(tmp_path):
    (tmp_path / "a.txt").write_text("0\t6.5\tmurmur_soft\n")
    assert scored(tmp_path / "a.txt", tmp_path / "a.txt").overall["clips_right"] == 1


def test_two_models_are_compared_in_one_command(tmp_path, somasound):
    run = partial(somasound, cwd=tmp_path, check=False)
    for seed in range(2):
        record_bursts(tmp_path / f"day/{seed}.wav", seed=seed)
    (tmp_path / "day/people.csv").write_text("file,person\n0.wav,a\n1.wav,b\n")
    loudness_bundle(tmp_path / "keen.soma")
    loudness_bundle(tmp_path / "deaf.soma", hears_soft=False)
    worse = run("evaluate", "day", "--model", "deaf.soma", "--baseline", "keen.soma")
    assert worse.returncode == 3
    assert "event F1 1.000 0.667 0 2 WORSE" in " ".join(worse.stdout.split())
    better = run("evaluate", "day", "--model", "keen.soma", "--baseline", "deaf.soma", "--json")
    assert better.returncode == 0
    assert json.loads(better.stdout)["baseline"]["overall"]["event_recall"] == 0.5
    twice = run("evaluate", "day", "--model", "keen.soma", "--model", "deaf.soma")
    assert twice.returncode == 1 and "--baseline" in twice.stderr
