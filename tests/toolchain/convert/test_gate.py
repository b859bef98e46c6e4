import keras
import numpy as np
import pytest
from keras import layers

from edge_runtime.errors import SomasoundError
from edge_runtime.network import Network
from toolchain.convert.from_keras import export_onnx, keras_to_float
from toolchain.convert.gate import FloatModel, RefusedError, check_convertible, convert
from toolchain.convert.graph import Graph
from toolchain.convert.keras_file import load_keras
from toolchain.convert.report import measure


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def chain(shape, *steps):
    return keras.Sequential([keras.Input(shape), *steps])


def u_net():
    image = keras.Input((8, 32, 1))
    x = layers.Conv2D(8, 3, 2, "same", activation="swish")(image)
    gate = layers.Conv2D(8, 1, activation="sigmoid")(layers.GlobalAvgPool2D(keepdims=True)(x))
    x = layers.Conv2DTranspose(4, 2, 2, bias_initializer="ones")(x * gate)
    x = layers.Conv2D(2, 3, padding="same")(layers.Concatenate()([x, image]))
    return keras.Model(image, layers.Softmax()(keras.ops.mean(x, axis=1)))


def gated(model, max_loss, inputs=None, source=None, **options):
    """Score by the mean distance from Keras's own output."""
    if inputs is None:
        inputs = np.random.default_rng(0).uniform(-2, 2, (80, *model.input_shape[1:]))
    inputs = inputs.astype(np.float32)
    wanted = model(inputs[64:]).numpy()

    def score(run):
        return -float(np.abs(np.concatenate([run(x) for x in inputs[64:]]) - wanted).mean())

    return convert(source or model, inputs[:64], inputs[64:], score, "fit", max_loss, **options)


def test_a_u_net_becomes_wholly_int8_and_keeps_its_output():
    conversion = gated(u_net(), 0.003)
    assert set(conversion.figures) == {"fit, float", "fit, int8"}
    tensors = Network(conversion.tflite)._interpreter.get_tensor_details()
    assert {tensor["dtype"] for tensor in tensors} == {np.int8, np.int32}
    report = measure(conversion)
    assert report["macs"] == 64 * 9 * 8 + 8 * 8 + 64 * 8 * 4 * 4 + 256 * 9 * 5 * 2
    assert all(0 < layer["error_percent"] < 5 for layer in report["layers"])


def test_a_keras_model_survives_the_way_through_onnx(tmp_path):
    pytest.importorskip("onnx2tf")
    from toolchain.convert.from_onnx import onnx_to_float

    model = u_net()
    model.save(tmp_path / "u.keras")
    export_onnx(load_keras(tmp_path / "u.keras"), tmp_path / "u.onnx")
    conversion = gated(model, 0.003, source=FloatModel(*onnx_to_float(tmp_path / "u.onnx", 32)))
    assert conversion.provenance["activation_bits"] == 8
    assert "ADD" not in {operator.kind for operator in Graph(conversion.tflite).operators}


def test_an_operator_that_would_stay_in_float_is_named():
    with pytest.raises(SomasoundError, match="unsupported operator SIN"):
        features = keras.Input((4,))
        check_convertible(keras.Model(features, keras.ops.sin(features)))


def test_an_operator_that_litert_lacks_is_named():
    features = keras.Input((4,))
    with pytest.raises(SomasoundError, match="unsupported operator Asinh"):
        check_convertible(keras.Model(features, keras.ops.arcsinh(features)))


@pytest.fixture
def lopsided():
    """The answer lies in a channel that a far larger one squeezes into less than a step."""
    model = chain((2,), layers.Dense(2, activation="relu"), layers.Dense(1))
    model.set_weights([np.diag([900.0, 1]), np.zeros(2), np.array([[0.0], [1]]), np.zeros(1)])
    return model


def test_16_bits_recover_what_8_lose(lopsided):
    conversion = gated(lopsided, 0.02)
    assert conversion.provenance["activation_bits"] == 16
    *narrow, wide = conversion.provenance["tried"].values()
    assert max(narrow) < -0.1 and wide > -0.02


def test_a_loss_is_refused_and_the_guilty_layer_found(lopsided):
    with pytest.raises(RefusedError, match="fit falls from") as refusal:
        gated(lopsided, 0.02, allow_16_bit=False)
    assert "ReLU6" not in str(refusal.value)  # A GMM meets this gate too.
    assert "ReLU6" in refusal.value.advised(labelled=True)
    assert "--validation" in refusal.value.advised(labelled=False)
    report = measure(refusal.value.best)
    assert report["worst_layers"][0] == report["layers"][-1]


def test_a_mistranslation_is_refused():
    model = chain((4,), layers.Dense(2))
    tflite, original = keras_to_float(model)
    with pytest.raises(SomasoundError, match="differs from the original"):
        gated(model, 1, source=FloatModel(tflite, lambda x: original(x)[:, ::-1]))


def test_a_channel_that_is_all_bias_keeps_its_value():
    """Its bias would overflow 32 bits in steps of its tiny weights."""
    model = chain((4, 2), layers.Conv1D(2, 1))
    model.set_weights([np.array([[[1, 1e-9], [0.5, 0]]]), np.array([0, 2.0])])
    assert gated(model, 0.02).provenance["activation_bits"] == 8


def test_a_layer_that_is_silent_in_calibration_still_loads():
    features = keras.Input((4, 2))
    dead = layers.Conv1D(2, 1, activation="relu", bias_initializer=keras.initializers.Constant(-99))
    model = keras.Model(features, layers.Conv1D(1, 1)(dead(features) + features))
    assert gated(model, 0.02).provenance["activation_bits"] == 8


def test_broken_weights_are_named():
    model = chain((4,), layers.Dense(2, kernel_initializer=keras.initializers.Constant(np.nan)))
    with pytest.raises(SomasoundError, match="NaN"):
        gated(model, 1)


def test_a_keras_file_cannot_bring_code(tmp_path):
    chain((4,), layers.Lambda(lambda x: x, name="mine")).save(tmp_path / "code.keras")
    with pytest.raises(SomasoundError, match=r"'mine' \(Lambda\) .* export the model as .tflite"):
        load_keras(tmp_path / "code.keras")
