import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.errors import SomasoundError
from toolchain.datasets.calibration import write_calibration_set
from toolchain.datasets.manifest import Entry, Label, read_manifest, write_manifest
from toolchain.datasets.splits import folds_by_person, split_by_person

ROW = {"audio": "a.wav", "duration_s": 4, "person": "ann"}


def cohort(people):
    return [
        Entry(audio=Path(f"{n}.wav"), duration_s=1, person=str(person), group=str(person % 4 == 0))
        for n, person in enumerate(people)
    ]


def test_a_version_1_manifest_opens_and_survives_a_round_trip(tmp_path):
    (tmp_path / "manifest.json").write_text(
        '\ufeff{"format_version": 1, "entries": [{"audio": "in/a.wav", "channel": 2,'
        ' "duration_s": 4,'
        ' "person": "Zoë", "group": "g", "site": "stomach", "split": "test", "clip_label": "c",'
        ' "events": [[1, 2, "bowel"], [2, 3, "bowel", true]], "unannotated": [[3, 4]],'
        ' "credit": "ours", "simulated": true}]}',
        "utf-8",
    )
    (entry,) = read_manifest(tmp_path)
    assert entry.audio == tmp_path / "in/a.wav"
    assert (entry.spans().tolist(), entry.spans(tentative=True).tolist()) == ([[1, 2]], [[2, 3]])
    assert read_manifest(write_manifest([entry], tmp_path / "elsewhere")) == [entry]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (
            [ROW | {"split": "train"}, ROW | {"audio": "b.wav", "person": "Ann", "split": "test"}],
            "in two splits",
        ),
        (
            [
                ROW | {"person": "Jos\u00e9", "split": "train"},
                ROW | {"audio": "b.wav", "person": "Jose\u0301", "split": "test"},
            ],
            "in two splits",
        ),
        ([ROW, ROW | {"audio": "x/../a.wav"}], "listed twice"),
        ([ROW | {"events": [[1, 3, "x"], [2, 4, "x"]]}], "overlaps"),
        ([ROW | {"events": [[2, 1, "x"]]}], "reversed"),
        ([ROW | {"unannotated": [[2, 5]]}], "out of range"),
        ([ROW | {"events": [[1, float("nan"), "x"]]}], "finite"),
        ([ROW | {"persn": "ann"}], "persn"),
        ([], "at least 1"),
    ],
)
def test_a_bad_manifest_gets_its_cause(tmp_path, entries, cause):
    (tmp_path / "m.json").write_text(json.dumps({"format_version": 1, "entries": entries}))
    with pytest.raises(SomasoundError, match=rf"m\.json: .*{cause}"):
        read_manifest(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\t2\n", "not a manifest"),
        ("[" * 10**5, "not a manifest"),
        ('{"format_version": 2}', "newer"),
    ],
    ids=["labels", "nested", "newer"],
)
def test_other_files_are_not_taken_for_a_manifest(tmp_path, text, cause):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(SomasoundError, match=cause):
        read_manifest(tmp_path / "m.json")


@given(
    st.lists(st.integers(0, 30), min_size=3).filter(lambda p: len(set(p)) >= 3), st.integers(0, 9)
)
def test_nobody_is_on_both_sides_of_a_split_or_fold(people, seed):
    entries = cohort(people)
    split = split_by_person(entries, seed=seed)
    assert len({(entry.person, entry.split) for entry in split}) == len(set(people))
    assert split[::-1] == split_by_person(entries[::-1], seed=seed)
    for count in (3, None):
        folds = folds_by_person(entries, count, seed)
        assert len(folds) == (count or len(set(people)))
        assert Counter(entry for _, held_out in folds for entry in held_out) == Counter(entries)
        for training, held_out in folds:
            assert held_out and len(training) + len(held_out) == len(entries)
            assert not {e.person for e in training} & {e.person for e in held_out}


def test_splits_spread_groups_evenly():
    sizes = Counter((e.split, e.group) for e in split_by_person(cohort(range(80))))
    assert [sizes[split, "True"] for split in ("train", "validation", "test")] == [14, 3, 3]


def test_calibration_clips_are_rich_in_events_and_never_from_held_out_people(tmp_path):
    entries = []
    for person, split in (("a", "train"), ("b", "train"), ("c", "validation"), ("d", "test")):
        audio = np.zeros((2000 * 200, 2))
        onsets = (3, 41, 87, 199)
        audio[[2000 * onset for onset in onsets], 1] = 0.5
        soundfile.write(tmp_path / f"{person}.wav", audio, 2000)
        events = tuple(Label(onset, onset + 0.1, "bowel") for onset in onsets)
        where = {"audio": tmp_path / f"{person}.wav", "channel": 2, "duration_s": 200}
        entries.append(Entry(**where, person=person, split=split, events=events))
    clips = write_calibration_set(entries, tmp_path / "out", 10)
    assert clips == read_manifest(tmp_path / "out")
    assert Counter((clip.person, len(clip.events)) for clip in clips) == {
        ("a", 1): 4,
        ("b", 1): 4,
        ("a", 0): 1,
        ("b", 0): 1,
    }
    for clip in clips:
        audio, rate_hz = soundfile.read(clip.audio)
        assert len(audio) == 10 * rate_hz
        assert (np.flatnonzero(audio) / rate_hz).tolist() == clip.spans()[:, 0].tolist()
    with pytest.raises(SomasoundError, match="already holds"):
        write_calibration_set(entries, tmp_path / "out", 10)


@pytest.mark.parametrize("typed", ["Bowel", " bowel ", "bowel.", "\uff42owel"])
def test_a_kind_counts_however_it_is_typed(tmp_path, typed):
    entries = [ROW | {"events": [[0, 1, "bowel"], [2, 3, typed]]}]
    (tmp_path / "m.json").write_text(json.dumps({"format_version": 1, "entries": entries}))
    assert read_manifest(tmp_path / "m.json")[0].spans({"bowel"}).tolist() == [[0, 1], [2, 3]]
