"""Which labels each recording and channel of a folder gets."""

import shutil

import pytest

from edge_runtime.errors import SomasoundError
from tests.toolchain.datasets.folders import CLEAN, load, record
from toolchain.datasets.rules import LabelRules
from toolchain.datasets.summary import suspicions


def test_the_papers_rules_join_close_labels_and_doubt_short_ones(tmp_path):
    record(tmp_path / "a.wav", "0.2\t0.3\n0.25\t0.4\n0.49\t0.6\n0.7\t0.8\n2\t2.01\n3\t3\n")
    (entry,), warnings = load(tmp_path, rules=LabelRules(merge_gap_s=0.1, min_duration_s=0.018))
    assert entry.spans().tolist() == [[0.2, 0.6], [0.7, 0.8]]
    assert entry.spans(tentative=True).tolist() == [[2, 2.01]]
    assert "1 point label" in warnings[0]


def test_only_labelled_channels_count_unless_told(tmp_path):
    record(tmp_path / "a.wav", "1\t2\tbowel ch2\n1\t2\tBowel CH3\n", channels=4)
    entries, warnings = load(tmp_path)
    assert [(entry.channel, entry.events[0].kind) for entry in entries] == [
        (2, "bowel"),
        (3, "bowel"),
    ]
    assert "left out channel(s) 1, 4" in warnings[0]
    assert [len(entry.events) for entry in load(tmp_path, channels=range(1, 9))[0]] == [0, 1, 1, 0]


def test_a_label_needs_a_channel_when_there_are_several(tmp_path):
    record(tmp_path / "a.wav", "1\t2\tbowel\n", channels=2)
    with pytest.raises(SomasoundError, match="has 2 channels, and this label names none"):
        load(tmp_path)
    assert [entry.channel for entry in load(tmp_path, channels=[2])[0]] == [2]
    (tmp_path / "a.txt").rename(tmp_path / "a.ch2.txt")
    (tmp_path / "a.ch1.txt").touch()
    assert [(e.channel, len(e.events)) for e in load(tmp_path)[0]] == [(1, 0), (2, 1)]


def test_a_recording_without_labels_is_not_taken_for_silence(tmp_path):
    record(tmp_path / "checked.wav", "")
    record(tmp_path / "unchecked.wav")
    (tmp_path / "README.txt").write_text("Recorded in spring, mostly.")
    (tmp_path / "sensor.csv").write_bytes(bytes(9))
    entries, warnings = load(tmp_path)
    assert [entry.audio.name for entry in entries] == ["checked.wav"]
    assert "matches no recording" in warnings[0]
    assert "not a text table" in warnings[1]
    assert "unchecked.wav: left out" in warnings[2]


def test_equal_names_in_two_folders_keep_their_own_labels(tmp_path):
    for person, onset in (("p1", 1), ("p2", 2)):
        record(tmp_path / "audio" / person / "x.wav")
        (tmp_path / "labels" / person).mkdir(parents=True)
        (tmp_path / "labels" / person / "x.txt").write_text(f"{onset}\t3\n")
    for entries, _ in (load(tmp_path), load(tmp_path / "audio", labels=tmp_path / "labels")):
        assert [entry.events[0].onset_s for entry in entries] == [1, 2]
    (tmp_path / "vague.tsv").write_text("x.wav\t1\t2\tbowel\n")
    with pytest.raises(SomasoundError, match="fits both"):
        load(tmp_path / "audio", labels=tmp_path / "vague.tsv")


def test_corrected_labels_win_over_a_replays_table_but_two_versions_are_refused(tmp_path):
    record(tmp_path / "a.wav", "1\t2\n")
    (tmp_path / "events.csv").write_text("file,onset_s,offset_s\na.wav,3,4\n")
    (entry,), warnings = load(tmp_path)
    assert entry.spans().tolist() == [[1, 2]]
    assert "events.csv: not used" in warnings[0]
    (tmp_path / "a.csv").write_text("1,3\n")
    with pytest.raises(SomasoundError, match="has labels in both"):
        load(tmp_path)


def test_typing_slips_and_copied_recordings_are_pointed_out(tmp_path):
    record(tmp_path / "a.wav", "0\t0.5\tbowel\n1\t1.5\tbowel\n2\t2.5\tbowle\n3\t3.001\tbowel\n")
    shutil.copy(tmp_path / "a.wav", tmp_path / "b.wav")
    (tmp_path / "b.txt").touch()
    said = "\n".join(suspicions(load(tmp_path, person_from="file")[0]))
    for hint in ("'bowle'; is that 'bowel'?", "b.wav is a copy of", "under 2 ms"):
        assert hint in said


def test_a_replays_listening_time_is_not_taken_for_labels(tmp_path):
    record(tmp_path / "a.wav", CLEAN)
    record(tmp_path / "b.wav")
    coverage = "file,channel,state,onset_s,offset_s,site\nb.wav,1,usable,0,4,\n"
    (tmp_path / "day.coverage.csv").write_text(coverage)
    assert [entry.audio.name for entry in load(tmp_path)[0]] == ["a.wav"]
