"""Labels: what is saved, what reads it, and what it came from."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.errors import SomasoundError
from tests.toolchain.evaluation.stand_ins import record_bursts
from tests.toolchain.review.rig import detected, unlabelled
from toolchain.datasets.importing import ImportOptions, import_entries
from toolchain.review import edits
from toolchain.review.labels import Change, LabelFile, SignedLabel, kind_named, reviewer_named
from toolchain.review.sounds import open_sounds
from toolchain.review.target import Target


@pytest.fixture(scope="module")
def target(keen):
    return Target.of(str(keen))


@pytest.fixture(scope="module")
def shirt(tmp_path_factory):
    return unlabelled(tmp_path_factory.mktemp("shirt") / "a.wav", channels=2)


def label_file(path, labels=None):
    return LabelFile(open_sounds([path], labels, (), "bowel", print)[0][0], "bowel", "bowel")


def decide(file, target, onset_s, decision="accept", kind="bowel", channel=1, length_s=0.5):
    event = SignedLabel(onset_s, onset_s + length_s, channel, kind, reviewer="ann")
    return file.change(lambda labels: edits.decided(labels, target, event, decision))


decisions = st.tuples(
    st.integers(0, 12).map(lambda step: step / 4),
    st.sampled_from(["accept", "reject", "unsure"]),
    st.sampled_from(["bowel", "speech"]),
    st.integers(1, 2),
)


@given(st.lists(decisions, min_size=1, max_size=6))
def test_any_decisions_can_be_imported_reopened_and_undone(shirt, target, made):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = label_file(shirt, folder)
        changes = [decide(file, target, *decision) for decision in made]
        assert label_file(shirt, folder).labels == file.labels
        for entry in import_entries(shirt, ImportOptions(folder), print):
            own = file.on(entry.channel)
            assert entry.spans(["bowel"]).tolist() == own.truth(["bowel"]).tolist()
            reviewed_s = sum(end - start for start, end in own.reviewed)
            assert 20 - sum(end - start for start, end in entry.unannotated) == reviewed_s
        for change in reversed(changes):
            file.change(lambda _, change=change: Change(change.removed, change.added))
        assert not list(folder.glob("*.txt"))


def test_the_file_is_audacitys_and_names_the_reviewer(tmp_path, shirt, target):
    decide(label_file(shirt, tmp_path), target, 2, "unsure", channel=2)
    assert (tmp_path / "a.wav.reviewed.txt").read_text() == (
        "2.000000\t2.500000\tbowel? ch2 [by ann]\n"
        "2.000000\t2.500000\treviewed_for_bowel ch2 [by ann]\n"
    )


def test_two_workbenches_and_audacity_lose_nothing_of_each_other(tmp_path, shirt, target):
    first, second = label_file(shirt, tmp_path), label_file(shirt, tmp_path)
    decide(first, target, 1)
    decide(second, target, 3)
    with (tmp_path / "a.wav.reviewed.txt").open("a") as audacity:
        audacity.write("5.000000\t5.500000\tCloth ch1\r\n\\\t100.0\t-1.0\r\n")
    decide(first, target, 7)
    assert [label.onset_s for label in label_file(shirt, tmp_path).on(1).sounds] == [1, 3, 5, 7]


def test_a_recordings_own_labels_stay_whole_and_their_file_untouched(tmp_path, target):
    original = record_bursts(tmp_path / "a.wav").with_suffix(".txt")
    before = original.read_bytes()
    decide(label_file(tmp_path), target, 2, "reject")
    (entry,) = import_entries(tmp_path, ImportOptions(), print)
    assert (entry.spans()[:, 0].tolist(), len(entry.unannotated)) == ([5, 12, 16], 0)
    assert original.read_bytes() == before


def test_a_review_for_another_sound_decides_nothing(tmp_path, shirt, target):
    decide(label_file(shirt, tmp_path), target, 2, "reject")
    sound = open_sounds([shirt], tmp_path, (), "cough", print)[0][0]
    assert not len(LabelFile(sound, "cough", "cough").on(1).reviewed)


def test_a_replays_untouched_labels_are_not_taken_for_decisions(tmp_path, keen, somasound):
    unlabelled(tmp_path / "a.wav")
    somasound("replay", tmp_path, "--model", keen, "--out", tmp_path / "a.txt")
    record_bursts(tmp_path / "b.wav")
    (tmp_path / "broken.wav").write_text("no sound")
    warnings = []
    with detected(tmp_path, model=keen, warn=warnings.append) as workbench:
        waiting = workbench.next("random", workbench.target.own_limits, 100)
        assert [each["sound"] for each in waiting] == [0] * 4
        assert "own untouched output" in workbench.label_notes()[1]
    assert "broken.wav" in warnings[0]


def test_an_imported_folder_reopens_with_its_unlabelled_recordings(tmp_path, target, somasound):
    for name in "ab":
        unlabelled(tmp_path / f"{name}.wav")
    decide(label_file(tmp_path), target, 1)
    somasound("dataset", "import", tmp_path)
    decide(label_file(tmp_path), target, 3)
    assert len(open_sounds([tmp_path], None, (), "bowel", print)[0]) == 2
    assert len(label_file(tmp_path).on(1).sounds) == 2


@pytest.mark.parametrize("text", ["", "?!", "bowel ch2", "Reviewed", "ignore", "maybe?"])
def test_a_name_that_would_read_back_as_something_else_is_refused(text):
    with pytest.raises(SomasoundError, match="cannot name a sound"):
        kind_named(text)


def test_names_keep_their_words_and_lose_their_markup():
    assert kind_named("=Door <b>slam</b>\n") == "door_b_slam_b"
    assert reviewer_named("Zoë\t\"O'Neil]") == "Zoë O'Neil"
