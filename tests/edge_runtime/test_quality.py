import numpy as np
import pytest

from edge_runtime.config import parse_config
from edge_runtime.log.records import Event, channels_in
from edge_runtime.pipeline import listen
from edge_runtime.sources.emulator import EmulatedSource, Emulation
from edge_runtime.sources.faults import Fault
from edge_runtime.sources.recording import ArrayRecording
from tests.edge_runtime.belt.rig import AUDIO_HZ, RATE, add_burst, background, timeline

FOUR_MICS = "[channels]\n" + "".join(f'{n} = {{ site = "abdomen" }}\n' for n in range(1, 5))
ONSETS_S = [1.5, 4.5, 6.5, 10.5]


def replay(audio, config=FOUR_MICS, *, plain=False, **emulation):
    config = parse_config(config.encode())
    source = EmulatedSource(ArrayRecording(audio, AUDIO_HZ), Emulation(**emulation))
    batches = listen(source, config.assignments(), None if plain else config.shirt_rules)
    return [record for batch in batches for record in batch]


def heard(records):
    return [
        (round(event.start_sample / RATE, 1), event.channel, *channels_in(event.also_heard_on))
        for event in records
        if isinstance(event, Event)
    ]


@pytest.fixture
def audio():
    audio = background(12, 4)
    for at_s in ONSETS_S:
        add_burst(audio, at_s, [0, 1, 0, 0])
    return audio


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("span", ["4-8", "4.9-7.1"])
@pytest.mark.parametrize(
    ("fault", "state"), [("dead", "dead"), ("stuck", "stuck"), ("clipping", "clipped")]
)
def test_a_fault_is_logged_and_neither_it_nor_its_edges_give_events(
    audio, fault, state, span, plain
):
    records = replay(audio, plain=plain, faults=(Fault.parse(f"{fault}:2@{span}"),))
    assert timeline(records, 2) == [("usable", 0, 4), (state, 4, 8), ("usable", 8, 12)]
    assert timeline(records, 1) == [("usable", 0, 12)]
    assert heard(records) == [(1.5, 2), (10.5, 2)]


def test_a_loose_microphone_that_hears_only_the_room_is_off_the_skin(audio):
    audio[4 * AUDIO_HZ : 8 * AUDIO_HZ, 1] *= 0.02
    records = replay(audio, self_noise=True)
    assert timeline(records, 2) == [("usable", 0, 4), ("off_skin", 4, 8), ("usable", 8, 12)]
    assert heard(records) == [(1.5, 2), (10.5, 2)]


def test_a_shirt_that_lies_in_a_quiet_room_is_off_the_skin():
    records = replay(np.zeros((5 * AUDIO_HZ, 4)), self_noise=True)
    assert [timeline(records, channel) for channel in (1, 4)] == [[("off_skin", 0, 5)]] * 2


@pytest.mark.parametrize(("rms", "state"), [(0.15, "too_noisy"), (3, "clipped")])
def test_lasting_loud_noise_is_unusable(audio, rms, state):
    noise = rms * np.random.default_rng(0).standard_normal(4 * AUDIO_HZ)
    audio[4 * AUDIO_HZ : 8 * AUDIO_HZ, 1] += noise.clip(-0.98, 0.98)
    records = replay(audio)
    assert timeline(records, 2) == [("usable", 0, 4), (state, 4, 8), ("usable", 8, 12)]
    assert heard(records) == [(1.5, 2), (10.5, 2)]


@pytest.mark.parametrize("gain", [0.01, 1, 12])
def test_without_a_config_no_level_makes_a_recording_unusable(audio, gain):
    records = replay(audio * gain, plain=True)
    assert timeline(records, 2) == [("usable", 0, 12)]
    assert heard(records) == [(at_s, 2) for at_s in ONSETS_S]


def test_digital_silence_is_reported_but_costs_a_plain_replay_no_event(audio):
    audio[round(6.98 * AUDIO_HZ) : round(9.1 * AUDIO_HZ)] = 0
    add_burst(audio, 9.1, [0, 1, 0, 0])
    records = replay(audio, plain=True)
    assert ("dead", 8, 9) in [(state, 8, end) for state, _, end in timeline(records, 2)]
    assert {(at_s, 2) for at_s in [*ONSETS_S, 9.1]} <= set(heard(records))


def test_a_knock_on_all_microphones_is_rejected_only_with_a_config(audio):
    add_burst(audio, 3, [1, 0.6, 0.8, 1.2])
    assert (3, 1) in heard(replay(audio, plain=True))
    assert heard(replay(audio)) == [(at_s, 2) for at_s in ONSETS_S]


def test_a_dead_microphone_does_not_vouch_for_a_knock(audio):
    add_burst(audio, 3, [1, 1, 1, 1])
    faults = (Fault.parse("dead:3"), Fault.parse("dead:4"))
    assert heard(replay(audio, faults=faults)) == [(at_s, 2) for at_s in ONSETS_S]


@pytest.mark.parametrize("at_s", [3, 9.6, 9.7])
@pytest.mark.parametrize("neighbour", [0.3, 0.85])
def test_one_sound_on_two_channels_counts_once_at_the_stronger(at_s, neighbour):
    audio = background(12, 4)
    add_burst(audio, at_s, [0, 0, neighbour, 1])
    (event,) = heard(replay(audio))
    assert event[:2] == (at_s, 4)
    assert at_s > 9 or event[2:] == (3,)


def test_two_sounds_that_overlap_in_time_stay_two():
    audio = background(12, 4)
    add_burst(audio, 3, [1, 0, 0, 0], hz=200)
    add_burst(audio, 3.01, [0, 0, 0.6, 0], hz=550)
    assert sorted(heard(replay(audio))) == [(3, 1), (3, 3)]


def test_a_channel_left_out_of_the_config_is_not_logged(audio):
    records = replay(audio, FOUR_MICS.replace("3 =", "#"), faults=(Fault.parse("overrun@7-8"),))
    assert timeline(records, 3) == []
    assert timeline(records, 4) == [("usable", 0, 7), ("overrun", 7, 8), ("usable", 8, 12)]


def test_the_rules_do_not_depend_on_the_block_size(audio):
    add_burst(audio, 3, [1, 1, 1, 1])
    add_burst(audio, 8, [1, 0.4, 0, 0])
    assert replay(audio, block_frames=4099) == replay(audio)
