"""Check the ONNX routes and recurrent networks on real heart sounds, and time B2.

    python benchmarks/conversion.py beats CIRCOR_FOLDER beats_effunet.onnx WORK
    python benchmarks/conversion.py recurrent CIRCOR_FOLDER WORK
    python benchmarks/conversion.py b2 stock_int8.tflite.xz WORK

`b2` takes the WORK folder of benchmarks/networks.py.
"""

import sys
from pathlib import Path

import numpy as np
from networks import somasound

from edge_runtime.bundle import load_bundle
from edge_runtime.spans import contains
from toolchain.bench.measure import cpu_ms, load_baseline
from toolchain.convert.gate import spread
from toolchain.convert.model_file import convert_file
from toolchain.convert.report import measure
from toolchain.convert.spec_file import read_spec
from toolchain.datasets.circor import read_circor
from toolchain.datasets.manifest import write_manifest
from toolchain.datasets.splits import in_split, split_by_person
from toolchain.tracks import read_tracks

BEATS_SPEC = Path(__file__).parents[1] / "examples" / "beats.toml"
CRNN_SPEC = BEATS_SPEC.with_name("crnn.toml")


def beats(circor, model, work):
    """The model learnt from odd patient ids. People who came twice are left out."""
    entries = read_circor(circor)
    ids = {}
    for entry in entries:
        ids.setdefault(entry.person, set()).add(entry.audio.stem.split("_")[0])
    once = [entry for entry in entries if ids[entry.person] == {entry.person}]
    even, odd = ([entry for entry in once if int(entry.person) % 2 == rest] for rest in (0, 1))
    scored = write_manifest(spread(even, 108), work / "even.json")
    calibration = write_manifest(spread(odd, 24), work / "odd.json")
    bundle = work / "beats.soma"
    options = ["--spec", BEATS_SPEC, "--calibration", calibration, "--validation", scored]
    print(somasound("convert", model, *options, "--out", bundle)["figures"])
    print("replayed F1", somasound("evaluate", scored, "--model", bundle)["overall"]["f1"])


def recurrent(circor, work):
    """Train two small CRNNs briefly, and convert them against other people's labels."""
    import keras
    from keras import layers

    entries, spec = split_by_person(read_circor(circor)), read_spec(CRNN_SPEC)
    training = spread(in_split(entries, "train"), 60)
    calibration = write_manifest(spread(training, 24), work / "train.json")
    scored = write_manifest(spread(in_split(entries, "validation"), 40), work / "validation.json")
    windows = []
    for track in read_tracks(training, spec.spectrum, ("s1", "s2")):
        is_beat, is_unscored = (contains(s, track.times_s) for s in (track.events, track.unscored))
        for start in range(0, len(track.power) - spec.window_frames, spec.window_frames):
            part = slice(start, start + spec.window_frames)
            windows.append(
                (spec.network_input(track.power[part]), is_beat[part], ~is_unscored[part])
            )
    features, truth, weights = (np.array(each, np.float32) for each in zip(*windows, strict=True))
    for cell in (layers.GRU, layers.LSTM):
        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [
                keras.Input(features.shape[1:]),
                layers.Conv1D(16, 5, padding="same"),
                layers.LeakyReLU(0.1),
                layers.Bidirectional(cell(16, return_sequences=True)),
                layers.Dense(1, activation="sigmoid"),
            ]
        )
        model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
        model.fit(features, truth[..., None], sample_weight=weights, epochs=6, verbose=0)
        model.save(path := work / f"{cell.__name__}.keras")
        report = measure(convert_file(path, spec, calibration, scored, ("s1", "s2"))[1])
        print(cell.__name__, report["figures"], report["tried"], f"{report['latency_ms']:.1f} ms")


def b2(baseline, work):
    share, exported, bundle = work / "share.json", work / "b2.onnx", work / "b2_onnx.soma"
    if not bundle.exists():
        somasound("convert", work / "b2.keras", "--out", exported)
        options = ["--spec", work / "b2.soma", "--calibration", share, "--validation", share]
        report = somasound("convert", exported, *options, "--out", bundle)
        print("from ONNX", report["figures"], report["tried"], report["source_error"])

    def runner(path):
        loaded = load_bundle(path)
        return lambda: loaded.network.run_raw(loaded.reference_input)

    runs = [load_baseline(baseline), runner(work / "b2.soma"), runner(bundle)]
    times = np.array([[cpu_ms(run) for run in runs] for _ in range(15)])
    keras, onnx = np.median(times[:, 1:] / times[:, :1], axis=0)
    print(f"baseline {np.median(times[:, 0]):.0f} ms; from Keras {keras:.3f}x, ONNX {onnx:.3f}x")


if __name__ == "__main__":
    {"beats": beats, "recurrent": recurrent, "b2": b2}[sys.argv[1]](*map(Path, sys.argv[2:]))
