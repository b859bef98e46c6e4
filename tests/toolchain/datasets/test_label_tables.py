"""Tables of labels as people save them, and those that leave a doubt."""

import pytest

from edge_runtime.errors import SomasoundError
from tests.toolchain.datasets.folders import CLEAN, EVENTS, load, record
from toolchain.datasets.kinds import target_kinds
from toolchain.datasets.manifest import Label
from toolchain.datasets.summary import suspicions
from toolchain.datasets.tables import number

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tAnnotation\n"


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
    "a column of units": (
        "a.csv",
        "start,end,Unit,label\n500,750,ms,\n1.25,1.5,s,?\n2000,2500,MSEC,speech\n3,4,sec,ignore\n",
    ),
    "a unit of something else": ("a.csv", "start,end,label,unit\n" + each_line("{},{},{},ICU")),
    "praat's table with its empty intervals": (
        "a.txt",
        "tmin\ttier\ttext\ttmax\n0\tgut\t?\t0.5\n" + each_line("{0}\tgut\t{2}\t{1}"),
    ),
    "a recording's length beside the times": (
        "a.csv",
        "length,start_t,finish_t,label\n" + each_line("4,{},{},{}"),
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
    "markers in samples, with their text as a description": (
        "a_markers.csv",
        "Name\tStart\tDuration\tTime Format\tType\tDescription\n"
        "Marker 01\t1000\t500\t2000 Hz\tCue\tbowel\nMarker 02\t2500\t500\t2000 Hz\tCue\tbowel?\n"
        "Marker 03\t4000\t1000\t2000 Hz\tCue\tspeech\n"
        "Marker 04\t6000\t2000\t2000 Hz\tCue\tignore\n",
    ),
    "sonic visualiser": (
        "a.csv",
        "TIME,VALUE,DURATION,LABEL\n0.5,0,0.25,\n1.25,1,0.25,?\n2,2,0.5,speech\n3,3,1,ignore\n",
    ),
    "an offset into the file": (
        "a.csv",
        "offset,duration,label\n0.5,0.25,\n1.25,0.25,?\n2,0.5,speech\n3,1,ignore\n",
    ),
    "birdnet": (
        "a.BirdNET.results.csv",
        "Start (s),End (s),Common name,Confidence\n" + each_line("{},{},{},0.9"),
    ),
    "a label beside the class": ("a.csv", "label,start,end,class\n" + each_line("e{n},{},{},{}")),
    "elan with its file's name and path": (
        "all.txt",
        each_line("default\t\t{}\t{}\t{}\ta.eaf\tC:\\study\\a.eaf"),
    ),
    "recordings under clip": ("all.csv", "clip,start,end,label\n" + each_line("a,{},{},{}")),
    "numbers under clip": ("a.csv", "clip,start,end,label\n" + each_line("{n},{},{},{}")),
    "a name beside the type": ("a.csv", "name,start,end,type\n" + each_line("e{n},{},{},{}")),
    "a pandas index": ("a.csv", ",t0,t1,label\n" + each_line("{n},{},{},{}")),
    "a pandas index, saved twice": (
        "a.csv",
        ",Unnamed: 0,t0,t1,label\n" + each_line("{n},{n},{},{},{}"),
    ),
    "pandas without headings": ("a.csv", ",0,1,2\n" + each_line("{n},{},{},{}")),
    "another language": ("a.csv", "Nr;Début;Fin;Bruit\n" + each_line("{n};{};{};{}")),
    "a header as a comment": ("a.txt", "# by ann\n# label end start\n" + each_line("{2} {1} {0}")),
    "a title with a comma": ("a.csv", "Study 4, day 1\n" + each_line("{},{},{}")),
    "a row of units": ("a.csv", "start,end,label\n(s),(s),\n" + each_line("{},{},{}")),
    "units twice": ("a.csv", "start (s),end (s),label\ns,s,\n" + each_line("{},{},{}")),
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
        ("Taso;Alku;Loppu\n1;1,5;2,5\n", "line 1: .* 'Taso', 'Alku', 'Loppu' are the start"),
        ("1;1,5;2,5\n", "line 1: three numbers"),
        ("0,1.5,2,bowel\n1,3.5,4,cough\n", "line 1: three numbers"),
        ("start,end,Art\n1,2,Husten\n", "line 1: no telling whether 'Art' gives the kind"),
        ("start,end,notes\n1,2,loud\n2,3,cough\n", "whether 'notes' gives the kind"),
        ("name,start,end,description\nm1,1,2,cough\n", "whether 'description' gives the kind"),
        ("name,start,end,Art\nann,1,2,SB\nann,2,3,MB\n", "whether 'name' or 'Art' gives"),
        ("start,end,bowel,cough\n1,2,1,0\n2,3,0,1\n", "whether 'bowel' or 'cough' gives"),
        ("start,end,type,tags\n1,2,bowel,cough\n", "whether 'type' or 'tags' gives"),
        ("start,end,type,name\n1,2,SB,ann\n2,3,MB,ann\n", "whether 'type' or 'name' gives"),
        ("start,end,Comment\n1,2,talking\n", "whether 'Comment' gives the kind"),
        ("start,end,category_id\n1,2,0\n2,3,1\n", "whether 'category_id' gives the kind"),
        ("start,end,is_cough\n1,2,True\n", "whether 'is_cough' gives the kind"),
        ("start,end,heard\n0,1,0\n1,2,1\n", "whether 'heard' gives the kind"),
        ("start,end,kind,label\n1,2,bowel,cough\n", "whether 'kind' or 'label' gives"),
        ("start,end,label,correct\n0,1,bowel,1\n1,2,bowel,0\n", "line 3: 'correct' says '0'"),
        ("centre,width\n1,2\n", "no telling what 'centre' measures"),
        ("centre,duration\n1,2\n", "found 'duration', but no column headed start"),
        ("time,value\n0.2,0.9\n", "found 'time', but no column headed end or duration"),
        ("Trial,Zeit,label\n1,1.5,bowel\n2,3.5,cough\n", "which of 'Trial', 'Zeit' are the start"),
        ("start,end,label,start,end,label\n1,2,bowel,3,4,cough\n", "not the only column"),
        ("start_min,start_s,end_min,end_s\n1,2,1,3\n", "'start_s' is not the only column"),
        ("1,1.5,100,900,bowel\n", "three numbers or more"),
        ('start,end,label\n1,2,"bowel\n3,4,cough\n', "line 2: .* check its quotes"),
        ("Behavior,Behavioral category,Time\nbowel,,1.5\n", "export aggregated events"),
        ("Begin Time (s),End Time (s),File Offset (s)\n5,6,1\n", "line 2: .* add .* Begin File"),
        ("start,end,unit\n1,2,samples\n", "line 2: its times are in 'samples'"),
        ("start,end,unit\n1,2,ms\n3,4,\n", "line 3: the unit is missing"),
        ("Start,Duration,Time Format\n00:01,00:01,CD 75 fps\n", "its times are in 'CD 75 fps'"),
        ("start_ms,end\n1,2\n", "only one of 'start_ms' and 'end' gives its unit"),
        ("# times in ms\nstart,end\n1,2\n", "above the labels says 'in ms'"),
        ("Unit: samples\n1\t2\n", "above the labels says 'Unit: samples'"),
        ("# onset, duration, label\n1\t2\tbowel\n", "above the labels says 'onset, dur'"),
        ("startIdx,endIdx\n1,2\n", "no telling what 'startIdx' measures"),
        ("Start (us),End (us)\n1,2\n", r"no telling what 'Start \(us\)' measures"),
        ("annotation_id,annotator,audio,lead_time\n1,1,a.wav,2.5\n", "export it as JSON"),
        ("start_sample,end_sample\n1,2\n", "line 1: no telling what 'start_sample' measures"),
        ("Alku;Kesto (min)\n1;2\n", "line 1: no telling what"),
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


def test_reapers_markers_are_points_and_its_numbers_and_colours_no_kinds(tmp_path):
    record(tmp_path / "a.wav")
    (tmp_path / "a.csv").write_text(
        "#,Name,Start,End,Length,Color\nM1,meal,0:00.500,,,\n"
        "R1,talk,0:01.000,0:01.500,0:00.500,FF0000\nR2,talk,0:02.000,0:03.000,0:01.000,00FF00\n"
    )
    (entry,), warnings = load(tmp_path)
    assert entry.events == (Label(1, 1.5, "talk"), Label(2, 3, "talk"))
    assert "1 point label" in warnings[0]


def test_classes_by_number_stay_apart_and_a_no_is_no_event(tmp_path):
    record(tmp_path / "a.wav", "start,end,label\n0,1,0\n1,2,1\n2,3,-1\n3,4,[]\n")
    entries, _ = load(tmp_path)
    assert [label.kind for label in entries[0].events] == ["0", "1", "minus_1", "none"]
    assert target_kinds(entries, {"bowel"}) == {"1", "minus_1"}


def test_two_kinds_in_one_cell_are_pointed_out(tmp_path):
    record(tmp_path / "a.wav", "1\t2\tbowel, speech\n")
    assert "1 label(s) say 'bowel_speech', which" in " ".join(suspicions(load(tmp_path)[0]))
