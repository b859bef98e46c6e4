"""Simulated meals, the labels of real coughs, and the shipped models on real sound."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.bundle import shipped_bundle
from edge_runtime.errors import SomasoundError
from toolchain.evaluation.real_sound import detector
from toolchain.evaluation.swallow.real_clips import airway_clips, neck_clips
from toolchain.simulate.interference import Interference
from toolchain.simulate.meal import meal_scene
from toolchain.simulate.neck_sounds import cough_labels
from toolchain.tasks.cough import recipe as cough
from toolchain.tasks.swallow import recipe as swallow

RATE = 4000


@settings(max_examples=25)
@given(seed=st.integers(0, 10_000), recipe=st.sampled_from([swallow, cough]))
def test_every_scene_is_finite_and_holds_its_labels(seed, recipe):
    audio, _, labels = recipe.RECIPE.draw_scene(
        np.random.default_rng(seed), 10.24, RATE, Interference()
    )
    assert np.isfinite(audio).all()
    assert 0 < np.abs(audio).max() <= 1
    assert all(0 <= label.onset_s < label.offset_s <= len(audio) / RATE + 1e-3 for label in labels)


def test_a_meal_is_mostly_chewing_with_a_swallow_now_and_then():
    labels = meal_scene(np.random.default_rng(2), 120, RATE, Interference()).labels
    swallows = [label for label in labels if label.kind == "swallow" and not label.tentative]
    assert 5 <= len(swallows) <= 25
    assert sum(label.offset_s - label.onset_s for label in labels if label.kind == "other") > 40


def test_a_clips_loud_bursts_are_coughs_and_a_weak_one_is_in_doubt():
    envelope = np.repeat([0, 1, 0, 0.15, 0, 0.02, 0], RATE // 2)
    audio = (envelope * np.random.default_rng(0).standard_normal(len(envelope))).astype(np.float32)
    firm, weak = cough_labels(audio, RATE, gap_s=0.15)
    assert firm[:2] == pytest.approx((0.5, 1), abs=0.03)
    assert (firm.tentative, weak.tentative) == (False, True)


def test_training_without_real_coughs_is_refused():
    with pytest.raises(SomasoundError, match="airway/cough"):
        cough.require_coughs([])


def share_with_an_event(model, clips):
    detect = detector(shipped_bundle(model))
    return np.mean([bool(detect(clip)) for clip in clips])


def test_real_coughs_are_coughs_and_not_swallows(shared):
    coughs, others = airway_clips(shared / "data")
    assert share_with_an_event("cough", coughs) >= 0.9
    assert share_with_an_event("cough", others) <= 0.12
    assert share_with_an_event("swallow", coughs) <= 0.1


@pytest.mark.parametrize("model", ["swallow", "swallow-gmm"])
def test_a_real_sip_is_one_swallow_or_two(shared, model):
    detect = detector(shipped_bundle(model))
    assert {len(detect(clip)) for clip in neck_clips(shared / "checks", "sip")} <= {1, 2}


def test_real_mouthfuls_hold_swallows_and_no_cough(shared):
    mouthfuls = neck_clips(shared / "checks", "food")
    assert share_with_an_event("swallow", mouthfuls) >= 0.75
    assert share_with_an_event("cough", mouthfuls) == 0
