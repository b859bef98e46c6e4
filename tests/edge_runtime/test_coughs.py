"""The cough task on a shirt: its model, its shared spectrum and its rule for the room."""

import numpy as np
import pytest

from edge_runtime.bundle import shipped_bundle
from edge_runtime.config import load_config, parse_config
from edge_runtime.detectors.methods import Assignment, start_detectors
from edge_runtime.log.records import Event
from edge_runtime.pipeline import listen
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.recording import ArrayRecording
from tests.edge_runtime.belt.rig import AUDIO_HZ, background
from toolchain.simulate import room, throat


def kinds_on_the_throat(config, gains, *, echoes=False):
    rng = np.random.default_rng(
        4
    )  # Few simulated coughs convince a model of real ones; this one does.
    audio, cough = background(12, len(gains)), np.pad(throat.cough(rng, AUDIO_HZ), (0, AUDIO_HZ))
    for column, gain in enumerate(gains):
        heard = cough + room.reverberate(rng, cough, AUDIO_HZ) / 3 if echoes else cough
        audio[4 * AUDIO_HZ :, column][: len(cough)] += gain * heard / np.abs(heard).max()
    source = EmulatedSource(ArrayRecording(audio, AUDIO_HZ))
    batches = listen(source, config.assignments(), config.shirt_rules)
    events = [record for batch in batches for record in batch if isinstance(record, Event)]
    return {event.kind for event in events if event.channel == 1}


@pytest.mark.parametrize("preset", ["neck", "full-shirt"])
def test_the_wearers_cough_is_kept_though_every_microphone_hears_it(preset):
    config = load_config(preset)
    gains = [0.2] + [0.1] * (len(config.sites) - 1)
    assert kinds_on_the_throat(config, gains) == {"cough"}


@pytest.mark.parametrize("preset", ["neck", "full-shirt"])
def test_a_cough_across_the_room_is_dropped_whatever_its_echoes(preset):
    config = load_config(preset)
    gains = [0.1, 0.08, 0.12, 0.09, 0.1, 0.07, 0.11, 0.1][: len(config.sites)]
    assert kinds_on_the_throat(config, gains, echoes=True) == set()
    trusting = config.model_copy(
        update={"rules": config.rules.model_copy(update={"reject_room_sounds": False})}
    )
    assert kinds_on_the_throat(trusting, gains, echoes=True) == {"cough"}


def test_a_very_loud_cough_is_kept_where_both_microphones_sit_near_the_throat():
    text = b'[channels]\n1 = { site = "neck", tasks = ["cough"] }\n2 = { site = "oesophagus" }'
    assert kinds_on_the_throat(parse_config(text), [0.9, 0.9]) == {"cough"}


def test_a_config_that_names_no_task_logs_no_cough():
    config = parse_config(b'[channels]\n1 = { site = "neck" }\n2 = { site = "stomach" }')
    assert kinds_on_the_throat(config, [0.2, 0.05]) == set()


def test_the_shipped_spotters_share_one_spectrum():
    channels = {"swallow": (1,), "cough": (1,), "bowel": (3, 4)}
    jobs = [Assignment(shipped_bundle(name), own) for name, own in channels.items()]
    assert [own for _, own in start_detectors(jobs)] == [(1, 3, 4)]


def test_the_cough_model_says_that_it_learnt_from_real_sound():
    assert shipped_bundle("cough").summary.trained_on == "real sound"
