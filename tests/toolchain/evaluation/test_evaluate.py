import json
import shutil
from functools import partial

import numpy as np
import pytest
import soundfile

from edge_runtime.errors import SomasoundError
from tests.toolchain.evaluation.stand_ins import RATE_HZ, loudness_bundle, record_bursts
from toolchain.datasets.importing import ImportOptions, import_entries, with_splits
from toolchain.datasets.labels import Labels
from toolchain.datasets.manifest import Entry, read_manifest, write_manifest
from toolchain.datasets.splits import DEFAULT_SHARES
from toolchain.evaluation.comparison import compare
from toolchain.evaluation.folds import Fold, FoldPlan, cross_validate
from toolchain.evaluation.judging import Judge
from toolchain.evaluation.outputs import check_outputs, write_outputs
from toolchain.evaluation.request import Request, evaluate
from toolchain.jobs import Workers


@pytest.fixture
def keen(tmp_path):
    return loudness_bundle(tmp_path / "keen.soma")


@pytest.fixture
def deaf(tmp_path):
    return loudness_bundle(tmp_path / "deaf.soma", hears_soft=False)


@pytest.fixture
def study(tmp_path):
    """Four people in two groups. The patients' loud bursts were never labelled."""
    folder = tmp_path / "study"
    rows = ["file,person,group,site"]
    for seed, person in enumerate("abcd"):
        labels = record_bursts(folder / f"{person}.wav", seed=seed).with_suffix(".txt")
        if person in "cd":
            labels.write_text("".join(labels.read_text().splitlines(True)[2:]))
        group = "patient" if person in "cd" else "healthy"
        rows.append(f"{person}.wav,<i>{person},{group},{'stomach' if seed else 'lower_left'}")
    (folder / "people.csv").write_text("\n".join(rows))
    write_manifest(
        with_splits(import_entries(folder, ImportOptions(), print), DEFAULT_SHARES, 0), folder
    )
    return folder


def evaluation(labels, subject, *, kinds=(), tentative="background", **request):
    asked = Request(labels, Judge(frozenset(kinds), tentative), **request)
    return evaluate(asked, subject and str(subject), Workers(), print)


def scored(*arguments, **options):
    return evaluation(*arguments, **options).result


def test_a_bundle_is_scored_by_person_group_and_site(study, keen):
    result = scored(study, keen, split="all")
    healthy, patient = (result.groups[group]["overall"] for group in ("healthy", "patient"))
    assert (healthy["event_f1"], healthy["false_per_hour"]) == (1, 0)
    assert healthy["f1"] > 0.97
    assert patient["false_per_hour"] == pytest.approx(360)
    assert patient["precision"] == pytest.approx(1.25 / 2, abs=0.03)
    assert result.over_people["false_per_hour"] == pytest.approx(
        {"median": 180, "iqr": 360, "q1": 0, "q3": 360}
    )
    assert {site: part["people"] for site, part in result.sites.items()} == {
        "lower_left": 1,
        "stomach": 3,
    }
    assert "The model was trained on simulated sound." in result.notes


def test_only_the_test_split_is_scored_by_default(study, keen):
    held_out = {entry.person for entry in read_manifest(study) if entry.split == "test"}
    assert set(scored(study, keen).people) == held_out


def test_curves_show_that_a_deaf_model_misses_soft_and_long_events(tmp_path, deaf):
    curves = scored(record_bursts(tmp_path / "a.wav", channels=2), deaf).curves
    by_snr = {point["min_snr_db"]: point for point in curves["snr"]}
    # The soft bursts' segment stands 17 dB over the noise, the loud ones' far more.
    assert [by_snr[db]["segments"] for db in (15, 20, 30)] == [2, 1, 1]
    assert (by_snr[15]["recall"], by_snr[20]["recall"]) == pytest.approx((0.375, 1), abs=0.02)
    by_duration = {point["min_duration_s"]: point["recall"] for point in curves["duration"]}
    assert (by_duration[0.3], by_duration[1]) == pytest.approx((1 / 3, 0), abs=0.02)


def test_the_duration_curve_starts_at_the_overall_figures(tmp_path):
    (tmp_path / "a.txt").write_text("1\t3\n5\t5.5\n7\t8\n2.5\t6\tunannotated\n")
    (tmp_path / "b.txt").write_text("2\t4\n5.8\t7.5\n9\t9.1\n")
    result = scored(tmp_path / "a.txt", tmp_path / "b.txt")
    first = result.curves["duration"][0]
    assert first.pop("min_duration_s") == 0
    assert first == pytest.approx({name: result.overall[name] for name in first})


def test_precision_over_event_ratio_passes_through_the_measured_one(tmp_path, keen):
    audio = record_bursts(tmp_path / "a.wav")
    audio.with_suffix(".txt").write_text("2\t2.5\n16\t17\n18\t18.5\n")  # a tenth of the time
    result = scored(audio, keen)
    precision = {point["event_ratio"]: point["precision"] for point in result.curves["event_ratio"]}
    assert precision[0.1] == pytest.approx(result.overall["precision"])
    assert precision[0.001] < 0.05 < 0.9 < precision[0.6]


def test_labels_in_dead_time_are_missed_and_false_events_are_per_usable_hour(tmp_path, keen):
    path = record_bursts(tmp_path / "a.wav")
    audio, _ = soundfile.read(path)
    audio[10 * RATE_HZ :] = 2  # clipped
    soundfile.write(path, audio * 2, RATE_HZ, "FLOAT")
    path.with_suffix(".txt").write_text("2\t2.5\n16\t17\n")
    overall = scored(path, keen).overall
    assert overall["unusable_hours"] == pytest.approx(10 / 3600)
    assert (overall["found_share"], overall["false_per_hour"]) == pytest.approx((0.5, 360))


def test_a_replays_csv_scores_exactly_as_its_model_does(tmp_path, study, keen, somasound):
    somasound("replay", "study", "--model", keen, "--out", "events.csv", cwd=tmp_path)
    from_table = scored(study, tmp_path / "events.csv", split="all")
    assert from_table.overall == pytest.approx(scored(study, keen, split="all").overall)


def test_the_testers_loop(tmp_path, keen, deaf, somasound):
    run = partial(somasound, cwd=tmp_path)
    for name, channels in (("mono", 1), ("shirt", 3)):
        record_bursts(tmp_path / "day" / f"{name}.wav", channels).with_suffix(".txt").unlink()
    run("replay", "day", "--model", deaf, "--format", "audacity", "--out", "day")
    with pytest.raises(SomasoundError, match="own untouched output"):
        scored(tmp_path / "day", deaf)
    for name, text in (("mono", ""), ("shirt", "Bowel ch3")):
        with (tmp_path / "day" / f"{name}.txt").open("a") as corrected:
            corrected.write(f"12.000000\t12.250000\t{text}\n\\\t300.0\t-1.0\n16\t17\t{text}\n")
    run("dataset", "import", "day", "--channels", "all")
    run("evaluate", "day", "--model", keen, "--out", "saved.json", "--out", "saved.html")
    saved = json.loads((tmp_path / "saved.json").read_text())
    assert (saved["overall"]["labelled"], saved["overall"]["event_f1"]) == (8, 1)
    assert len(saved["channels"]) == 4
    worse = run("evaluate", "day", "--model", deaf, "--baseline", "saved.json", check=False)
    assert worse.returncode == 3
    assert "event_f1 went from 1.000 to 0.667" in worse.stderr


def test_a_baseline_passes_equal_or_better_models_on_the_same_labels_only(study, keen, deaf):
    good, poor = (scored(study / "a.wav", model) for model in (keen, deaf))
    assert not any(change.worse for change in compare(good, good, 0) + compare(good, poor, 0))
    assert not any(change.worse for change in compare(poor, good, 0.6))
    noisy = good.model_copy(update={"overall": good.overall | {"false_per_hour": 5}})
    assert [change.figure for change in compare(noisy, good, 0.01) if change.worse] == [
        "false_per_hour"
    ]
    with pytest.raises(SomasoundError, match="other recordings or labels"):
        compare(scored(study / "c.wav", keen), good, 0)


def test_two_label_files_need_no_audio(tmp_path):
    first, second = tmp_path / "first.txt", tmp_path / "second.csv"
    first.write_text("1\t2\tbowel\n4\t5\tbowel?\n7\t8\tspeech\n")
    second.write_text("start;end;label\n1,5;2;BS\n4;5;BS\n7;8;speech\n")
    overall = scored(first, second).overall
    assert (overall["f1"], overall["kappa"], overall["false_per_hour"]) == (0.4, None, None)
    overall = scored(first, second, duration_s=10).overall
    assert (overall["kappa"], overall["false_per_hour"]) == pytest.approx((7 / 22, 360))
    assert scored(first, second, tentative="ignore").overall["f1"] == pytest.approx(2 / 3)
    assert scored(first, second, tentative="event").overall["f1"] == pytest.approx(6 / 7)
    with pytest.raises(SomasoundError, match="no label is of the kind 's1'"):
        scored(first, second, kinds=["S1"])


def test_two_tables_are_matched_by_file_and_channel(tmp_path):
    first, second = tmp_path / "first.tsv", tmp_path / "second.csv"
    first.write_text("a.wav\t1\t2\tbowel\nb.wav\t1\t2\tbowel\n")
    second.write_text(
        "file,channel,kind,onset_s,offset_s\nx/a.wav,1,bowel,1,2\nx/b.wav,2,bowel,1,2\n"
        "x/c.wav,1,bowel,1,2\nx/a.wav,1,swallow,3,4\n"
    )
    overall = scored(first, second).overall
    assert (overall["precision"], overall["recall"]) == pytest.approx((1 / 3, 1 / 2))


def test_a_model_is_never_scored_on_a_guessed_channel(tmp_path, keen):
    labels = record_bursts(tmp_path / "a.wav", channels=2).with_suffix(".txt")
    assert scored(labels, keen).overall["event_f1"] == 1
    labels.write_text("2\t2.5\tbowel\n")
    with pytest.raises(SomasoundError, match="this label names none"):
        scored(labels, keen)


def test_a_swallow_model_adds_its_papers_tables_and_guards_them(tmp_path):
    audio = record_bursts(tmp_path / "a.wav")
    audio.with_suffix(".txt").write_text("2\t2.5\tswallow\n16\t17\tspeech\n")
    result, blocks = evaluation(audio, "swallow-gmm")
    assert result.overall["labelled"] == 1
    assert "Detection" in [getattr(block, "caption", "") for block in blocks]
    assert {"f1"} < set(result.guarded) <= set(result.overall)


def test_detections_for_other_recordings_are_refused(tmp_path, study):
    (tmp_path / "other.tsv").write_text("z.wav\t1\t2\tbowel\n")
    with pytest.raises(SomasoundError, match="none of its labels is for these recordings"):
        scored(study, tmp_path / "other.tsv")


def test_a_recording_that_changed_since_its_import_is_refused(study, keen):
    soundfile.write(study / "a.wav", [0.1] * RATE_HZ, RATE_HZ)
    with pytest.raises(SomasoundError, match=r"a\.wav lasts 1\.00 s, but the manifest says 20"):
        scored(study, keen, split="all")


def test_the_page_stands_alone_and_keeps_names_as_text(tmp_path, study, keen):
    write_outputs(evaluation(study, keen, split="all"), [tmp_path / "page.html"])
    page = (tmp_path / "page.html").read_text()
    assert page.count('src="data:image/svg+xml') == 5
    assert page.count('src="data:') == page.count("src=")
    assert "&lt;i&gt;a" in page and "<i>" not in page and "<b>" not in page


def test_outputs_never_replace_inputs(study):
    for out, baseline, cause in (
        (study / "manifest.json", None, "no earlier evaluation"),
        (study / "a.txt", None, "end the name in"),
        (study / "manifest.json", study / "manifest.json", "overwrite the baseline"),
    ):
        with pytest.raises(SomasoundError, match=cause):
            check_outputs([out], baseline)


def test_each_fold_is_scored_by_its_own_model_and_kept_ones_are_reused(tmp_path, study):
    trained_on = []

    def train(entries, out):
        trained_on.append({entry.person for entry in entries})
        loudness_bundle(out, hears_soft="<i>a" in trained_on[-1])

    plan = FoldPlan(train, "loudness", count=None, keep=tmp_path / "folds")
    judge = Judge(frozenset(["bowel"]))
    run = partial(cross_validate, plan, read_manifest(study), "study", judge, Workers())
    result = run().result
    assert [own["found_share"] for own in result.people.values()] == [0.5, 1, 1, 1]
    for people, fold in zip(trained_on, result.folds, strict=True):
        assert set(result.people) - people == set(fold["people"])
    assert run().result == result
    assert len(trained_on) == 4


def test_a_kept_fold_is_trained_again_after_one_of_many_labels_is_corrected(tmp_path):
    trainings = []

    def train(entries, out):
        trainings.append(entries)
        loudness_bundle(out)

    plan = FoldPlan(train, "loudness", count=None, keep=tmp_path)
    spans = np.arange(4000.0).reshape(-1, 2)
    for shift_s in (0, 0, 0.5):
        spans[1000] += shift_s
        entry = Entry(audio="a.wav", duration_s=4000, person="a", events=Labels.of_kind("x", spans))
        plan.model_for(Fold(training=[entry], held_out=[]))
    assert len(trainings) == 2


def test_labels_of_coughs_alone_are_scored_as_coughs(tmp_path):
    labels = record_bursts(tmp_path / "a.wav").with_suffix(".txt")
    labels.write_text("1\t2\tcough\n5\t6\tspeech\n")
    assert evaluation(labels, None).result.subject.startswith("cough")
    (tmp_path / "second.txt").write_text("1\t1.5\tcough\n5\t6\tspeech\n")
    assert evaluation(labels, tmp_path / "second.txt").result.overall["recall"] == 0.5


@pytest.mark.parametrize("detections", ["events.csv", "labels"])
def test_namesakes_in_other_peoples_folders_are_not_scored_as_one(tmp_path, detections):
    folder, table = tmp_path / "study", ["file,onset_s,offset_s"]
    for seed in range(3):
        labels = f"{seed}\t{seed}.5\n"
        record_bursts(folder / f"p{seed}/a.wav", seed=seed).with_suffix(".txt").write_text(labels)
        (tmp_path / f"labels/p{seed}").mkdir(parents=True)
        (tmp_path / f"labels/p{seed}/a.txt").write_text(labels)
        table.append(f"study/p{seed}/a.wav,{seed},{seed}.5")
    (tmp_path / "events.csv").write_text("\n".join(table))
    options = ImportOptions(person_from="folder")
    write_manifest(with_splits(import_entries(folder, options, print), DEFAULT_SHARES, 0), folder)
    overall = scored(folder, tmp_path / detections).overall
    assert (overall["detected"], overall["f1"]) == (1, 1)

    shutil.copytree(folder / "p1", tmp_path / "copy")
    for source in (folder / "p1", tmp_path / "copy"):
        (entry,) = import_entries(source, ImportOptions(tmp_path / "events.csv"), print)
        assert entry.events == ((1, 1.5, "bowel", False),)


def test_a_shirts_heart_clips_do_not_hide_missed_bowel_sounds(tmp_path):
    clips = "0\t10\theart_normal ch2\n1\t2\tswallow ch1\n"
    (tmp_path / "first.txt").write_text(clips + "1\t1.1\tbowel ch3\n")
    (tmp_path / "second.txt").write_text(clips + "5\t5.1\tbowel ch3\n")
    assert scored(tmp_path / "first.txt", tmp_path / "second.txt").overall["f1"] == 0


def test_a_second_set_with_no_bowel_sound_has_missed_them_all(tmp_path):
    (tmp_path / "first.txt").write_text("1\t1.1\tbowel ch3\n")
    (tmp_path / "second.txt").write_text("0\t10\theart_normal ch2\n1\t2\tswallow ch1\n")
    overall = scored(tmp_path / "first.txt", tmp_path / "second.txt").overall
    assert (overall["labelled"], overall["detected"], overall["recall"]) == (1, 0, 0)


def test_a_heart_model_is_refused_on_data_that_cannot_score_it(study, tmp_path):
    with pytest.raises(SomasoundError, match="nothing to score heart sounds by"):
        scored(study, "heart")
    labels = record_bursts(tmp_path / "chest.wav").with_suffix(".txt")
    soundfile.write(tmp_path / "chest.wav", [0.0] * 9 * RATE_HZ, RATE_HZ)
    labels.write_text("1\t1.1\ts1\n")
    with pytest.raises(SomasoundError, match="needs 10 s"):
        scored(labels, "heart")


def test_an_unwritable_result_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SomasoundError, match="cannot be written"):
        check_outputs([tmp_path / "file/new/result.json"], None)
