"""`convert` and `inspect`, on an ONNX model that spots loudness with dilated convolutions."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.bundle import MAX_UNPACKED_BYTES, load_bundle
from edge_runtime.errors import SomasoundError
from tests.toolchain.evaluation.stand_ins import BURSTS, loudness_bundle, record_bursts
from toolchain.convert.gate import spread
from toolchain.convert.model_file import convert_file
from toolchain.convert.spec_file import read_spec
from toolchain.datasets.circor import read_circor
from toolchain.datasets.manifest import Entry, Label, write_manifest
from toolchain.evaluation.replays import replay_entry
from toolchain.scoring.events import score_spans, total

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnx2tf")

SPEC = """
kind = "burst"
window_frames = 200
input_frames = 200
input_order = "bands_frames"
output_order = "classes_frames"
[spectrum]
audio = { rate_hz = 4000 }
frame_samples = 64
hop_samples = 40
fft_samples = 64
bands = 2
low_hz = 100
high_hz = 900
[scaling]
log_offset = 1e-12
reference = "floor"
[card]
simulated = true
"""


def write_onnx(path, last="Sigmoid", bias=-3.5, domain=""):
    make = onnx.helper
    constants = {
        "smooth": np.array([[[0.05, 0.4, 0.05]] * 2]),
        "low": 0,
        "high": 6,
        "mix": np.ones((1, 1, 1)),
        "bias": [bias],
    }
    graph = make.make_graph(
        [
            make.make_node("Conv", ["x", "smooth"], ["a"], dilations=[2], pads=[2, 2]),
            make.make_node("Clip", ["a", "low", "high"], ["b"]),
            make.make_node("Conv", ["b", "mix", "bias"], ["c"]),
            make.make_node(last, ["c"], ["y"], domain=domain),
        ],
        "loudness",
        [make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 2, "frames"])],
        [make.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 1, "frames"])],
        [onnx.numpy_helper.from_array(np.array(v, np.float32), k) for k, v in constants.items()],
    )
    opsets = [make.make_opsetid(name, 1 if name else 17) for name in {"", domain}]
    onnx.save(make.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def labelled(audio, person="b"):
    events = tuple(Label(onset_s, onset_s + length_s, "burst") for onset_s, length_s, _ in BURSTS)
    return Entry(audio=audio, duration_s=20, person=person, events=events)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(2):
        record_bursts(tmp_path / "calibration" / f"{seed}.wav", seed=seed)
    write_manifest([labelled(record_bursts(tmp_path / "b.wav", seed=9))], tmp_path / "labels.json")
    Path("spec.toml").write_text(SPEC)

    def run(model=None, validation=None):
        model = model or write_onnx(tmp_path / "model.onnx")
        return convert_file(model, read_spec(Path("spec.toml")), Path("calibration"), validation)[0]

    return run


def test_one_command_gives_a_bundle_that_replays(job, somasound):
    write_onnx("model.onnx")
    options = "--spec spec.toml --calibration calibration --out m.soma --report m.html --json"
    report = json.loads(somasound("convert", "model.onnx", *options.split()).stdout)
    assert report["passed"] and report["figures"]["F1 against float, int8"] > 0.99
    assert "CONV_2D" in Path("m.html").read_text()
    events = replay_entry(load_bundle("m.soma"), labelled(Path("b.wav"))).events
    assert [(e.kind, round(e.start_sample / 48000, 1)) for e in events] == [
        ("burst", burst[0]) for burst in BURSTS
    ]
    card = somasound("inspect", "m.soma").stdout
    assert "SIMULATED" in card and "float_operators: none" in card


def test_the_gate_scores_what_the_runtime_emits(job):
    bundle, entry = job(validation=Path("labels.json")), labelled(Path("b.wav"))
    replayed = score_spans(entry.spans(), replay_entry(bundle, entry).spans, 20)
    assert bundle.description.card.figures["F1, int8"] == pytest.approx(replayed.f1)
    assert replayed.f1 > 0.9


def test_a_failed_run_leaves_the_old_bundle_alone(job, somasound):
    write_onnx("model.onnx", last="Sin")
    Path("out").mkdir()
    old = loudness_bundle(Path("out/m.soma")).read_bytes()
    options = "--spec spec.toml --calibration calibration --out out/m.soma"
    result = somasound("convert", "model.onnx", *options.split(), check=False)
    assert result.returncode and "layer 'y' (Sin) has the unsupported operator" in result.stderr
    assert [path.read_bytes() for path in Path("out").iterdir()] == [old]


@pytest.mark.parametrize(
    ("change", "validation", "cause"),
    [
        ({"last": "Mystery", "domain": "mine"}, None, "unsupported operator Mystery"),
        ({"last": "Identity"}, None, "not a probability"),
        ({"bias": -20}, None, "finds 0.00 s of events .* calibrate on the sound"),
        ({"bias": -20}, Path("labels.json"), "even in float"),
    ],
)
def test_a_wrong_model_is_refused_with_its_cause(job, change, validation, cause):
    with pytest.raises(SomasoundError, match=cause):
        job(write_onnx(Path("wrong.onnx"), **change), validation)


@pytest.mark.parametrize("content", [b"", b"not a model", b"\x08\x08\x12"])
def test_a_corrupt_model_is_named(job, content):
    Path("bad.onnx").write_bytes(content)
    with pytest.raises(SomasoundError, match=r"bad\.onnx: corrupt"):
        job(Path("bad.onnx"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("bands = 2", "bands = 3", r"input shape is \[1, 2, 200\].*gives \[3, 200\]"),
        ('"burst"', '"burst"\nevent_class = 1', "output shape"),
        ("hop_samples", "hop", r"spectrum\.hop_samples: Field required"),
        ("= 64", "64", "not TOML"),
    ],
)
def test_a_wrong_spec_is_refused_with_its_cause(job, old, new, cause):
    Path("spec.toml").write_text(SPEC.replace(old, new))
    with pytest.raises(SomasoundError, match=cause):
        job()


def test_a_spec_may_come_from_notepad(tmp_path):
    (tmp_path / "a.toml").write_text(SPEC)
    (tmp_path / "b.toml").write_text(SPEC.replace("burst", "Burst"), "utf-8-sig", newline="\r\n")
    assert read_spec(tmp_path / "a.toml") == read_spec(tmp_path / "b.toml")


def test_calibration_never_uses_the_validation_audio(job):
    both = [labelled(audio, audio.stem) for audio in Path("calibration").glob("*.wav")]
    with pytest.raises(SomasoundError, match="calibrate on other people"):
        job(validation=write_manifest(both, "same.json"))


def test_inspect_names_a_corrupt_or_oversized_bundle(tmp_path, somasound):
    whole = loudness_bundle(tmp_path / "good.soma").read_bytes()
    (tmp_path / "cut.soma").write_bytes(whole[: len(whole) // 2])
    with zipfile.ZipFile(tmp_path / "big.soma", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as big:
        big.writestr("model.tflite", bytes(MAX_UNPACKED_BYTES + 1))
    for name, cause in (("cut.soma", "corrupt"), ("big.soma", "too large")):
        result = somasound("inspect", tmp_path / name, check=False)
        assert result.returncode and cause in result.stderr


def test_the_beats_model_keeps_its_accuracy(shared, tmp_path):
    """It learnt from odd patient ids, so those calibrate and the even ones score."""
    entries = [e for e in read_circor(shared / "data/heart/circor") if e.duration_s < 19]
    odd, even = ([e for e in entries if int(e.audio.stem.split("_")[0]) % 2 == r] for r in (1, 0))
    bundle, _ = convert_file(
        shared / "models/beats_effunet.onnx",
        read_spec(Path(__file__).parents[3] / "examples/beats.toml"),
        write_manifest(spread(odd, 12), tmp_path / "odd.json"),
        write_manifest(spread(even, 16), tmp_path / "even.json"),
    )
    figures = bundle.description.card.figures
    assert figures["frames that agree with float"] >= 0.99
    replayed = total(
        score_spans(e.spans(), replay_entry(bundle, e).spans, e.duration_s, e.unannotated_spans)
        for e in spread(even, 16)
    )
    assert replayed.f1 > max(0.83, figures["F1, float"] - 0.005)
