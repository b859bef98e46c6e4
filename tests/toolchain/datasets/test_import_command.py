"""`dataset import` as a user runs it, and labels that change afterwards."""

import json
import shlex
import shutil

import pytest

from edge_runtime.errors import SomasoundError
from tests.toolchain.datasets.folders import CLEAN, record
from toolchain.datasets.manifest import Label, read_manifest


def test_the_command_prints_what_it_found_and_the_folder_can_move(tmp_path, somasound):
    for person in ("ann", "bo", "cy"):
        record(tmp_path / "study" / person / "x.wav", CLEAN)
    run = somasound("dataset", "import", tmp_path / "study", "--person-from", "folder", "--json")
    found = json.loads(run.stdout)
    assert (found["people"], found["events"], found["tentative"]) == (3, 6, 3)
    assert (found["hours"], found["event_ratio"]) == pytest.approx((12 / 3600, 0.25))
    moved = (tmp_path / "study").rename(tmp_path / "moved")
    assert all(entry.audio.is_file() for entry in read_manifest(moved))


@pytest.mark.parametrize("corrected", ["labels/all.csv", "day/people.csv"])
def test_a_table_corrected_after_the_import_is_not_overlooked(tmp_path, somasound, corrected):
    record(tmp_path / "day/a.wav")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/all.csv").write_text("a.wav,1,2,bowel\n")
    (tmp_path / "day/people.csv").write_text("file,person\na.wav,ann\n")
    somasound("dataset", "import", tmp_path / "day", "--labels", tmp_path / "labels")
    (tmp_path / corrected).touch()
    assert read_manifest(tmp_path / "day")
    (tmp_path / corrected).write_text("changed")
    with pytest.raises(
        SomasoundError, match=r"csv has changed.*somasound dataset import .*--labels"
    ):
        read_manifest(tmp_path / "day")
    (tmp_path / corrected).unlink()
    assert read_manifest(tmp_path / "day")


def test_a_copy_with_other_line_endings_opens_and_says_how_to_import_itself(tmp_path, somasound):
    record(tmp_path / "day/ann_1.wav", "1\t2\n2.05\t3\n")
    (tmp_path / "day/who.csv").write_text("person,group\nann,patient\n")
    options = ["--person-from", "prefix", "--merge-gap", "0.1", "--simulated", "--json", "--credit"]
    people = f"--people={tmp_path}/day/who.csv"
    somasound("dataset", "import", tmp_path / "day", people, *options, "-a b")
    copy = shutil.copytree(tmp_path / "day", tmp_path / "the copy")
    assert str(tmp_path) not in (copy / "manifest.json").read_text()
    (copy / "ann_1.txt").write_bytes(b"1\t2\r\n2.05\t3\r\n")
    (before,) = read_manifest(copy)
    (copy / "ann_1.txt").write_text("1\t2\n2.05\t3.5\n")
    with pytest.raises(SomasoundError, match="has changed") as refusal:
        read_manifest(copy)
    shutil.rmtree(tmp_path / "day")
    somasound(*shlex.split(str(refusal.value).partition("again: somasound")[2]))
    assert read_manifest(copy) == [before.model_copy(update={"events": (Label(1, 3.5, "bowel"),)})]


def test_kaggles_label_files_are_watched_too(tmp_path, somasound):
    record(tmp_path / "1_a.wav")
    (tmp_path / "1_a.csv").write_text("start,end,fmin,fmax\n1,2,0,900\n")
    somasound("dataset", "import", tmp_path)
    (tmp_path / "1_a.csv").write_text("start,end,fmin,fmax\n")
    with pytest.raises(SomasoundError, match=r"1_a\.csv has changed"):
        read_manifest(tmp_path)


def test_the_command_lists_each_bad_file_and_overwrites_nothing(tmp_path, somasound):
    record(tmp_path / "a.wav", "2\t1\n")
    record(tmp_path / "b.wav", "1\t9\n")
    run = somasound("dataset", "import", tmp_path, check=False)
    first, second = run.stderr.splitlines()
    assert run.returncode == 1 and "reversed" in first and "out of range" in second
    assert not (tmp_path / "manifest.json").exists()
    (tmp_path / "notes.json").write_text("{}")
    run = somasound("dataset", "import", tmp_path, "--out", tmp_path / "notes.json", check=False)
    assert "is no manifest" in run.stderr
