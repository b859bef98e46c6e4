"""The layouts of Kaggle's bowel sounds and of CirCor."""

from tests.toolchain.datasets.folders import load, record
from toolchain.datasets.manifest import Label


def test_kaggle_people_are_the_letters_and_labels_are_cut_at_the_clips_end(tmp_path):
    for name, rows in (("0_a", "0.1,0.2,9,9,NaN\n1.99,2.01,9,9,NaN\n"), ("1_a", ""), ("0_b", "")):
        record(tmp_path / f"{name}.wav", seconds=2)
        (tmp_path / f"{name}.csv").write_text("start,end,fmin,fmax,category\n" + rows)
    entries, _ = load(tmp_path)
    assert [entry.person for entry in entries] == ["a", "b", "a"]
    assert entries[0].events == (Label(0.1, 0.2, "bowel"), Label(1.99, 2, "bowel"))
    assert "NC" in entries[0].credit


def test_circor_joins_repeat_visits_and_labels_only_where_the_murmur_was_heard(tmp_path):
    (tmp_path / "training_data.csv").write_text(
        "Patient ID,Murmur,Murmur locations,Systolic murmur grading,Diastolic murmur grading,"
        "Additional ID\n9,Present,TV,III/VI,nan,10.0\n10,Present,AV,nan,I/IV,9\n"
        "11,Absent,nan,nan,nan,nan\n12,Unknown,nan,nan,nan,nan\n"
    )
    for name in ("9_TV_1.wav", "9_AV.wav", "10_AV.flac", "11_MV.wav", "12_MV.wav"):
        audio = record(tmp_path / "training_data" / name)
        audio.with_suffix(".tsv").write_text(
            "0\t1\t0\n1\t1.1\t1\n1.1\t1.4\t2\n1.4\t1.5\t3\n1.5\t4\t0\n"
        )
    entries = {entry.audio.stem: entry for entry in load(tmp_path)[0]}
    assert {name: (entry.person, entry.clip_label) for name, entry in entries.items()} == {
        "9_TV_1": ("9", "murmur_loud"),
        "9_AV": ("9", None),
        "10_AV": ("9", "murmur_soft"),
        "11_MV": ("11", "heart_normal"),
        "12_MV": ("12", None),
    }
    assert entries["9_AV"].events == (Label(1, 1.1, "s1"), Label(1.4, 1.5, "s2"))
    assert entries["9_AV"].unannotated == ((0, 1), (1.5, 4))


def test_the_real_data_sets_import(shared):
    circor, warnings = load(shared / "data/heart/circor")
    assert (len(circor), len({entry.person for entry in circor}), warnings) == (1198, 334, [])
    (clip,), _ = load(shared / "data/bowel/nowak")
    assert (len(clip.events), clip.events[-1].offset_s) == (4, 2)
