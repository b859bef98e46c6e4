"""What an export may overwrite, and how users' text comes out."""

import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from base_station.export import export
from base_station.export.stored import export_stored
from benchmarks.diary import MODELS
from edge_runtime.errors import SomasoundError
from tests.base_station.export.runs import (
    replayed,
)


@given(st.text('=+-@ \t\r\n",;<>%s\\\x14\x15\x00aé', min_size=1, max_size=6))
def test_odd_names_stay_text_and_stay_in_their_cell(tmp_path_factory, name):
    import edfio

    folder, file = tmp_path_factory.mktemp("names"), f"{name}.wav".replace("\x00", "")
    models = {"bowel-id": MODELS["bowel-id"].model_copy(update={"name": name, "limits": (name,)})}
    each = replayed(file, kind=name, sites=(name,), wearer=name, models=models)._replace(name="r")
    for ending, delimiter, rows in [
        *(("csv", ",", 2), ("coverage.csv", ",", 2), ("selections.txt", "\t", 2))
    ]:
        export([each], folder / f"out.{ending}")
        text = (folder / f"out.{ending}").read_bytes().decode()
        table = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        assert [len(row) for row in table] == [len(table[0])] * rows
        for cell in table[1]:
            assert cell == "-40" or not cell.lstrip().startswith(("=", "+", "-", "@"))
        assert delimiter == "\t" or Path(table[1][0]) == Path(file)
    export([each], folder / "out.jsonl")
    event = json.loads((folder / "out.jsonl").read_bytes().splitlines()[1])
    assert (event["run"], event["site"], event["kind"]) == (file, name, name)
    export([each], folder / "out.json")
    observation = json.loads((folder / "out.json").read_bytes())["entry"][1]["resource"]
    assert observation["subject"]["identifier"]["value"] == name
    export([each], folder / "out.txt")
    assert len((folder / "out.txt").read_text().rstrip("\n").split("\t")) == 3
    export([each], folder / "out.edf")
    assert sum(a.onset == 0.5 for a in edfio.read_edf(folder / "out.edf").annotations) == 1


@pytest.mark.parametrize("path", ["a.wav", "./a.wav", "/data/=a.wav", '../x//it\'s, "b".wav'])
def test_an_ordinary_path_is_written_exactly_as_given(capsys, path):
    export([replayed(path)], None)
    assert [row["file"] for row in csv.DictReader(capsys.readouterr().out.splitlines())] == [path]


def test_no_export_overwrites_its_input(station, tmp_path):
    (tmp_path / "link.csv").symlink_to(station / "store.db")
    (tmp_path / "hard.csv").hardlink_to(station / "store.db")
    before = (station / "store.db").read_bytes()
    for out in (*tmp_path.iterdir(), station / "store.db", station / "store.db-wal"):
        for source in (station, station / "store.db"):
            with pytest.raises(SomasoundError, match="would overwrite the input"):
                export_stored(source, out, "csv")
    assert (station / "store.db").read_bytes() == before
    with pytest.raises(SomasoundError, match="would overwrite the input"):
        export([], tmp_path / "x" / ".." / "a.wav", "csv", [tmp_path / "a.wav"])


def test_corrected_labels_are_never_replaced(tmp_path):
    (tmp_path / "a.txt").write_text("0.1\t0.2\tbowel\n")
    with pytest.raises(SomasoundError, match="may hold corrections"):
        export([replayed("a.wav")], tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_text() == "0.1\t0.2\tbowel\n"


def test_a_label_file_that_was_corrected_to_no_events_is_not_replaced(tmp_path):
    (tmp_path / "a.txt").touch()
    with pytest.raises(SomasoundError, match="may hold corrections"):
        export([replayed("a.wav")], tmp_path, "audacity", [Path("a.wav")])


def test_a_failed_export_leaves_the_old_file(tmp_path):
    def failing():
        yield replayed("a.wav")
        raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("file,channel,kind,old")
    with pytest.raises(KeyboardInterrupt):
        export(failing(), tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["file,channel,kind,old"]


def test_the_command_streams_to_standard_output_and_names_mistakes(somasound, station, truth):
    lines = somasound("export", station, "--format", "JSONL", "--zone", "UTC").stdout.splitlines()
    assert sum(json.loads(line)["type"] == "event" for line in lines) == len(truth.events)
    result = somasound("export", station, "--out", "events.xlsx", check=False)
    assert result.returncode and "cannot tell the format" in result.stderr
    result = somasound("export", station / "elsewhere", check=False)
    assert result.returncode and "sync a belt first" in result.stderr
