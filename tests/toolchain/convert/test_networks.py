"""The networks that people bring: ordinary layers, recurrent ones, classifiers, ready .tflite."""

import json
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from edge_runtime.errors import SomasoundError
from edge_runtime.network import Network
from tests.toolchain.convert.test_model_file import SPEC, labelled, onnx
from tests.toolchain.evaluation.stand_ins import BURSTS, record_bursts
from toolchain.convert.from_keras import export_onnx, keras_to_float
from toolchain.convert.from_tflite import IntegerModel, load_tflite
from toolchain.convert.gate import FloatModel, convert
from toolchain.convert.graph import Graph
from toolchain.convert.keras_file import load_keras
from toolchain.convert.model_file import convert_file
from toolchain.convert.report import details, measure
from toolchain.convert.spec_file import read_spec
from toolchain.evaluation.replays import replay_entry

INPUTS = np.random.default_rng(0).standard_normal((12, 24, 6), np.float32)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def conv(**options):
    return layers.Conv1D(4, 3, padding="same", **options)


def network(middle, shape=(24, 6)):
    features = keras.Input(shape)
    return keras.Model(features, layers.Dense(1, activation="sigmoid")(middle(features)))


def chained(*steps):
    return lambda x: keras.Sequential([step() for step in steps])(x)


def check_converts(model):
    """In int8, with an error well below the spread of the model's own outputs."""
    wanted = np.array([model.original(features).ravel() for features in INPUTS[8:]])
    max_error = wanted.std() / 5

    def score(run):
        return -float(np.abs([run(features).ravel() for features in INPUTS[8:]] - wanted).mean())

    conversion = convert(
        model, INPUTS[:8], INPUTS[8:], score, max_loss=max_error, allow_16_bit=False
    )
    assert not Graph(conversion.tflite).float_operators()
    run = Network(conversion.tflite)
    np.testing.assert_array_equal(run(INPUTS[0]), run(INPUTS[0]))  # It keeps no state.
    return measure(conversion)


MIDDLES = {
    "leaky relu": chained(conv, lambda: layers.LeakyReLU(0.1)),
    "prelu": chained(conv, lambda: layers.PReLU(keras.initializers.Constant(0.2), shared_axes=[1])),
    "elu": lambda x: conv(activation="elu")(x),
    "relu6 alone": chained(lambda: layers.MaxPooling1D(2, 1, "same"), lambda: layers.ReLU(6)),
    "upsampling": chained(conv, lambda: layers.MaxPooling1D(2), lambda: layers.UpSampling1D(2)),
    "two heads": lambda x: layers.Add()([layers.Dense(1)(x), layers.Dense(1)(conv()(x))]),
    "three heads": lambda x: layers.Add()([layers.Dense(1)(conv()(x)) for _ in range(3)]),
    "softsign": lambda x: conv(activation="softsign")(x),
    "layer norm": chained(conv, layers.LayerNormalization),
    "global maximum": lambda x: x - layers.GlobalMaxPooling1D(keepdims=True)(x) / 3,
    "gru": chained(conv, lambda: layers.Bidirectional(layers.GRU(4, return_sequences=True))),
    "lstm": chained(lambda: layers.LSTM(8, return_sequences=True), lambda: layers.Rescaling(3)),
    "rnn's last state": chained(lambda: layers.SimpleRNN(4)),
}


@pytest.mark.parametrize("name", MIDDLES)
def test_ordinary_layers_convert(name):
    check_converts(FloatModel(*keras_to_float(network(MIDDLES[name]))))


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_settings_that_only_training_needs_are_no_obstacle(tmp_path, name):
    middle = chained(
        lambda: conv(dtype="mixed_float16"),
        lambda: layers.GRU(4, return_sequences=True, dropout=0.2, recurrent_dropout=0.2),
    )
    model = network(middle)
    keras.Model(model.input, {"events": model.output}).save(tmp_path / name)
    loaded = FloatModel(*keras_to_float(load_keras(tmp_path / name)))
    np.testing.assert_allclose(loaded.network(INPUTS[0]), model(INPUTS[:1]), atol=0.002)


def test_a_layer_over_time_is_not_copied_for_each_step(tmp_path):
    model = network(
        chained(
            lambda: layers.Reshape((24, 6, 1)),
            lambda: layers.TimeDistributed(conv()),
            lambda: layers.TimeDistributed(layers.Flatten()),
        )
    )
    model.save(tmp_path / "m.keras")
    loaded = FloatModel(*keras_to_float(load_keras(tmp_path / "m.keras")))
    np.testing.assert_allclose(loaded.network(INPUTS[0]), model(INPUTS[:1]), atol=1e-5)
    assert len(check_converts(loaded)["layers"]) < 24


def save_as_keras_2(model, path):
    def with_its_options(entry):
        added = {"GRU": {"time_major": False}, "DepthwiseConv1D": {"groups": 1}}
        entry.get("config", {}).update(added.get(entry.get("class_name"), {}))
        return entry

    model.save(path)
    with h5py.File(path, "r+") as file:
        architecture = json.loads(file.attrs["model_config"], object_hook=with_its_options)
        file.attrs.update(model_config=json.dumps(architecture), keras_version="2.12.0")
    return path


def test_a_file_of_keras_2_loads_unless_it_would_compute_otherwise(tmp_path):
    model = network(lambda x: layers.GRU(4)(layers.DepthwiseConv1D(3)(x)))
    loaded = load_keras(save_as_keras_2(model, tmp_path / "m.h5"))
    np.testing.assert_array_equal(loaded(INPUTS[:1]), model(INPUTS[:1]))
    model = network(conv(activation="hard_sigmoid", name="mine"))
    with pytest.raises(SomasoundError, match=r"'mine' .* hard_sigmoid of Keras 2"):
        load_keras(save_as_keras_2(model, tmp_path / "m.h5"))


def test_an_h5_file_that_is_no_whole_model_of_built_in_layers_says_so(tmp_path):
    model = network(layers.Lambda(lambda x: 2 * x, name="mine"))
    model.save(tmp_path / "m.h5")
    model.save_weights(tmp_path / "m.weights.h5")
    for name, cause in (("m.h5", r"'mine' \(Lambda\)"), ("m.weights.h5", "weights alone")):
        with pytest.raises(SomasoundError, match=cause):
            load_keras(tmp_path / name)


def test_an_export_to_onnx_is_whole_or_refused(tmp_path):
    with pytest.raises(SomasoundError, match=r"'mine' \(Conv1D\) has no form in ONNX"):
        export_onnx(network(conv(groups=2, name="mine")), tmp_path / "m.onnx")


def test_a_loop_counts_with_all_its_steps():
    model = network(lambda x: layers.SimpleRNN(4, return_sequences=True)(x))
    report = check_converts(FloatModel(*keras_to_float(model)))
    assert report["macs"] == 24 * (6 * 4 + 4 * 4 + 4)
    assert "WHILE" in [layer["operator"] for layer in report["layers"]]


def from_onnx(folder, nodes, constants, output_shape):
    """The nodes lead from x to y."""
    from toolchain.convert.from_onnx import onnx_to_float

    make = onnx.helper
    ends = [
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("x", [1, 24, 6]), ("y", output_shape))
    ]
    weights = [onnx.numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = make.make_graph(nodes, "network", *ends, weights)
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "m.onnx")
    return FloatModel(*onnx_to_float(folder / "m.onnx", 24))


def test_pytorchs_ordinary_1d_layers_convert(tmp_path):
    node = onnx.helper.make_node
    constants = {
        "slopes": np.linspace(0.1, 0.4, 24, dtype="f4")[:, None],
        "gains": np.ones(6, "f4"),
        "kernel": np.random.default_rng(0).normal(0, 0.3, (24, 6, 1)).astype("f4"),
    }
    nodes = [
        node("Conv", ["x", "kernel"], ["grouped"], group=4),
        node("Selu", ["grouped"], ["selu"]),
        node("Elu", ["selu"], ["elu"], alpha=0.5),
        node("PRelu", ["elu", "slopes"], ["a"]),
        node("LayerNormalization", ["a", "gains"], ["b"]),
        node("MaxPool", ["b"], ["c"], kernel_shape=[3], strides=[2], pads=[1, 1]),
        node("AveragePool", ["c"], ["y"], kernel_shape=[3], pads=[1, 1], count_include_pad=1),
    ]
    check_converts(from_onnx(tmp_path, nodes, constants, [1, 24, 3]))


@pytest.mark.parametrize(
    ("kind", "gates", "options"),
    [
        ("GRU", 3, {"direction": "bidirectional", "linear_before_reset": 1}),
        ("GRU", 3, {}),
        ("LSTM", 4, {"direction": "bidirectional"}),
        ("LSTM", 4, {}),
        ("RNN", 1, {}),
    ],
)
def test_recurrent_layers_convert_from_onnx(tmp_path, kind, gates, options):
    make, random, ways = onnx.helper, np.random.default_rng(0), 2 if options else 1
    shapes = {"W": (ways, 4 * gates, 6), "R": (ways, 4 * gates, 4), "B": (ways, 8 * gates)}
    constants = {name: random.normal(0, 0.4, shape).astype("f4") for name, shape in shapes.items()}
    constants["mix"] = random.normal(0, 1, (4 * ways, 1)).astype("f4")
    constants["flat"] = np.array([1, 24, 4 * ways])
    nodes = [
        make.make_node("Transpose", ["x"], ["a"], perm=[1, 0, 2]),
        make.make_node(kind, ["a", "W", "R", "B"], ["b"], hidden_size=4, **options),
        make.make_node("Transpose", ["b"], ["c"], perm=[2, 0, 1, 3]),
        make.make_node("Reshape", ["c", "flat"], ["d"]),
        make.make_node("MatMul", ["d", "mix"], ["e"]),
        make.make_node("Sigmoid", ["e"], ["y"]),
    ]
    report = check_converts(from_onnx(tmp_path, nodes, constants, [1, 24, 1]))
    assert len(report["layers"]) < 24  # It is a loop, and is not written out step by step.


@pytest.mark.parametrize(
    ("kind", "gates", "direction", "ways"),
    [("GRU", 3, "bidirectional", 2), ("LSTM", 4, "forward", 1)],
)
def test_a_classifier_may_read_a_recurrent_layers_last_state(
    tmp_path, kind, gates, direction, ways
):
    node, random = onnx.helper.make_node, np.random.default_rng(0)
    shapes = {"W": (ways, 4 * gates, 6), "R": (ways, 4 * gates, 4)}
    constants = {name: random.normal(0, 0.4, shape).astype("f4") for name, shape in shapes.items()}
    nodes = [
        node("Transpose", ["x"], ["a"], perm=[1, 0, 2]),
        node(kind, ["a", "W", "R"], ["", "state"], hidden_size=4, direction=direction),
        node("Flatten", ["state"], ["y"], axis=0),
    ]
    check_converts(from_onnx(tmp_path, nodes, constants, [1, 4 * ways]))


def export_tflite(model, path, form, inputs=INPUTS):
    """As TensorFlow's guide has it, with an open batch."""
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if form != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if form == "int8":
        converter.representative_dataset = lambda: ([features[None]] for features in inputs)
    path.write_bytes(converter.convert())
    return path


@pytest.mark.parametrize("form", ["float", "float16", "int8 weights", "int8"])
def test_a_ready_tflite_is_taken(tmp_path, form):
    model = network(chained(lambda: layers.Conv1D(64, 3, activation="relu"), layers.Flatten))
    loaded = load_tflite(export_tflite(model, tmp_path / "m.tflite", form), 24)
    found = [loaded.network(features).item() for features in INPUTS]
    assert found == pytest.approx(model(INPUTS).numpy().ravel(), abs=0.02)
    assert isinstance(loaded, IntegerModel) == (form == "int8")
    if form != "int8":
        check_converts(loaded)


def test_a_ready_tflite_may_be_recurrent(tmp_path):
    features = keras.Input((24, 6), batch_size=1)
    model = keras.Model(features, layers.GRU(4, return_sequences=True)(features))
    check_converts(load_tflite(export_tflite(model, tmp_path / "m.tflite", "float"), 24))


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(2):
        record_bursts(tmp_path / "calibration" / f"{seed}.wav", seed=seed)

    def run(model, keys=""):
        if isinstance(model, keras.Model):
            model.save("m.keras")
            model = Path("m.keras")
        spec = SPEC.replace("_order", "_ignored")
        lines = (line for line in spec.splitlines() if "_ignored" not in line)
        Path("spec.toml").write_text("\n".join([keys, *lines]))
        return convert_file(model, read_spec(Path("spec.toml")), Path("calibration"))

    return run


def loudness(frames, pooling, classes=1):
    """Its last class is whether the pooled frames are loud."""
    head = layers.Dense(classes, activation="sigmoid" if classes == 1 else "softmax")
    model = keras.Sequential([keras.Input((frames, 2)), pooling, head])
    last = np.eye(classes)[-1]
    head.set_weights([np.outer([1, 1], last), -7 * last])
    return model


def replayed_s(bundle):
    events = replay_entry(bundle, labelled(record_bursts(Path("b.wav"), seed=9))).events
    return np.array([(event.start_sample, event.end_sample) for event in events]) / 48_000


TRUE_S = np.array([(onset_s, onset_s + length_s) for onset_s, length_s, _ in BURSTS])


def test_a_classifier_of_whole_windows_slides(job):
    model = loudness(200, layers.GlobalMaxPooling1D(), classes=2)
    bundle, _ = job(model, "event_class = 1\nstep_frames = 10")
    wanted_s = TRUE_S + np.array([-1, 1])  # Each window that holds a burst marks its middle,
    wanted_s[0, 0] = 0  # and the first also all before that.
    assert replayed_s(bundle) == pytest.approx(wanted_s, abs=0.1)
    assert "2 s of sound every 0.1 s" in bundle.description.card.limits[0]


def test_an_output_with_fewer_frames_is_spread_over_the_input(job):
    bundle, _ = job(loudness(200, layers.MaxPooling1D(4)))
    assert replayed_s(bundle) == pytest.approx(TRUE_S, abs=0.06)


def test_convolutions_without_padding_move_no_event(job):
    bundle, _ = job(loudness(200, layers.Cropping1D(30)))
    assert replayed_s(bundle) == pytest.approx(TRUE_S, abs=0.03)


def test_a_tflite_in_integers_is_bundled_as_it_is(job):
    inputs = np.random.default_rng(0).uniform(-2, 10, (8, 200, 2)).astype("f4")
    model = loudness(200, layers.Identity())
    bundle, conversion = job(export_tflite(model, Path("m.tflite"), "int8", inputs))
    assert replayed_s(bundle) == pytest.approx(TRUE_S, abs=0.03)
    assert not bundle.description.card.figures and details(measure(conversion))


@pytest.mark.parametrize(
    ("shape", "keys", "answers", "margin"),
    [
        ((1, 200, 2), "", None, 32),
        ((1, 1), "", 1, 75),
        ((1, 2), "", 1, 75),
        ((1, 1, 2), "", 1, 75),
        ((1, 2), "margin_frames = 0", 1, 0),
        ((1, 25, 1), "", 25, 32),
        ((1, 25, 3), "", 25, 32),
        ((1, 50), "output_frames = 50", 50, 32),
    ],
)
def test_the_output_shape_tells_how_often_a_network_answers(tmp_path, shape, keys, answers, margin):
    (tmp_path / "s.toml").write_text(keys + SPEC.replace("classes_frames", "frames_classes"))
    spec = read_spec(tmp_path / "s.toml").fitted_to((1, 2, 200), shape)
    assert (spec.output_frames, spec.margin_frames) == (answers, margin)


@pytest.mark.parametrize(
    ("middle", "shape", "cause"),
    [
        (
            lambda x: conv(activation="log_softmax", name="mine")(x),
            (200, 2),
            r"'mine' \(Conv1D\).*ReLU",
        ),
        (
            lambda x: layers.Add(name="skip")(
                [x, layers.UpSampling1D(16)(layers.MaxPool1D(16)(x))]
            ),
            (None, 2),
            r"'skip' \(Add\) does not run .* set input_frames",
        ),
        (conv(data_format="channels_first", name="mine"), (200, 2), "'mine' .* channels last"),
        (lambda x: x / (x - 1), (200, 2), "unsupported operator DIV"),
        (lambda x: layers.Flatten()(x), (16000, 1), "16000 samples; save the model from its log"),
        (
            lambda x: layers.Conv3D(1, 1, name="cube")(layers.Reshape((200, 1, 1, 2))(x)),
            (200, 2),
            r"'cube' \(Conv3D\).*2-D",
        ),
    ],
)
def test_what_cannot_convert_is_refused_by_name_with_a_remedy(job, middle, shape, cause):
    with pytest.raises(SomasoundError, match=cause):
        job(network(middle, shape))


def test_a_layer_that_remembers_the_last_window_is_refused(job):
    features = keras.Input((200, 2), batch_size=1)
    model = keras.Model(features, layers.GRU(1, stateful=True, name="mine")(features))
    with pytest.raises(SomasoundError, match=r"'mine' keeps its state .* stateful=False"):
        job(model)


def test_a_fixed_batch_is_named(tmp_path):
    (tmp_path / "s.toml").write_text(SPEC)
    with pytest.raises(SomasoundError, match="4 windows at once; export it with a batch of 1"):
        read_spec(tmp_path / "s.toml").fitted_to((4, 2, 200), (4, 1, 200))


@pytest.mark.parametrize("content", [b"", b"\x10\0\0\0TFL3", b"\xff\xff\0\0TFL3" + bytes(99)])
def test_a_corrupt_tflite_is_named(job, content):
    Path("bad.tflite").write_bytes(content)
    with pytest.raises(SomasoundError, match=r"bad\.tflite: corrupt"):
        job(Path("bad.tflite"))
