"""The `somasound` command."""

import importlib
import io
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from edge_runtime.errors import SomasoundError, install_hint
from somasound import commands

# The help lists the commands in this order: the tester's, the station's, the model engineer's.
_COMMAND_MODULES = (
    *("replay", "review", "evaluate"),
    *("belt_setup", "belt_checks", "sync", "results", "fleet", "clinic"),
    *("datasets", "convert", "train", "study", "bench"),
)
# The extra that brings each optional library, for when a command finds it missing.
_EXTRAS = {
    "bluetooth": ("bleak", "dbus_fast"),
    "clinic": ("apprise", "filelock", "fsspec", "joserfc", "obstore", "paramiko"),
    "tables": ("polars",),
    "cluster": ("dask", "distributed"),
    "opensmile": ("opensmile",),
    "pretrained": ("huggingface_hub", "keras_hub"),
    "review": ("filelock", "starlette", "uvicorn"),
    "train": ("ai_edge_quantizer", "keras", "pywt", "safetensors", "sklearn", "tensorflow"),
    "onnx": ("onnx", "onnx2tf", "onnxruntime", "tf2onnx"),
}


def load_commands() -> None:
    for name in _COMMAND_MODULES:
        importlib.import_module(f"{commands.__name__}.{name}")


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # With AVX-512, TensorFlow turns to oneDNN, says so at any log level, and then takes nine times
    # as long to train on waveforms.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # Else each of NumPy's idle threads spins for a tenth of a second, starting at its import.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    if sys.argv[1:3] == ["belt", "run"]:
        from edge_runtime.belt.__main__ import do_without_openssl

        do_without_openssl()
    _choose_keras_backend()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Results are UTF-8 in any locale, as files are.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    load_commands()
    try:
        commands.app(prog_name="somasound")
    except Exception as error:
        if (message := _user_message(error)) is None:
            raise
        sys.exit(f"error: {message}")


def _choose_keras_backend() -> None:
    """Keras would ask for TensorFlow even on a machine that has only JAX or PyTorch."""
    if find_spec("tensorflow"):
        return
    for backend in "jax", "torch":
        if find_spec(backend):
            os.environ.setdefault("KERAS_BACKEND", backend)


def _user_message(error: Exception) -> str | None:
    """One line for a failure that the user can mend; None for a fault of ours."""
    import sqlite3

    if isinstance(error, SomasoundError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return "out of memory; check that the input is the right file, or split it"
    if isinstance(error, sqlite3.DatabaseError):
        return f"the database failed: {error}"
    if isinstance(error, ModuleNotFoundError):
        return missing_library_message(error.name or "", arguments=sys.argv[1:])
    return None


def missing_library_message(module: str, arguments: Sequence[str]) -> str | None:
    """What to install, or None if no extra brings `module`."""
    library = module.partition(".")[0]
    if library == "ai_edge_litert":
        return "running a model needs LiteRT, which this computer lacks; use another computer"
    if library == "onnx2tf" and sys.version_info[:2] != (3, 12):
        return "importing ONNX needs Python 3.12; install somasound[onnx] under that version"
    extras = [extra for extra, libraries in _EXTRAS.items() if library in libraries]
    if not extras:
        return None
    # Of two extras that bring it, the one named after the command brings the rest too.
    extra = next((each for each in extras if each in arguments[:1]), extras[0])
    return f"this needs {library}; {install_hint(extra)}"
