"""The plain install, outside the checkout, with the newest libraries that it allows."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edge_runtime.bundle import load_bundle, shipped_bundle, shipped_names

pytestmark = pytest.mark.system
CHECKOUT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
RUN_TFLITE = """
import sys, numpy
from tflite_runtime.interpreter import Interpreter
network = Interpreter("model.tflite")
network.allocate_tensors()
network.set_tensor(network.get_input_details()[0]["index"], numpy.load("input.npy"))
network.invoke()
numpy.save("output.npy", network.get_tensor(network.get_output_details()[0]["index"]))
"""


def run(*command, cwd, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def install(folder, python, *requirements):
    # PYENV_VERSION lets pyenv's shims offer that Python; without pyenv, uv finds or fetches it.
    run(UV, "venv", "--python", python, "env", cwd=folder, PYENV_VERSION=python)
    run(UV, "pip", "install", "--python", "env", *requirements, cwd=folder)
    return folder / "env/bin"


@pytest.mark.parametrize(("python", "origin"), [("3.11", "git"), ("3.13", "wheel")])
def test_demo_and_replay_run_without_tensorflow(tmp_path, python, origin):
    if origin == "wheel":
        run(
            UV,
            "build",
            "--python",
            sys.executable,
            "--wheel",
            "--out-dir",
            tmp_path,
            CHECKOUT,
            cwd=tmp_path,
        )
        (requirement,) = tmp_path.glob("*.whl")
    else:
        commit = run("git", "rev-parse", "HEAD", cwd=CHECKOUT).strip()
        requirement = f"somasound @ git+{CHECKOUT.as_uri()}@{commit}"
    programs = install(tmp_path, python, requirement)
    assert "tensorflow" not in run(UV, "pip", "list", "--python", "env", cwd=tmp_path)
    assert "demo-report.html" in run(programs / "somasound", "demo", cwd=tmp_path)
    events = run(programs / "somasound", "replay", "demo-output/demo-shirt.flac", cwd=tmp_path)
    assert events.count(",bowel,") > 50


def test_tflite_runtime_gives_each_reference_output(tmp_path):
    programs = install(tmp_path, "3.11", "tflite-runtime==2.14.0", "numpy<2")
    for bundle in map(shipped_bundle, shipped_names()):
        (tmp_path / "model.tflite").write_bytes(bundle.tflite)
        np.save(tmp_path / "input.npy", bundle.reference_input)
        run(programs / "python", "-c", RUN_TFLITE, cwd=tmp_path)
        assert bundle.matches_reference(np.load(tmp_path / "output.npy")), bundle.description.name


def test_a_machine_with_jax_alone_trains_and_another_converts(tmp_path, somasound):
    programs = install(tmp_path, "3.12", CHECKOUT, "keras", "jax")
    assert "tensorflow" not in run(UV, "pip", "list", "--python", "env", cwd=tmp_path)
    command = "train", "bowel", "--steps", 3, "--out", "ours.soma"
    run(programs / "somasound", *command, cwd=tmp_path)
    assert not (tmp_path / "ours.soma").exists()
    somasound(*command, "--trained", "ours.keras", cwd=tmp_path)
    training = load_bundle(tmp_path / "ours.soma").description.card.provenance["training"]
    assert training["weights_from"] == "ours.keras"


def test_an_intel_mac_gets_wheels_for_everything_and_no_litert(tmp_path):
    resolve = UV, "pip", "compile", CHECKOUT / "pyproject.toml", "--extra", "bluetooth"
    target = "--python-platform", "x86_64-apple-darwin", "--python-version", "3.12"
    options = *target, "--no-header", "--no-annotate"
    newest = run(*resolve, *options, cwd=tmp_path, MACOSX_DEPLOYMENT_TARGET="14.0")
    wheels_only = *options, "--only-binary", ":all:"
    assert run(*resolve, *wheels_only, cwd=tmp_path, MACOSX_DEPLOYMENT_TARGET="14.0") == newest
    assert "litert" not in newest
