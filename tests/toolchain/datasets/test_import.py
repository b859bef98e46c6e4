import json
import shlex
import shutil

import numpy as np
import pytest
import soundfile

from edge_runtime.errors import SomasoundError
from toolchain.datasets.importing import ImportOptions, import_entries, with_splits
from toolchain.datasets.manifest import Label, read_manifest
from toolchain.datasets.rules import LabelRules
from toolchain.datasets.splits import DEFAULT_SHARES
from toolchain.datasets.summary import suspicions
from toolchain.datasets.tables import number

CLEAN = "0.5\t0.75\tbowel\n1.25\t1.5\tbowel?\n2\t2.5\tspeech\n3\t4\tunannotated\n"
EVENTS = (Label(0.5, 0.75, "bowel"), Label(1.25, 1.5, "bowel", True), Label(2, 2.5, "speech"))
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tAnnotation\n"


def record(path, labels=None, channels=1, seconds=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(str(path).encode())).normal(
        0, 0.01, (seconds * 2000, channels)
    )
    soundfile.write(path, noise, 2000)
    if labels is not None:
        path.with_suffix(".txt").write_text(labels)
    return path


def load(folder, **options):
    warnings = []
    return import_entries(folder, ImportOptions(**options), warnings.append), warnings


def each_line(template, text=CLEAN):
    rows = (line.split("\t") for line in text.splitlines())
    return "".join(template.format(*row, n=number) + "\n" for number, row in enumerate(rows, 1))


SAME_LABELS = {
    "clean": ("a.txt", CLEAN),
    "bom": ("a.txt", "\ufeff" + CLEAN),
    "utf-16": ("a.txt", CLEAN.encode("utf-16")),
    "windows-1252": ("a.txt", ("Darmgeräusche März\n" + CLEAN).encode("cp1252")),
    "crlf": ("a.txt", CLEAN.replace("\n", "\r\n")),
    "cr": ("a.txt", CLEAN.replace("\n", "\r")),
    "decimal commas": ("a.txt", CLEAN.replace(".", ",")),
    "semicolons": ("a.csv", CLEAN.replace(".", ",").replace("\t", ";")),
    "quoted commas": ("a.csv", each_line('"{}","{}",{}', CLEAN.replace(".", ","))),
    "spaces": ("a.txt", CLEAN.replace("\t", "   ")),
    "blank rows": ("a.txt", "\n" + CLEAN.replace("\n", "\n\t\t\n \n")),
    "frequency lines": ("a.txt", CLEAN.replace("\n", "\n\\\t-1.000000\t812.5\n")),
    "mixed case": ("A.TXT", CLEAN.title()),
    "unsorted": ("a.txt", "\n".join(reversed(CLEAN.splitlines()))),
    "no text": ("a.txt", CLEAN.replace("\tbowel?", "\t?").replace("\tbowel", "")),
    "the word tentative": ("a.txt", CLEAN.replace("?", " (Tentative)")),
    "a lone quote": ("a.txt", CLEAN.replace("speech", '"speech')),
    "units": ("a.txt", each_line("{} s\t{}s\t{}")),
    "durations": (
        "a.tsv",
        "onset\tduration\tlabel\n0.5\t0.25\n1.25\t0.25\t?\n2\t0.5\tspeech\n3\t1\tignore\n",
    ),
    "milliseconds": (
        "a.csv",
        "Start (ms),end_ms,label\n500,750\n1250,1500,?\n2000,2500,speech\n3000,4000,ignore\n",
    ),
    "clock times": ("a.txt", each_line("0:0{}\t00:00:0{}\t{}")),
    "title and header": ("a.csv", "Study 4, day 1\n\nLabel;END;Start\n" + each_line("{2};{1};{0}")),
    "raven": (
        "a.Table.1.selections.txt",
        RAVEN
        + each_line(
            "{n}\tWaveform 1\t1\t{0}\t{1}\t0\t{2}\n{n}\tSpectrogram 1\t1\t{0}\t{1}\t0\t{2}"
        ),
    ),
    "dcase": ("all.tsv", "filename\tonset\toffset\tevent_label\n" + each_line("a.wav\t{}\t{}\t{}")),
    "dcase without a header": ("meta.txt", each_line("audio\\A.WAV\t{}\t{}\t{}")),
    **{
        f"kinds under {heading}": ("a.csv", f"start,end,{heading}\n" + each_line("{},{},{}"))
        for heading in ("Common Name", "labels", "Call Type", "Tags", "Behavior", "Was war es")
    },
    "an empty class column first": (
        "a.csv",
        "start,end,Annotation,rater,Tags\n" + each_line("{},{},,ann,{}"),
    ),
    "a class by number and by name": (
        "a.csv",
        "start,end,class,category\n" + each_line("{},{},{n},{}"),
    ),
    "markers": (
        "a.csv",
        "Name\tStart\tDuration\tTime Format\tType\tDescription\n"
        "bowel\t0:00.500\t0:00.250\tdecimal\tCue\t\nbowel?\t0:01.250\t0:00.250\tdecimal\tCue\t\n"
        "speech\t0:02.000\t0:00.500\tdecimal\tCue\t\nignore\t0:03.000\t0:01.000\tdecimal\tCue\t\n",
    ),
    "a name beside the type": ("a.csv", "name,start,end,type\n" + each_line("e{n},{},{},{}")),
    "a pandas index": ("a.csv", ",t0,t1,label\n" + each_line("{n},{},{},{}")),
    "a pandas index, saved twice": (
        "a.csv",
        ",Unnamed: 0,t0,t1,label\n" + each_line("{n},{n},{},{},{}"),
    ),
    "pandas without headings": ("a.csv", ",0,1,2\n" + each_line("{n},{},{},{}")),
    "another language": ("a.csv", "Nr;Beginn;Ende;Art\n" + each_line("{n};{};{};{}")),
    "a header as a comment": ("a.txt", "# by ann\n# label end start\n" + each_line("{2} {1} {0}")),
    "a title with a comma": ("a.csv", "Study 4, day 1\n" + each_line("{},{},{}")),
    "a row of units": ("a.csv", "start,end,label\n(s),(s),\n" + each_line("{},{},{}")),
    "a score after the text": ("a.txt", each_line("{}\t{}\t{}\t0.9")),
    "elan": ("a.txt", each_line("default\t\t00:00:0{0}\t{0}\t00:00:0{1}\t{1}\t{2}")),
    "elan in milliseconds": (
        "a.txt",
        '"#file:///C:/a.wav -- offset: 0, duration: 00:00:04.000"\n\n'
        "bowel\tann\t500\t750\t250\t\nbowel\tann\t1250\t1500\t250\t?\n"
        "rest\tann\t2000\t2500\t500\tspeech\nrest\tann\t3000\t4000\t1000\tignore\n",
    ),
    "elan with a column for each tier": (
        "all.txt",
        "Begin Time - msec\tEnd Time - msec\tgut\tspeech\tFile\n500\t750\tbowel\t\ta.eaf\n"
        "1250\t1500\tbowel?\t\ta.eaf\n2000\t2500\t\tx\ta.eaf\n3000\t4000\tignore\t\ta.eaf\n",
    ),
    "elan with one tier": (
        "a.txt",
        "Begin Time - ss.msec\tEnd Time - ss.msec\tdefault\tcomments\n"
        + each_line("{}\t{}\t{}\tloud", CLEAN.replace("\tbowel\n", "\t\n")),
    ),
    "file names under any heading": (
        "all.csv",
        "Aufnahme,start,end,label\n" + each_line("a.mp3,{},{},{}"),
    ),
    "replay": (
        "events.csv",
        "file,channel,kind,onset_s,offset_s,score\n" + each_line("old/a.wav,1,{2},{0},{1},0.9"),
    ),
}


@pytest.mark.parametrize("variant", SAME_LABELS)
def test_labels_as_people_save_them_give_the_same_data_set(tmp_path, variant):
    name, content = SAME_LABELS[variant]
    record(tmp_path / "a.wav")
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (entry,), warnings = load(tmp_path)
    assert (entry.events, entry.unannotated, warnings) == (EVENTS, ((3, 4),), [])


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("1\t2\tbowel\n1.5\t3\tBowel\n", r"a.txt, line 2: .*1.5 to 3 s overlaps .*1 to 2 s"),
        ("\n2\t1\tbowel\n", "a.txt, line 2: .* is reversed"),
        ("3\t4.5\tbowel\n", "line 1: .* out of range: the recording runs from 0 to 4 s"),
        ("-1\t1\tbowel\n", "out of range"),
        ("1\t2\n2.5\tlater\n", "line 2: the offset is 'later'"),
        ("1.x\t2.5\n3\t3.5\n", "line 1: the onset is '1.x'"),
        ("1\tinf\n", "the offset is 'inf'"),
        ("1\t2\n3\n", "line 2: the offset is missing"),
        ("0,5,0,75,bowel\n", "both separators and decimal marks"),
        ("start,end,label\n0,5,0,75,bowel\n", "more cells than the header"),
        ("1\t2\tbowel ch2\n", "channel 2, but a.wav has 1"),
        ("1\t2\tbowel ch0\n", "channels count from 1"),
        ("Pegel;Beginn;Ende\n1;1,5;2,5\n", "line 1: .* 'Pegel', 'Beginn', 'Ende' are the start"),
        ("1;1,5;2,5\n", "line 1: three numbers"),
        ("0,1.5,2,bowel\n1,3.5,4,cough\n", "line 1: three numbers"),
        ("start,end,Art\n1,2,Husten\n", "line 1: no telling whether 'Art' gives the kind"),
        ("start,end,notes\n1,2,loud\n2,3,cough\n", "whether 'notes' gives the kind"),
        ("name,start,end,description\nm1,1,2,cough\n", "whether 'description' gives the kind"),
        ("name,start,end,Art\nann,1,2,SB\nann,2,3,MB\n", "whether 'name' or 'Art' gives"),
        ("start,end,bowel,cough\n1,2,1,0\n2,3,0,1\n", "whether 'bowel' or 'cough' gives"),
        ("start,end,type,tags\n1,2,bowel,cough\n", "whether 'type' or 'tags' gives"),
        ("start,end,type,name\n1,2,SB,ann\n2,3,MB,ann\n", "whether 'type' or 'name' gives"),
        ("start_sample,end_sample\n1,2\n", "line 1: no telling what 'start_sample' measures"),
        ("Beginn;Dauer (min)\n1;2\n", "line 1: no telling what"),
        ("start_ms;end_ms\n1.250;1.500\n", "1.250 ms may have decimals or thousands"),
        ("just some notes\n", "found no labels"),
        ("\0\0\1\0\0\0\2", "not a text table"),
    ],
)
def test_bad_labels_get_their_cause(tmp_path, labels, cause):
    record(tmp_path / "a.wav", labels)
    with pytest.raises(SomasoundError, match=cause):
        load(tmp_path)


@pytest.mark.parametrize("typed", ["1,234.5", "1.234,5", "1 234,5", "1\xa0234.5", "1234,5"])
def test_a_spreadsheet_may_group_thousands(typed):
    assert number(typed) == 1234.5


def test_a_person_whose_row_matches_nobody_is_pointed_out(tmp_path):
    record(tmp_path / "007/a.wav", "")
    (tmp_path / "people.csv").write_text("person,split\n7,test\n")  # A spreadsheet drops zeros.
    assert "of person '7'" in load(tmp_path, person_from="folder")[1][0]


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


def test_typing_slips_and_copied_recordings_are_pointed_out(tmp_path):
    record(tmp_path / "a.wav", "0\t0.5\tbowel\n1\t1.5\tbowel\n2\t2.5\tbowle\n3\t3.001\tbowel\n")
    shutil.copy(tmp_path / "a.wav", tmp_path / "b.wav")
    (tmp_path / "b.txt").touch()
    said = "\n".join(suspicions(load(tmp_path, person_from="file")[0]))
    for hint in ("'bowle'; is that 'bowel'?", "b.wav is a copy of", "under 2 ms"):
        assert hint in said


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


def test_a_replays_listening_time_is_not_taken_for_labels(tmp_path):
    record(tmp_path / "a.wav", CLEAN)
    record(tmp_path / "b.wav")
    coverage = "file,channel,state,onset_s,offset_s,site\nb.wav,1,usable,0,4,\n"
    (tmp_path / "day.coverage.csv").write_text(coverage)
    assert [entry.audio.name for entry in load(tmp_path)[0]] == ["a.wav"]
