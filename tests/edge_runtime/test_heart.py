from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.bundle import SHIPPED_FOLDER, shipped_bundle
from edge_runtime.detectors.heart.clip import PHASES, HeartModel, HeartSpec, Reading
from edge_runtime.detectors.heart.finding import CAVEAT, GRADES, UNCLEAR, judge_person, too_short
from edge_runtime.detectors.heart.grading import beat_profile
from edge_runtime.detectors.heart.rhythm import Rhythm, find_rhythm
from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import ModelSummary
from edge_runtime.spans import from_frames, merged
from somasound.api import Emulation, Fault, replay
from toolchain.simulate import body
from toolchain.simulate.interference import read_clip
from toolchain.simulate.shapes import band_noise, coloured_noise

RATE_HZ = 8000


def chest(duration_s, bpm=75, murmur=0.0, seed=0, diastolic=False):
    rng, samples = np.random.default_rng(seed), round(duration_s * RATE_HZ)
    beats = body.heartbeat(rng, samples, RATE_HZ, bpm)
    audio = 0.1 * beats + 0.003 * coloured_noise(rng, samples, RATE_HZ, -4)
    if murmur:
        hiss = murmur * band_noise(rng, samples, RATE_HZ, 70, 350)
        sounds = merged(from_frames(beats != 0, 1), gap_s=80).astype(int)
        for start, end in zip(sounds[:-1, 1], sounds[1:, 0], strict=True):
            if (end - start >= 0.3 * RATE_HZ) == diastolic:
                fading = np.linspace(1, 0, end - start) if diastolic else 1
                audio[start:end] += fading * hiss[start:end]
    return audio


def heard(audio, **emulation):
    return replay(audio, RATE_HZ, task="heart", emulation=Emulation(**emulation)).events


@pytest.mark.parametrize("bpm", [42, 60, 85, 125])
def test_a_plain_heart_gives_its_rate_and_no_murmur_on_the_shirts_microphone(bpm):
    events = heard(chest(20, bpm, seed=bpm), roll_off=True, self_noise=True)
    assert [event.kind for event in events] == ["heart_normal"] * 2
    assert all(abs(event.rate_bpm - bpm) <= 3 for event in events)


@pytest.mark.parametrize("diastolic", [False, True])
def test_noise_through_each_systole_or_diastole_is_a_murmur(diastolic):
    events = heard(chest(20, murmur=0.02, diastolic=diastolic))
    assert [event.kind[:6] for event in events] == ["murmur"] * 2


@given(st.integers(1, 500), st.integers(0, 2**16))
def test_a_beat_profile_holds_each_phases_own_quantiles(frames, seed):
    rng = np.random.default_rng(seed)
    features = rng.uniform(-2, 6, (frames, 4)).astype(np.float32)
    phase = rng.integers(PHASES, size=frames)
    medians = beat_profile(features, np.eye(PHASES)[phase].T).reshape(4, PHASES, 3)[0, :, 1]
    for own, median in enumerate(medians):
        levels = np.sort(features[phase == own, :2].mean(axis=1))
        assert median == pytest.approx(levels[len(levels) // 2] if len(levels) else 0, abs=1e-4)


def test_graders_that_are_not_the_bundles_own_are_refused():
    bundle = shipped_bundle("heart")
    for arrays in {}, {**bundle.arrays, "mean": bundle.arrays["mean"] + 1}:
        with pytest.raises(SomasoundError, match="graders are damaged"):
            HeartModel.of(replace(bundle, arrays=arrays))


def test_a_bundle_whose_network_votes_still_grades():
    voting = Path(__file__).parents[1] / "released/v1/heart.soma"
    for murmur, kind in (0, "heart_"), (0.02, "murmur"):
        events = replay(chest(20, murmur=murmur), RATE_HZ, model=voting).events
        assert [(event.kind[:6], abs(event.rate_bpm - 75) <= 3) for event in events] == [
            (kind, True)
        ] * 2


@pytest.mark.parametrize(("duration_s", "clips"), [(10, 1), (19.995, 1), (20, 2), (37, 3)])
def test_each_whole_ten_seconds_is_one_event(duration_s, clips):
    spans = [(event.onset_s, event.offset_s) for event in heard(chest(duration_s))]
    assert spans == [(10 * clip, 10 * clip + 10) for clip in range(clips)]


def test_clips_start_afresh_after_a_gap():
    events = heard(chest(38), faults=(Fault.parse("overrun@14-15"),))
    assert [event.onset_s for event in events] == [0, 15, 25]


def test_block_size_gain_and_neighbours_change_no_verdict():
    audio = chest(20)
    alone = heard(audio)
    assert heard(audio, block_frames=777) == alone
    three = heard(np.column_stack([np.zeros_like(audio), audio, audio / 10]))
    for beside, own in zip((event for event in three if event.channel == 2), alone, strict=True):
        # Rounding may move a frame into the next phase.
        assert beside.score == pytest.approx(own.score, abs=0.05)
        assert beside._replace(channel=1, score=own.score) == own
    assert [event.kind for event in three if event.channel == 1] == [UNCLEAR] * 2
    for quiet, loud in zip((event for event in three if event.channel == 3), alone, strict=True):
        assert (quiet.kind, quiet.level_dbfs + 20) == (loud.kind, loud.level_dbfs)


@pytest.mark.parametrize("sound", [body.cloth, body.movement, body.breathing])
def test_without_a_heart_every_clip_is_unclear_and_has_no_rate(sound):
    rng, samples = np.random.default_rng(1), 60 * RATE_HZ
    audio = 0.02 * sound(rng, samples, RATE_HZ) + 0.001 * coloured_noise(rng, samples, RATE_HZ, -3)
    assert [(event.kind, event.rate_bpm) for event in heard(audio)] == [(UNCLEAR, None)] * 6


def test_short_noises_that_repeat_at_a_hearts_pace_are_unclear(shared):
    sounds = [read_clip(path, RATE_HZ) for path in (shared / "data/noise/foley").glob("*.ogg")]
    # Without the microphone's own noise, an exact loop is taken for a frozen buffer.
    loops = [np.resize(sound, 10 * RATE_HZ) for sound in sounds]
    kinds = [event.kind for loop in loops for event in heard(loop, self_noise=True)]
    assert len(kinds) - kinds.count(UNCLEAR) <= 0.05 * len(sounds)
    assert len(kinds) > len(sounds) / 2


def test_a_short_recording_is_analysed_if_it_holds_enough_beats():
    [event] = heard(chest(5.5, bpm=80))
    assert (event.kind, event.onset_s, event.offset_s) == ("heart_normal", 0, 5.5)
    assert abs(event.rate_bpm - 80) <= 4


@pytest.mark.parametrize("duration_s", [0.001, 0.03, 1, 3])
def test_a_recording_with_too_few_beats_gives_no_event(duration_s):
    assert heard(chest(4)[: round(duration_s * RATE_HZ)]) == []
    assert "too short" in too_short(duration_s)


def test_replay_says_why_a_recording_is_too_short_and_gives_the_caveat(somasound, tmp_path):
    soundfile.write(tmp_path / "brief.wav", chest(2), RATE_HZ)
    soundfile.write(tmp_path / "long.wav", chest(30), RATE_HZ)
    result = somasound("replay", tmp_path, "--task", "heart")
    said = result.stdout + result.stderr
    assert "too short for heart analysis" in said
    assert "No murmur heard" in said
    assert CAVEAT in said


@given(st.floats(35, 200), st.sets(st.integers(0, 5), max_size=1))
def test_the_rate_survives_a_missed_beat(bpm, missed):
    times_s = np.arange(500) * 0.02
    beat, phase = np.divmod(times_s * bpm / 60, 1)

    def sound(at):
        return np.exp(-(((phase - at) * 60 / bpm / 0.03) ** 2)) * ~np.isin(beat, list(missed))

    assert find_rhythm(sound(0.2), sound(0.6), 0.02).rate_bpm == pytest.approx(bpm, abs=1)


@pytest.mark.parametrize(
    ("heard", "murmur", "loud", "beats", "kind"),
    [
        (3, -1, 5, 12, "heart_normal"),
        (3, 1, -1, 12, "murmur_soft"),
        (3, 1, 1, 12, "murmur_loud"),
        (-1, 5, 5, 12, UNCLEAR),
        (3, 5, 5, 2, UNCLEAR),
    ],
)
def test_a_reading_becomes_a_kind(heard, murmur, loud, beats, kind):
    spec = shipped_bundle("heart").settings(HeartSpec)
    reading = Reading(
        spec.heard_logit + heard,
        spec.murmur_logit + murmur,
        spec.loud_logit + loud,
        Rhythm(beats, 70),
    )
    assert spec.judge(reading).kind == kind


def test_a_network_of_another_shape_is_refused():
    spec, other = shipped_bundle("heart").settings(HeartSpec), shipped_bundle("bowel").network
    with pytest.raises(SomasoundError, match="where a heart model needs"):
        spec.check_shapes(other.input_shape, other.output_shape)


def summary(**figures):
    return ModelSummary(name="m", task="heart", kinds=GRADES, simulated=False, figures=figures)


QUIET, LOUD = {("heart_normal", 0.95): 3, (UNCLEAR, 0.9): 90}, {("murmur_loud", 0.95): 2}


@pytest.mark.parametrize(
    ("sites", "raised", "headline"),
    [
        ([QUIET, QUIET], False, "No murmur heard"),
        ([QUIET, QUIET, QUIET, LOUD], True, "Murmur heard"),
        ([QUIET, {("murmur_soft", 0.55): 40}], False, "No murmur heard"),
        ([QUIET, {("murmur_soft", 0.85): 1}], False, "No murmur heard"),
        ([QUIET, {("murmur_soft", 0.85): 6}], True, "Murmur heard"),
        (
            [{("murmur_loud", 1.0): 1, (UNCLEAR, 1.0): 9}],
            None,
            "Too few clear heart clips to judge",
        ),
        ([{}], None, "Too few clear heart clips to judge"),
    ],
)
def test_a_person_is_judged_by_the_scores_at_their_worst_site(sites, raised, headline):
    finding = judge_person(
        dict(zip("abcd", sites, strict=False)), summary(murmur_site_threshold=0.8)
    )
    assert (finding.raised, finding.headline) == (raised, headline)
    assert raised is None or sites == [QUIET, QUIET] or finding.site == "abcd"[len(sites) - 1]
    assert CAVEAT in finding.text
    assert "normal" not in finding.text


def test_a_model_with_a_threshold_for_shares_has_it_applied_to_each_site():
    model = summary(murmur_share_threshold=0.8)
    assert judge_person({"a": QUIET, "b": {("murmur_soft", 0.5): 2}}, model).raised is True
    assert judge_person({"a": QUIET | LOUD}, model).raised is False
    assert judge_person({"a": QUIET}, summary()).raised is None


@pytest.mark.parametrize("grouping", ["prefix", "folder", "table"])
def test_replay_judges_a_persons_files_together(somasound, tmp_path, grouping):
    files = {"ann/Ann_1": 0, "ann/ann_2": 0.02, "bo/bo_1": 0, "bo/bo_2": 0}
    for seed, (name, murmur) in enumerate(files.items()):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        audio = chest(20, murmur=murmur, seed=0 if murmur else seed + 10)
        soundfile.write(tmp_path / f"{name}.wav", audio, RATE_HZ)
    options = ["--person-from", grouping]
    if grouping == "table":
        assert (
            "4 files were each judged alone"
            in somasound("replay", tmp_path, "--task", "heart").stderr
        )
        rows = [f"{name}.wav,{name.partition('/')[0]}" for name in files]
        (tmp_path / "People.csv").write_text("\n".join(["file,person", *rows]))
        options = []
    said = somasound("replay", tmp_path, "--task", "heart", *options).stderr
    assert f"person ann: Murmur heard: at {tmp_path / 'ann/ann_2.wav'}" in said
    assert "person bo: No murmur heard" in said
    assert "Too few" not in said


def test_the_shipped_model_is_small_and_says_what_it_learned_from():
    shipped = shipped_bundle("heart").summary
    assert (SHIPPED_FOLDER / "heart.soma").stat().st_size < 500_000
    assert shipped.limits[0].startswith(CAVEAT)
    assert judge_person({"chest": {("murmur_loud", 0.95): 10}}, shipped).raised
