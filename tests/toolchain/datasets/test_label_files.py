"""Label files of other programs, and what a table says against what its name suggests."""

import datetime
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from edge_runtime.errors import SomasoundError
from edge_runtime.spans import contains
from tests.toolchain.datasets.folders import load, record
from toolchain.datasets.label_files import read_labels
from toolchain.datasets.labels import Label, Labels
from toolchain.datasets.manifest import read_manifest, write_manifest

EVENTS = (Label(0.5, 0.75, "bowel"), Label(2, 2.5, "кашель"))


def events_by_name(folder, **options):
    return {entry.audio.name: entry.events for entry in load(folder, **options)[0]}


@pytest.mark.parametrize("word", ["кашель", "咳", "ğ", "râle", "βήχας", "Ж", "खाँसी"])
@pytest.mark.parametrize("rows", [1, 2, 7, 40])
def test_valid_utf8_is_utf8(tmp_path, word, rows):
    (tmp_path / "a.txt").write_text("".join(f"{n}\t{n}.5\t{word}\n" for n in range(rows)), "utf-8")
    assert {row.label.kind for row in read_labels(tmp_path / "a.txt")} == {word.casefold()}


def test_rows_go_to_the_recording_that_they_name(tmp_path):
    for name in ("a.wav", "b.wav"):
        record(tmp_path / name)
    (tmp_path / "a.csv").write_text("file,start,end\nb.wav,1,2\n")
    assert events_by_name(tmp_path) == {"b.wav": (Label(1, 2, "bowel"),)}
    (tmp_path / "b.txt").touch()
    (tmp_path / "a.csv").write_text("file,start,end\nc.wav,1,2\n")
    entries, warnings = load(tmp_path)
    assert [entry.audio.name for entry in entries] == ["b.wav"]
    assert "'c.wav' is not among the recordings" in warnings[0]


def test_a_name_that_two_folders_share_means_the_one_beside_the_table(tmp_path):
    for person, onset in (("p1", 1), ("p2", 2)):
        record(tmp_path / person / "x.wav")
        (tmp_path / person / "all.csv").write_text(f"file,start,end\nx.wav,{onset},3\n")
    assert [entry.events[0].onset_s for entry in load(tmp_path)[0]] == [1, 2]


def test_a_doubtful_column_can_be_named(tmp_path, somasound):
    record(tmp_path / "a.wav")
    (tmp_path / "a.csv").write_text("start,end,Art,Ort\n1,2,Husten,Hals\n")
    assert "'Art' or 'Ort'" in somasound("dataset", "import", tmp_path, check=False).stderr
    somasound("dataset", "import", tmp_path, "--label-column", "art")
    assert read_manifest(tmp_path)[0].events == (Label(1, 2, "husten"),)


def test_a_class_column_that_starts_empty_is_still_read(tmp_path):
    rows = "".join(f"{n},{n}.5,\n" for n in range(5000))
    (tmp_path / "a.csv").write_text(f"start,end,Tags\n{rows}6000,6001,cough\n")
    last = list(read_labels(tmp_path / "a.csv"))[-1]
    assert (last.label.kind, last.place) == ("cough", f"{tmp_path}/a.csv, line 5002")


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_text_grid_gives_its_intervals_that_have_text(tmp_path, form, encoding):
    path = record(tmp_path / "a.wav").with_suffix(".TextGrid")
    grid = textgrid.Textgrid(0, 4)
    grid.addTier(textgrid.IntervalTier("bowel", [(0.5, 0.75, "x")], 0, 4))
    grid.addTier(textgrid.PointTier("meal", [(1, "starts")], 0, 4))
    grid.addTier(textgrid.IntervalTier("throat", [(2, 2.5, "кашель")], 0, 4))
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), encoding)
    (entry,), warnings = load(tmp_path)
    assert entry.events == EVENTS and "1 point label" in warnings[0]
    assert load(tmp_path, label_column="Throat")[0][0].events == EVENTS[1:]


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
def test_a_text_grid_may_hold_exponents_but_not_be_cut_short(tmp_path, form):
    path = tmp_path / "a.TextGrid"
    grid = textgrid.Textgrid(0, 4)
    grid.addTier(textgrid.IntervalTier("gut", [(5e-05, 1, "bowel"), (2, 3, "cough")], 0, 4))
    grid.save(str(path), form, includeBlankSpaces=True)
    text = path.read_text()
    assert "5e-05" in text
    assert [row.label for row in read_labels(path)] == [
        Label(5e-05, 1, "bowel"),
        Label(2, 3, "cough"),
    ]
    path.write_text(text[: text.index('"bowel"') + len('"bowel"')])
    with pytest.raises(SomasoundError, match="fewer intervals than it says"):
        read_labels(path)


def test_an_elan_document_counts_from_its_recordings_start(tmp_path):
    record(tmp_path / "a b.wav")
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{ms}"/>'
        for n, ms in enumerate((400, 650, 1900, 2400))
    )
    annotations = "".join(
        f'<ANNOTATION><ALIGNABLE_ANNOTATION TIME_SLOT_REF1="t{n}" TIME_SLOT_REF2="t{n + 1}">'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
        for n, text in ((0, ""), (2, "кашель"))
    )
    (tmp_path / "session.eaf").write_text(
        '<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/x/a%20b.wav"'
        f' TIME_ORIGIN="100"/></HEADER><TIME_ORDER>{slots}</TIME_ORDER>'
        f'<TIER TIER_ID="default">{annotations}</TIER></ANNOTATION_DOCUMENT>',
        "utf-8",
    )
    assert events_by_name(tmp_path) == {"a b.wav": EVENTS}


def test_elan_may_give_the_kind_on_a_tier_that_depends_on_another(tmp_path):
    def save(parent_text, end='TIME_VALUE="2000"'):
        (tmp_path / "a.eaf").write_text(
            '<D><TIME_ORDER><TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="1000"/>'
            f'<TIME_SLOT TIME_SLOT_ID="t2" {end}/></TIME_ORDER>'
            '<TIER TIER_ID="type"><REF_ANNOTATION ANNOTATION_REF="a1">'
            "<ANNOTATION_VALUE>cough</ANNOTATION_VALUE></REF_ANNOTATION></TIER>"
            '<TIER TIER_ID="default">'
            '<ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">'
            f"<ANNOTATION_VALUE>{parent_text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></TIER></D>"
        )
        return tmp_path / "a.eaf"

    assert [row.label for row in read_labels(save("bowel"))] == [Label(1, 2, "bowel")]
    assert [row.label for row in read_labels(save(""), "type")] == [Label(1, 2, "cough")]
    with pytest.raises(SomasoundError, match="whether tier 'default' or 'type' gives the kind"):
        read_labels(save(""))
    with pytest.raises(SomasoundError, match="'bowel' has no start or no end"):
        read_labels(save("bowel", end=""))


def test_a_zero_or_a_dash_on_a_tier_is_not_the_tiers_sound(tmp_path):
    grid = textgrid.Textgrid(0, 3)
    grid.addTier(textgrid.IntervalTier("bowel", [(0, 1, "0"), (1, 2, "1"), (2, 3, "-")], 0, 3))
    grid.save(str(tmp_path / "a.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    assert [row.label.kind for row in read_labels(tmp_path / "a.TextGrid")] == ["0", "bowel"]


def regions():
    return [
        {"start": each.onset_s, "end": each.offset_s, "channel": 0, "labels": [each.kind.title()]}
        for each in EVENTS
    ]


def test_label_studio_gives_what_people_submitted(tmp_path):
    for name in ("a", "quiet", "skipped", "predicted"):
        record(tmp_path / f"{name}.wav")
    comment = {"start": 0.5, "end": 0.75, "text": ["loud"]}
    done = {"result": [{"value": value} for value in (*regions(), comment)]}
    tasks = [
        {"data": {"audio": "/data/upload/3/0a1b2c3d-a.wav"}, "annotations": [done]},
        {"data": {"url": "/data/local-files/?d=x/quiet.wav"}, "annotations": [{"result": []}]},
        {"data": {"audio": "skipped.wav"}, "annotations": [{"was_cancelled": True}]},
        {"data": {"audio": "predicted.wav"}, "annotations": [], "predictions": [done]},
    ]
    (tmp_path / "project.json").write_text(json.dumps(tasks))
    (tmp_path / "a.json").write_text('{"gain": 3}')
    assert events_by_name(tmp_path) == {"a.wav": EVENTS, "quiet.wav": ()}
    tasks[0]["annotations"].append({"result": []})
    (tmp_path / "project.json").write_text(json.dumps(tasks))
    with pytest.raises(SomasoundError, match=r"a\.wav: 2 annotations that differ"):
        load(tmp_path)
    minimal = [{"audio": "s3://bucket/a.wav", "annotation_id": 1, "label": regions()}]
    (tmp_path / "project.json").write_text(json.dumps(minimal))
    assert events_by_name(tmp_path) == {"a.wav": EVENTS}


def test_label_studio_may_give_a_region_its_kind_as_a_choice(tmp_path):
    def export(*values):
        annotation = {"result": [{"value": value} for value in values]}
        path = tmp_path / "project.json"
        path.write_text(json.dumps([{"data": {"audio": "a.wav"}, "annotations": [annotation]}]))
        return tuple(row.label for row in read_labels(path))

    first, second = {"start": 0.5, "end": 0.75}, {"start": 2, "end": 2.5}
    chosen = first | {"choices": ["bowel"]}, second | {"taxonomy": [["throat", "кашель"]]}
    assert export(first, *chosen) == EVENTS
    assert export(*regions(), first | {"choices": ["loud"]}) == EVENTS
    assert export(first | {"labels": ["Segment"]}, *chosen) == EVENTS
    assert (
        export(first | {"paragraphlabels": ["bowel"]}, second, second | {"text": ["кашель"]})
        == EVENTS
    )
    with pytest.raises(SomasoundError, match="about whole recordings"):
        export({"choices": ["cough"]})


@pytest.mark.parametrize("label", [{}, {"labels": ["Segment"]}])
@pytest.mark.parametrize("choices", ["cough", ["bowel", "cough"]])
def test_choices_that_json_min_parts_from_their_regions_are_refused(tmp_path, label, choices):
    path = tmp_path / "project.json"
    spans = [{"start": 0.5, "end": 0.75} | label, {"start": 2, "end": 2.5} | label]
    task = {"audio": "a.wav", "annotation_id": 1, "spans": spans}
    path.write_text(json.dumps([task | {"kind": choices}]))
    with pytest.raises(SomasoundError, match=r"which region is .* export the project as JSON"):
        read_labels(path)
    path.write_text(json.dumps([task | {"ward": "north"}]))
    assert len(read_labels(path)) == 2


def test_an_export_that_was_cut_off_is_named(tmp_path):
    record(tmp_path / "a.wav", "1\t2\tbowel\n")
    (tmp_path / "project.json").write_text('[{"data": {"audio": "b.wav"}, "annotations": [')
    (tmp_path / "settings.json").write_text('{"gain": 3}')
    (warning,) = load(tmp_path)[1]
    assert "project.json: not JSON" in warning


def test_ravens_times_through_several_files_need_their_offsets(tmp_path):
    record(tmp_path / "a.wav", seconds=4)
    record(tmp_path / "b.wav", seconds=12)

    def second_event(heading, first, second):
        header = f"Selection,Begin Time (s),End Time (s),Begin File{heading}"
        (tmp_path / "all.csv").write_text(f"{header}\n1,{first}\n2,{second}\n")
        return events_by_name(tmp_path)["b.wav"][0]

    with pytest.raises(SomasoundError, match="add the measurement File Offset"):
        second_event("", "1,2,a.wav", "5,6,b.wav")
    assert second_event(",File Offset (s)", "1,2,a.wav,1", "5,6,b.wav,1") == Label(1, 2, "bowel")
    assert second_event("", "1,2,a.wav", "3,6,b.wav") == Label(3, 6, "bowel")


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["start", "end", "label"], [1, 2, "cough"], [3, 4]):
        workbook.active.append(row)
    workbook.active.merge_cells("C2:C3")
    workbook.save(tmp_path / "a.xlsx")
    assert [row.label.kind for row in read_labels(tmp_path / "a.xlsx")] == ["cough", "cough"]


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def test_a_workbook_may_have_notes_clock_times_and_a_sheet_for_each_recording(tmp_path):
    for name in ("a.wav", "b.wav"):
        record(tmp_path / name)
    rows = [
        ["Study 4"],
        [],
        ["Start", "End", "Label"],
        [0.5, 0.75, "bowel"],
        [datetime.time(0, 0, 2), datetime.timedelta(seconds=2.5), "кашель"],
    ]
    save_workbook(tmp_path / "a.xlsx", notes=[["Labelled in spring"]], labels=rows)
    assert events_by_name(tmp_path) == {"a.wav": EVENTS}
    (tmp_path / "a.xlsx").unlink()
    save_workbook(tmp_path / "all.xlsx", a=rows, b=rows[:-1])
    save_workbook(tmp_path / "people.xlsx", people=[["file", "person"], ["a", 7], ["b", 8]])
    entries, warnings = load(tmp_path)
    assert [(e.person, e.events) for e in entries] == [("7", EVENTS), ("8", EVENTS[:1])]
    assert not warnings


@pytest.mark.parametrize("suffix", [".xlsx", ".TextGrid", ".eaf", ".json"])
@pytest.mark.parametrize("content", ["", "start,end\n1,2\n", "[" * 100_000, "[1]", "<a/>"])
def test_a_file_that_is_not_what_its_suffix_says_is_named(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_text(content)
    with pytest.raises(SomasoundError, match=f"a{suffix}: "):
        read_labels(tmp_path / f"a{suffix}")


CELLS = ["", "1", "2.5", "0:03", "start", "end", "duration", "label", "file", "a.wav", "ms", "x"]


@given(st.lists(st.lists(st.lists(st.sampled_from(CELLS), max_size=5), max_size=4), min_size=20))
def test_any_table_gives_labels_or_a_clear_error(tmp_path_factory, tables):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    for rows in tables:
        path.write_text("\n".join(map(",".join, rows)))
        try:
            assert all(np.isfinite(row.label[:2]).all() for row in read_labels(path) if row.label)
        except SomasoundError as error:
            assert str(error).startswith(str(path))


times = st.integers(0, 6).map(float)


@given(st.lists(st.builds(Label, times, times, st.sampled_from("ab"), st.booleans()), max_size=6))
def test_labels_as_arrays_behave_as_the_tuple_does(labels):
    labels = [label._replace(offset_s=label.onset_s + 1 + label.offset_s) for label in labels]
    arrays = Labels.of(labels)
    assert arrays == tuple(labels) and arrays.in_order() == tuple(sorted(labels))
    firm = sorted(label for label in labels if not label.tentative)
    clash = any(
        one.kind == other.kind and other.onset_s < one.offset_s
        for index, one in enumerate(firm)
        for other in firm[index + 1 :]
    )
    assert (arrays.first_overlap() is not None) == clash


SHIRT_REPLAYS = {
    "a.txt": "1\t1.5\tbowel ch2\n1.4\t2\tbowel ch3\n3\t3.5\tswallow ch1\n",
    "events.csv": "file,channel,kind,onset_s,offset_s,site,model\na.wav,2,bowel,1,1.5,stomach,m\n"
    "a.wav,3,bowel,1.4,2,abdomen,m\na.wav,1,swallow,3,3.5,neck,m\n",
}


@pytest.mark.parametrize("name", SHIRT_REPLAYS)
def test_a_sound_that_a_shirt_logged_once_is_not_background_next_door(tmp_path, name):
    record(tmp_path / "a.wav", channels=4)
    (tmp_path / name).write_text(SHIRT_REPLAYS[name])
    entries = read_manifest(write_manifest(load(tmp_path, channels=range(1, 5))[0], tmp_path))
    assert [entry.unannotated for entry in entries] == [
        (),  # The neck does not listen for bowel sounds.
        ((1.5, 2.05),),
        ((0.95, 1.4),),
        ((0.95, 2.05),),
    ]
    assert not contains(entries[1].unannotated_spans, [1.2, 3.2]).any()


def test_channels_that_were_each_labelled_keep_their_background(tmp_path):
    record(tmp_path / "a.wav", channels=2)
    (tmp_path / "a.csv").write_text("channel,start,end\n1,1,2\n2,3,4\n")
    assert [entry.unannotated for entry in load(tmp_path)[0]] == [(), ()]
