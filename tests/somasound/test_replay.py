import csv
import io
import os
import pty
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

from edge_runtime.belt.folder import BeltFolder
from edge_runtime.i2s import Gap
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Coverage, Event, Run
from somasound.replaying.plots import Spectrogram
from toolchain.simulate.interference import Interference
from toolchain.simulate.shirt import shirt_scene


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`takes/` holds a recording with sounds on channel 2 only, and a copy of it as FLAC."""
    folder = tmp_path_factory.mktemp("replay")
    (folder / "takes").mkdir()
    rng = np.random.default_rng(3)
    shirt = shirt_scene(
        rng,
        ["", "abdomen"],
        14,
        8000,
        Interference(),
        per_minute=60,
        room_share=0,
        knocks_per_minute=0,
    )
    for name in ("a.wav", "b.flac"):
        soundfile.write(folder / "takes" / name, shirt.audio, 8000, "PCM_24")
    return folder


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_folder_gives_the_designed_csv_and_names_its_model(somasound, folder):
    result = somasound("replay", "./takes", cwd=folder)
    assert result.stdout.startswith("file,channel,kind,onset_s,offset_s,score")
    found = rows(result.stdout)
    assert {(row["file"], row["channel"], row["kind"]) for row in found} == {
        ("./takes/a.wav", "2", "bowel"),
        ("./takes/b.flac", "2", "bowel"),
    }
    assert all(0 <= float(row["onset_s"]) < float(row["offset_s"]) <= 14 for row in found)
    assert "trained on simulated sound" in result.stderr


@pytest.mark.parametrize("jobs", [1, 2])
def test_bad_files_get_a_line_each_and_the_rest_goes_on(somasound, folder, tmp_path, jobs):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("hello " * 100)
    soundfile.write(tmp_path / "nan.wav", [0.1] * 20_000 + [np.nan], 8000, "FLOAT")
    soundfile.write(tmp_path / "nine.wav", np.zeros((99, 9)), 8000)
    causes = {
        "empty": "empty",
        "text": "no sound file",
        "nan": "NaN",
        "nine": "9 channels",
        "gone": "No such",
    }
    good = folder / "takes/a.wav"
    names = [f"{name}.wav" for name in causes]
    result = somasound("replay", *names, good, "--jobs", jobs, cwd=tmp_path, check=False)
    assert result.returncode == 1 and result.stderr.endswith("5 error(s) above, in 6 files\n")
    for name, cause in causes.items():
        (line,) = [line for line in result.stderr.splitlines() if f"{name}.wav" in line]
        assert cause in line
    assert rows(result.stdout) == rows(somasound("replay", good).stdout) != []


def test_log_plot_and_out_hold_the_same_run(somasound, folder, tmp_path):
    options = ["--out", "e.csv", "--log", "e.db", "--plot", "e.png", "--fault", "dead:1@4-6"]
    result = somasound("replay", folder / "takes/a.wav", *options, cwd=tmp_path)
    assert "channel 1: unusable for 2.00 s" in result.stderr and not result.stdout
    with EventLog(tmp_path / "e.db") as log:
        run, *records = (entry.record for entry in log.entries())
    assert isinstance(run, Run) and run.recording.endswith("a.wav")
    onsets_s = [record.start_sample / 48_000 for record in records if isinstance(record, Event)]
    assert onsets_s == [float(row["onset_s"]) for row in rows((tmp_path / "e.csv").read_text())]
    assert Coverage(0b01, "dead", 4 * 48_000, 6 * 48_000) in records
    red, _, blue = np.moveaxis(imread(tmp_path / "e.png")[..., :3], -1, 0)
    assert ((blue > 0.7) & (red < 0.1)).sum() > 100  # the event marks


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "takes/a.wav", "--format", "csv"], "would overwrite"),
        (["--log", "takes/b.flac"], "cannot open the event log"),
        (["--task", "lung"], "choose from bowel"),
        (["--task", "heart", "--model", "bowel"], "a model for bowel"),
        (["--task", "bowel", "--config", "two-mics"], "leave out --task"),
        (["--model", "takes/a.wav"], "not a model bundle"),
        (["--model", "bowl"], "one of bowel"),
        (["--out", "takes/a.wav/x.csv"], "is a file"),
        (["--plot", "one.png"], "need a folder"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(somasound, folder, options, cause):
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    result = somasound("replay", "takes", *options, cwd=folder, check=False)
    assert result.returncode and cause in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pydantic", "rich"}),
        (["belt", "status", "--state", "belt"], {"numpy", "cryptography"}),
        (["replay", "takes/a.wav"], {"scipy", "matplotlib", "keras", "tensorflow", "sklearn"}),
    ],
)
def test_common_commands_import_nothing_heavy(folder, arguments, unwanted):
    BeltFolder(folder / "belt").log_file.use(EventLog.runs)
    command = [sys.executable, "-X", "importtime", "-m", "somasound", *arguments]
    timings = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("| ")[2].strip() for line in timings.splitlines()}
    assert "typer" in imported and not imported & unwanted


def test_an_odd_name_a_tiny_clip_or_an_unwritable_plot_costs_no_events(somasound, folder, tmp_path):
    for name in ("good.wav", os.fsdecode(b"M\xfcller.wav")):
        (tmp_path / name).write_bytes((folder / "takes/a.wav").read_bytes())
    soundfile.write(tmp_path / "tiny.wav", [0.1], 192_000)
    (tmp_path / "file").touch()
    result = somasound(
        "replay", ".", "--out", "e.csv", "--plot", "file/x", cwd=tmp_path, check=False
    )
    assert result.returncode == 1 and "Warning" not in result.stderr
    assert "not UTF-8; rename it" in result.stderr and "file is a file" in result.stderr
    assert {row["file"] for row in rows((tmp_path / "e.csv").read_text())} == {"./good.wav"}


def test_an_earlier_result_stays_when_nothing_could_be_played(somasound, tmp_path):
    (tmp_path / "e.csv").write_text("file,channel,kind,earlier")
    soundfile.write(tmp_path / "bare.wav", [], 8000)
    result = somasound(
        "replay", "typo.wav", "bare.wav", "--out", "e.csv", cwd=tmp_path, check=False
    )
    assert result.returncode == 1 and result.stderr.count("\n") == 2
    assert (tmp_path / "e.csv").read_text() == "file,channel,kind,earlier"


@pytest.mark.parametrize("options", [[], ["--out", os.devnull]])
def test_the_bar_is_never_drawn_through_rows_on_a_terminal(folder, options):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "somasound", "replay", folder / "takes/a.wav", *options]
    environment, shown = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as stream:
            while piece := stream.read(4096):
                shown += piece
    assert (b"Replaying" in shown) == bool(options) != (b"file,channel" in shown)


def test_segments_name_the_model_that_named_them_and_stay_out_of_the_log(somasound, tmp_path):
    shirt = shirt_scene(np.random.default_rng(1), ["neck"], 30, 8000, Interference())
    hum = np.zeros_like(shirt.audio)
    for start in range(4000, len(hum) - 8000, 40_000):
        hum[start : start + 4000, 0] = 0.02 * np.sin(np.arange(4000) * 0.3)
    soundfile.write(tmp_path / "neck.wav", shirt.audio + hum, 8000, "PCM_24")
    options = ["--task", "swallow", "--segments", "--log", "e.db"]
    found = rows(somasound("replay", "neck.wav", *options, cwd=tmp_path).stdout)
    named = {(row["kind"] == "swallow", row["model"]) for row in found}
    assert named == {(True, "swallow"), (False, "swallow-gmm")}
    with EventLog(tmp_path / "e.db") as log:
        run, *records = (entry.record for entry in log.entries())
    assert [model.name for model in run.models.values()] == ["swallow"]
    assert {record.kind for record in records if isinstance(record, Event)} == {"swallow"}


def test_workers_make_the_same_segments_and_pictures(somasound, folder, tmp_path):
    def made_with(jobs):
        pictures = tmp_path / str(jobs)
        options = ["--task", "swallow", "--segments", "--plot", pictures, "--jobs", jobs]
        listed = rows(somasound("replay", "takes", *options, cwd=folder).stdout)
        return listed, {path.name: path.read_bytes() for path in pictures.iterdir()}

    listed, pictures = made_with(jobs=1)
    assert "other" in {row["kind"] for row in listed}
    assert pictures.keys() == {"a.wav.png", "b.flac.png"}
    assert made_with(jobs=2) == (listed, pictures)


@pytest.mark.parametrize("seconds", [3, 29, 130])
def test_a_click_shows_at_its_time_in_a_picture_of_any_length(seconds):
    spectrogram = Spectrogram(1, "png")
    for second in range(seconds):
        words = np.zeros((48_000, 1), np.int32)
        words[0] = 2**30 if second == 2 else 0
        spectrogram.feed(Gap(48_000) if second == 1 else words)
    (image_db,) = spectrogram.image_db()
    assert abs(image_db.sum(axis=1).argmax() - 2 / seconds * len(image_db)) <= 1.5


def test_rows_are_utf_8_in_any_locale(somasound, folder, tmp_path):
    (tmp_path / "腸.wav").symlink_to(folder / "takes/a.wav")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}  # as for a pipe on Windows
    result = somasound("replay", "腸.wav", cwd=tmp_path, env=environment, encoding="utf-8")
    assert rows(result.stdout)[0]["file"] == "腸.wav"


def test_the_version_is_printed(somasound):
    assert somasound("--version").stdout == f"somasound {version('somasound')}\n"
