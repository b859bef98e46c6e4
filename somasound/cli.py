"""The `somasound` command."""

import importlib
import io
import os
import pkgutil
import sys
from importlib.util import find_spec

from somasound import commands

_LISTED_FIRST = ("demo", "replay", "evaluate")  # The help lists commands as they were imported.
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
    for name in (*_LISTED_FIRST, *(each.name for each in pkgutil.iter_modules(commands.__path__))):
        importlib.import_module(f"{commands.__name__}.{name}")


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if not find_spec("tensorflow") and (backend := next(filter(find_spec, ("jax", "torch")), None)):
        os.environ.setdefault("KERAS_BACKEND", backend)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Results are UTF-8 in any locale, as files are.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    load_commands()
    try:
        commands.app(prog_name="somasound")
    except Exception as error:
        if (message := _user_message(error)) is None:
            raise
        sys.exit(f"error: {message}")


def _user_message(error: Exception) -> str | None:
    """One line for a failure that the user can mend; None for a fault of ours."""
    import sqlite3

    from edge_runtime.errors import SomasoundError, install_hint

    if isinstance(error, SomasoundError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return "out of memory; check that the input is the right file, or split it"
    if isinstance(error, sqlite3.DatabaseError):
        return f"the database failed: {error}"
    if isinstance(error, ModuleNotFoundError):
        library = (error.name or "").partition(".")[0]
        if library == "ai_edge_litert":
            return "running a model needs LiteRT, which this computer lacks; use another computer"
        for extra, libraries in _EXTRAS.items():
            if library in libraries:
                return f"this needs {error.name}; {install_hint(extra)}"
    return None
