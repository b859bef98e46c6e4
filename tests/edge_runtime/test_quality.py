import numpy as np
import pytest
from pytest import approx

from edge_runtime.config import load_config, parse_config
from edge_runtime.log.records import Event, channels_in
from edge_runtime.pipeline import Pipeline, listen
from edge_runtime.shirt.static import StaticFinder
from edge_runtime.sources.emulator import EmulatedSource, Emulation
from edge_runtime.sources.faults import Fault
from edge_runtime.sources.recording import ArrayRecording
from tests.edge_runtime.belt.rig import AUDIO_HZ, RATE, add_burst, background, timeline, words_of
from toolchain.simulate import room
from toolchain.simulate.interference import Interference, read_clip
from toolchain.simulate.shapes import gain, rms
from toolchain.simulate.shirt import in_air, shirt_scene

FOUR_MICS = "[channels]\n" + "".join(f'{n} = {{ site = "abdomen" }}\n' for n in range(1, 5))
BODY_HZ = 4000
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


def shares_worn(audio, config):
    """Of each channel, through the microphone's own noise and roll-off."""
    source = EmulatedSource(ArrayRecording(audio, BODY_HZ), Emulation(True, self_noise=True))
    batches = listen(source, [], load_config(config).shirt_rules)
    records = [record for batch in batches for record in batch]
    return [
        sum(end - start for state, start, end in timeline(records, channel) if state == "usable")
        / (len(audio) / BODY_HZ)
        for channel in range(1, audio.shape[1] + 1)
    ]


def worn_shirt(rng, config, duration_s):
    sites = load_config(config).sites
    return shirt_scene(rng, sites, duration_s, BODY_HZ, Interference(), room_share=0.5).audio


@pytest.mark.parametrize("config", ["two-mics", "full-shirt"])
@pytest.mark.parametrize(
    ("floor", "sound"),
    [
        ({"floor_db_spl": 35, "shared_floor": False}, None),
        ({"floor_db_spl": 45, "shared_floor": False}, room.babble),
        ({"floor_db_spl": 75}, None),
        ({"floor_db_spl": 55, "slope_db": -7}, room.clatter),
        ({"floor_db_spl": 45}, room.thumps),
    ],
)
def test_a_shirt_counts_as_worn_until_it_is_put_on_a_table(config, floor, sound):
    rng = np.random.default_rng(3)
    worn = worn_shirt(rng, config, 8)
    noise = sound and sound(rng, 16 * BODY_HZ, BODY_HZ)
    table = in_air(rng, worn.shape[1], 16, BODY_HZ, sound=noise, **floor)
    # If the room is as loud as the body was, it takes up to 8 s more to notice.
    late_s = 8 if floor["floor_db_spl"] > 70 else 4
    for share in shares_worn(np.vstack([worn, table]), config):
        assert 8 <= round(share * 24) <= 8 + late_s


@pytest.mark.parametrize("loose", [[4], [3, 4, 5, 6, 7]])
def test_loose_microphones_are_told_from_snug_ones_in_a_room_with_talk(loose):
    rng = np.random.default_rng(4)
    talk = room.babble(rng, 12 * BODY_HZ, BODY_HZ)
    air = in_air(rng, 8, 12, BODY_HZ, floor_db_spl=45, slope_db=-7, sound=talk)
    audio = worn_shirt(rng, "full-shirt", 12) + air
    audio[:, loose] = air[:, loose]
    assert shares_worn(audio, "full-shirt") == [row not in loose for row in range(8)]


@pytest.mark.parametrize("folder", ["bowel-listened", "bowel-stethoscope", "neck", "adult-valves"])
@pytest.mark.parametrize("level_db", [-55, -25])
def test_real_bodies_count_as_worn_at_any_level(shared, folder, level_db):
    paths = sorted((shared / "checks" / folder).glob("*.flac"))[1:3]
    clips = [read_clip(path, BODY_HZ)[: 12 * BODY_HZ] for path in paths]
    audio = np.stack([clip * gain(level_db) / rms(clip) for clip in clips], axis=1)
    assert shares_worn(audio, "two-mics") == [1, 1]


def test_contact_can_be_left_unjudged():
    table = in_air(np.random.default_rng(0), 4, 4, AUDIO_HZ)
    assert timeline(replay(table)) == [("off_skin", 0, 4)]
    trusting = FOUR_MICS + "[rules]\njudge_contact = false"
    assert timeline(replay(table, trusting)) == [("usable", 0, 4)]


def test_a_broken_microphone_does_not_make_a_shirt_on_a_table_worn():
    table = in_air(np.random.default_rng(0), 4, 8, AUDIO_HZ)
    table[:, 1] = 0.15 * np.random.default_rng(1).standard_normal(len(table))
    assert timeline(replay(table), 2) == [("off_skin", 0, 8)]


def test_a_monitor_reads_each_microphones_level_contact_and_fault(audio):
    audio[:, 2] = in_air(np.random.default_rng(0), 1, 12, AUDIO_HZ, floor_db_spl=40)[:, 0]
    words, pipeline = words_of(audio), Pipeline(4, [], parse_config(FOUR_MICS.encode()).shirt_rules)
    words[:, 3] = 0
    assert pipeline.readings() == {}
    pipeline.feed(words[:RATE])
    assert pipeline.readings()[1].on_skin is None
    pipeline.feed(words[RATE : 6 * RATE])
    readings = pipeline.readings()
    assert [(each.on_skin, each.state) for each in readings.values()] == [
        *((True, "usable"), (True, "usable"), (False, "off_skin"), (None, "dead"))
    ]
    assert readings[3].level_dbfs == approx(20 * np.log10(audio[:, 2].std()) - 3, abs=1)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("period", [1024, 24_000, 47 * 500, RATE])
def test_a_buffer_that_repeats_is_a_fault_and_gives_no_events(audio, period, plain):
    words, config = words_of(audio), parse_config(FOUR_MICS.encode())
    words[: 9 * RATE, 1] = np.resize(words[round(4.49 * RATE) :][:period, 1], 9 * RATE)
    pipeline = Pipeline(4, config.assignments(), None if plain else config.shirt_rules)
    records = pipeline.feed(words) + pipeline.finish()
    assert timeline(records, 2) == [("repeating", 0, 9), ("usable", 9, 12)]
    assert timeline(records, 1) == [("usable", 0, 12)]
    assert heard(records) == [(10.5, 2)]


@pytest.mark.parametrize(("period_s", "most_events"), [(0.5, 0), (0.7313, 0), (1, 10)])
def test_periodic_static_is_a_fault_of_its_own_microphone(period_s, most_events):
    audio = background(30, 4)
    for at_s in np.arange(0.3, 29.9, period_s):
        add_burst(audio, at_s, [0, 1, 0, 0], hz=600)
    add_burst(audio, 15.05, [0, 0, 1, 0])
    records = replay(audio)
    assert sum(event[1] == 2 for event in heard(records)) <= most_events
    assert timeline(records, 2)[-1][::2] == ("repeating", 30)
    assert timeline(records, 3) == [("usable", 0, 30)]


def test_a_clock_that_ticks_in_the_room_is_no_fault():
    audio = background(16, 4)
    for at_s in np.arange(0.3, 15.9, 0.5):
        add_burst(audio, at_s, [0.7, 1.3, 1, 0.9], hz=600)
    records = replay(audio)
    assert timeline(records, 2) == [("usable", 0, 16)] and not heard(records)


def test_an_hour_of_a_busy_gut_is_never_taken_for_static():
    gaps_s = np.random.default_rng(0).lognormal(-1.5, 1, 10_000).clip(0.1)
    onsets = (np.cumsum(gaps_s) * 100).astype(int) * (RATE // 100)
    finder = StaticFinder()
    for some in np.array_split(onsets, 400):
        finder.hear_onsets({1: some.tolist()})
    assert finder.spans == {}


@pytest.mark.parametrize(("height", "state"), [(0.15, "too_noisy"), (3, "clipped")])
def test_lasting_loud_noise_is_unusable(audio, height, state):
    noise = height * np.random.default_rng(0).standard_normal(4 * AUDIO_HZ)
    audio[4 * AUDIO_HZ : 8 * AUDIO_HZ, 1] += noise.clip(-0.98, 0.98)
    records = replay(audio)
    assert timeline(records, 2) == [("usable", 0, 4), (state, 4, 8), ("usable", 8, 12)]
    assert heard(records) == [(1.5, 2), (10.5, 2)]


@pytest.mark.parametrize("factor", [0.01, 1, 12])
def test_without_a_config_no_level_makes_a_recording_unusable(audio, factor):
    records = replay(audio * factor, plain=True)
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
@pytest.mark.parametrize("neighbour", [0.45, 0.85])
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


def test_a_monitor_still_reads_the_level_of_a_microphone_that_the_detectors_do_not_hear(audio):
    audio[:, 2] = in_air(np.random.default_rng(0), 1, 12, AUDIO_HZ, floor_db_spl=40)[:, 0]
    pipeline = Pipeline(4, [], parse_config(FOUR_MICS.encode()).shirt_rules)
    pipeline.feed(words_of(audio)[: 8 * RATE])  # A block has just been judged.
    loose = pipeline.readings()[3]
    assert loose.state == "off_skin"
    assert loose.level_dbfs == approx(20 * np.log10(audio[:, 2].std()) - 3, abs=1)
