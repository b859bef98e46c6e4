"""Whose a recording is, and their split."""

import pytest

from edge_runtime.errors import SomasoundError
from tests.toolchain.datasets.folders import load, record
from toolchain.datasets.importing import with_splits
from toolchain.datasets.matching import RecordingIndex
from toolchain.datasets.people import PeopleTable
from toolchain.datasets.splits import DEFAULT_SHARES
from toolchain.datasets.summary import suspicions


def test_a_person_whose_row_matches_nobody_is_pointed_out(tmp_path):
    record(tmp_path / "007/a.wav", "")
    (tmp_path / "people.csv").write_text("person,split\n7,test\n")  # A spreadsheet drops zeros.
    assert "of person '7'" in load(tmp_path, person_from="folder")[1][0]


def test_people_table_describes_files_people_and_channels(tmp_path):
    record(tmp_path / "a.wav", "1\t2\tch2\n", channels=2)
    record(tmp_path / "b.wav")
    (tmp_path / "People.CSV").write_text(
        "File;Participant;Group;Split;Channel;Site;Clip label\n"
        "a;P01\nB.wav;p01;;;;;Murmur soft\n;p01;Healthy;Val\n;;;;2;Small intestine\n"
    )
    first, second = load(tmp_path)[0]
    assert (first.person, first.group, first.split) == ("p01", "healthy", "validation")
    assert (first.channel, first.site) == (2, "small_intestine")
    assert (second.person, second.site, second.clip_label) == ("p01", "", "murmur_soft")
    assert second.unannotated == ((0, 4),)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,person,split\na.wav,ann,train\nb.wav,ANN,test\n", "'ann' is in two splits"),
        ("file,person,split\na.wav,ann\nb.wav,ann\n,ann,train\n,ann,test\n", "two splits"),
        ("file,person,split\na.wav,ann,test\nb.wav,ann\n,ann,train\n", "two splits"),
        ("file,person\na.wav,ann\na.wav,bo\nb.wav,bo\n", "two persons"),
        ("file,person,split\na.wav,Zo\u00eb,train\nb.wav,Zoe\u0308,test\n", "in two splits"),
        ("file,person\na.wav,ann\n", "b.wav has no person"),
        ("file,person,split\na.wav,ann,holiday\n", "choose train, validation or test"),
        ("a.wav,ann\n", "found no header"),
    ],
)
def test_a_table_that_could_leak_people_is_refused(tmp_path, table, cause):
    record(tmp_path / "a.wav", "")
    record(tmp_path / "b.wav", "")
    (tmp_path / "people.csv").write_text(table, "utf-8")
    with pytest.raises(SomasoundError, match=cause):
        with_splits(load(tmp_path)[0], DEFAULT_SHARES, 0)


def test_files_are_never_split_as_if_each_were_a_person(tmp_path):
    for name in ("p1_a", "P1_b", "p2_a", "p3_a"):
        record(tmp_path / f"{name}.wav", "1\t2\n")
    entries = with_splits(load(tmp_path)[0], DEFAULT_SHARES, 0)
    assert {entry.split for entry in entries} == {None}
    assert "--person-from" in next(suspicions(entries))
    entries = with_splits(load(tmp_path, person_from="prefix")[0], DEFAULT_SHARES, 0)
    assert len({(entry.person, entry.split) for entry in entries}) == 3
    assert {entry.split for entry in entries} == {"train", "validation", "test"}


def test_rows_for_missing_recordings_get_one_line_and_those_not_asked_for_none(tmp_path):
    asked, *_ = (record(tmp_path / name) for name in ("a.wav", "b.wav", "c.wav"))
    (tmp_path / "people.csv").write_text("file,person\na.wav,1\nb.wav,2\nc,3\nx.wav,4\ny.wav,5\n")
    warnings = []
    PeopleTable(tmp_path / "people.csv", RecordingIndex([asked]), warnings.append)
    (warning,) = warnings
    assert "line 5" in warning and "'x.wav'" in warning and "1 more row" in warning
