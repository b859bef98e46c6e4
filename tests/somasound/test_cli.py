import pkgutil
import re
import sys
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from edge_runtime.belt import folder
from edge_runtime.errors import SomasoundError
from somasound import cli, commands

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
IMPORTED_AS = {"scikit-learn": "sklearn", "pywavelets": "pywt"}


def invoke(*arguments):
    cli.load_commands()
    return CliRunner().invoke(commands.app, arguments, catch_exceptions=False)


def test_every_module_of_commands_is_loaded():
    cli.load_commands()
    for module in pkgutil.iter_modules(commands.__path__):
        assert f"somasound.commands.{module.name}" in sys.modules


@pytest.mark.parametrize("group", [[], ["belt"], ["clinic"], ["dataset"], ["train"]])
def test_the_help_cuts_no_summary_short(group):
    listed = invoke(*group, "--help").stdout.partition("Commands:")[2]
    assert listed and "..." not in listed


@pytest.mark.parametrize("extra", sorted(PROJECT["optional-dependencies"].keys() - {"dev"}))
def test_a_missing_library_names_an_extra_that_brings_it(extra):
    """`extra` is also the command here, as it is for `review`, `clinic` and `train`."""
    required = PROJECT["optional-dependencies"][extra]
    names = {re.match(r"[\w-]+", line)[0] for line in required} - {"somasound"}
    for name in names:
        module = IMPORTED_AS.get(name, name.replace("-", "_"))
        message = cli.missing_library_message(f"{module}.part", [extra])
        assert message.endswith(f'-m pip install "somasound[{extra}]"'), module


def test_a_library_that_no_extra_brings_is_our_fault():
    assert cli.missing_library_message("numpy", ["replay"]) is None


def test_the_doctor_says_when_there_is_no_belt_and_does_not_make_one(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "DEFAULT_FOLDER", tmp_path / "belt")
    monkeypatch.setenv("SOMASOUND_STATION", str(tmp_path / "station"))
    with pytest.raises(SomasoundError, match="no belt has run here"):
        invoke("belt", "doctor")
    assert not (tmp_path / "belt").exists()


@pytest.mark.parametrize("named_by", [[], ["--station"]])
def test_reading_a_station_deletes_its_audio_that_is_due(tmp_path, named_by):
    audio = tmp_path / "takes/wren/abc123-take-1/part-1.flac"  # With no terms, it is due at once.
    audio.parent.mkdir(parents=True)
    audio.touch()
    with pytest.raises(SomasoundError, match="no store"):
        invoke("export", *named_by, str(tmp_path))
    assert not audio.exists()
