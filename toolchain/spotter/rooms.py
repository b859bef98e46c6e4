"""Room sound with no events. A study's quiet minutes alone would let a model forget noise."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.signal.offline import hear
from edge_runtime.signal.spectrum import band_powers
from edge_runtime.sources.recording import ArrayRecording
from toolchain.simulate.interference import Interference
from toolchain.simulate.scene import recorded, room_sound
from toolchain.tracks import Track

_SIMULATED_WINDOWS, _REAL_WINDOWS = 64, 256


def room_interference(folders: Sequence[Path], *, simulated: bool) -> Interference:
    """Every file, unless simulated scenes may have some of them in their other splits."""
    interference = Interference(folders, "train" if simulated else None)
    if folders and not interference.files.keys() & {"speech", "noise"}:
        raise SomasoundError(
            f"{folders[0]}: none of its files can be trained on as speech or noise;"
            " add more, outside any folder named bowel, swallow or heart"
        )
    return interference


def room_tracks(spec: SpotterSpec, interference: Interference, seed: int) -> list[Track]:
    """One window each: of simulated clatter and engines, and of `interference` if there is any."""
    spectrum, rate_hz = spec.spectrum, spec.spectrum.audio.rate_hz
    tracks = []
    for index in range(_REAL_WINDOWS if any(interference.files.values()) else _SIMULATED_WINDOWS):
        rng = np.random.default_rng([seed, index, 1])  # Batches' seeds have two parts.
        samples = spec.window_frames * spectrum.hop_samples
        audio = recorded(rng, room_sound(rng, samples, rate_hz, interference, echo_share=0.1))
        heard = hear(ArrayRecording(audio, rate_hz), spectrum.audio)
        tracks.append(Track(band_powers(spectrum, heard)[0], spectrum.hop_s))
    return tracks
