"""The worst mistakes, the page that shows them, and labels that are the model's own output."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from edge_runtime.errors import SomasoundError
from edge_runtime.log.records import Event
from tests.toolchain.evaluation.stand_ins import loudness_bundle, record_bursts
from toolchain.datasets.manifest import Entry
from toolchain.evaluation.judging import Judge
from toolchain.evaluation.models import judge_file
from toolchain.evaluation.replays import Replayed
from toolchain.evaluation.request import Request, evaluate
from toolchain.jobs import Workers

A4_TEXT_PX = 718  # 210 mm less two margins of 10 mm


def scored(labels, model):
    return evaluate(Request(labels, Judge(frozenset())), str(model), Workers(), print).result


@pytest.fixture(scope="module")
def saved(tmp_path_factory, somasound):
    """A model that misses the two soft bursts, on labels that lack the first loud one."""
    folder = tmp_path_factory.mktemp("mistakes")
    for person in ("a" * 70, "b"):
        labels = record_bursts(folder / f"{person}.wav").with_suffix(".txt")
        labels.write_text("".join(labels.read_text().splitlines(True)[1:]))
    somasound("dataset", "import", folder, "--person-from", "file")
    model = loudness_bundle(folder / "deaf.soma", hears_soft=False)
    outputs = ("--out", folder / "result.json", "--out", folder / "result.html")
    somasound("evaluate", folder, "--model", model, *outputs)
    return folder


def test_the_result_lists_the_longest_misses_and_the_false_events(saved):
    mistakes = json.loads((saved / "result.json").read_text())["mistakes"]
    assert [(each["type"], round(each["onset_s"])) for each in mistakes] == [
        *[("missed", 16)] * 2,
        *[("missed", 12)] * 2,
        *[("false", 2)] * 2,
    ]
    assert mistakes[0]["picture"] == {
        "start_s": 15,
        "end_s": 18,
        "labelled": [[16, 17]],
        "detected": [],
    }
    assert mistakes[-1]["score"] > 0.8


def test_the_page_fits_a4_and_a_phone_and_explains_itself(saved):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    overflowing = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto((saved / "result.html").as_uri())
        assert page.locator(".strip img").count() == 6
        assert "b.wav, channel 1, 16.00 to 17.00 s" in page.inner_text("body")
        counts = page.locator("tr", has_text="labelled events").first.inner_text()
        assert counts.split("\t") == ["labelled events", "6", "3", "0"]
        assert {"F1", "median, IQR"} <= set(page.locator("dt").all_inner_texts())
        page.set_viewport_size({"width": 320, "height": 600})
        assert page.eval_on_selector_all("html, .strip", overflowing) == 0
        page.emulate_media(media="print")
        page.set_viewport_size({"width": A4_TEXT_PX, "height": 1000})
        assert page.eval_on_selector_all("html, figure", overflowing) == 0


@pytest.mark.parametrize("out", ["a.txt", "events.csv"])
def test_a_models_own_output_is_refused_until_someone_has_reviewed_it(tmp_path, somasound, out):
    model, day = loudness_bundle(tmp_path / "keen.soma"), tmp_path / "day"
    record_bursts(day / "a.wav").with_suffix(".txt").unlink()
    somasound("replay", day, "--model", model, "--out", day / out)
    record_bursts(day / "corrected.wav")
    with pytest.raises(SomasoundError, match=r"a\.wav are this model's own untouched output"):
        scored(day, model)
    if out == "a.txt":
        with (day / out).open("a") as labels:
            labels.write("0\t10\treviewed\n")
        assert scored(day, model).overall["labelled"] == 2 + 4


def test_only_prominent_events_are_judged(tmp_path):
    entry = Entry(audio=tmp_path / "a.wav", duration_s=10, person="a", events=[(1, 2, "bowel")])
    events = [
        Event(1, "bowel", second * 48_000, (second + 1) * 48_000, 1, 0, 0, "m", prominence_db=db)
        for second, db in ((1, 20), (5, 19))
    ]
    judges = (Judge(frozenset(["bowel"]), with_snr=False, min_prominence_db=db) for db in (19, 20))
    heard = [judge_file([Replayed(entry, events, 0)], judge) for judge in judges]
    assert [each.judged[0].tally.precision for each in heard] == [0.5, 1]
