"""The workbench in a real browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from edge_runtime.bundle import load_bundle
from tests.toolchain.evaluation.stand_ins import record_bursts
from tests.toolchain.review.rig import Served, unlabelled
from toolchain.datasets.importing import ImportOptions, import_entries

MARKUP = '<img src=x id="planted">'
GUTTER_PX = 58
COUNTS_PLAYS = """const start = AudioBufferSourceNode.prototype.start; window.plays = 0;
AudioBufferSourceNode.prototype.start = function () { window.plays += 1; start.call(this); };"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def tab(browser, served):
    """It fails if the page logs anything, or asks anyone but its own server."""
    served.wait_for_detection()
    page, noise = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", noise.append)
    page.on("request", lambda asked: asked.url.startswith(served.link) or noise.append(asked.url))
    page.add_init_script(COUNTS_PLAYS)
    page.goto(served.link)
    page.wait_for_selector("#timeline[data-shown]")
    yield page
    page.close()
    assert noise == []


def settled(page):
    page.wait_for_selector("#decision:not([aria-busy=true])")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def drag(page, from_s, to_s):
    _, start_s, end_s = map(float, page.get_attribute("#timeline", "data-shown").split())
    box = page.locator("#timeline").bounding_box()
    px_per_s = (box["width"] - GUTTER_PX) / (end_s - start_s)
    for time_s, button in ((from_s, page.mouse.down), (to_s, page.mouse.up)):
        page.mouse.move(box["x"] + GUTTER_PX + (time_s - start_s) * px_per_s, box["y"] + 100)
        button()
    settled(page)


def labels_in(folder):
    entries = import_entries(folder, ImportOptions(), print)
    return [label for entry in entries for label in entry.events]


def test_keys_give_a_precision_and_a_threshold_that_can_be_saved(tmp_path, browser, keen):
    for seed in range(4):
        unlabelled(tmp_path / f"{MARKUP}{seed}.wav", seed=seed)
    with Served(tmp_path, "--model", keen) as served, tab(browser, served) as page:
        press(page, "Enter", *"yyyyyynnu1")
        page.wait_for_function("() => window.plays > 0")
        asked = page.inner_text("#details")
        press(page, "n", "z")
        assert page.inner_text("#details") == asked
        page.keyboard.press("r")
        page.keyboard.type(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#precision")).to_contain_text("6 of 10 random events true; 1 more")
        expect(page.locator("#precision")).to_contain_text("31% to 83%")
        assert not page.locator("#planted").count() and MARKUP in page.inner_text("#recording")
        page.fill("#min-prominence", "30")
        page.click("#save-limits")
        expect(page.locator("#limits-saved")).to_contain_text("threshold-1.soma")
    kinds = sorted(label.kind + "?" * label.tentative for label in labels_in(tmp_path))
    assert kinds == [*["bowel"] * 6, "bowel?", "img_src_x_id_planted", "speech"]
    assert (
        load_bundle(next(tmp_path.glob("*.soma"))).description.settings["min_prominence_db"] == 30
    )


def test_labels_are_drawn_moved_and_deleted_in_two_tabs(tmp_path, browser, keen):
    def spans():
        return [round(time_s, 1) for label in labels_in(tmp_path) for time_s in label[:2]]

    served = Served(unlabelled(tmp_path / "a.wav"), "--model", keen)
    with served, tab(browser, served) as page, tab(browser, served) as other:
        drag(page, 3, 4)
        drag(other, 6.5, 6)
        assert spans() == [3, 4, 6, 6.5]
        drag(page, 3.5, 3.2)
        drag(page, 3.7, 4.4)
        assert spans() == [2.7, 4.4, 6, 6.5]
        press(page, "Delete")
        assert spans() == [6, 6.5]
        press(page, "z", "z", "Shift+Z", "0")
        assert spans() == [2.7, 4.4, 6, 6.5]
        expect(page.locator("#timeline")).to_have_attribute("data-shown", "0 0 20")


def test_whole_stretches_show_what_was_missed(tmp_path, browser, deaf):
    for seed in range(2):
        unlabelled(tmp_path / f"{seed}.wav", seed=seed)
    with Served(tmp_path, "--model", deaf) as served, tab(browser, served) as page:
        page.click("[data-queue=stretches]")
        settled(page)
        for _ in range(8):
            start_s = float(page.get_attribute("#timeline", "data-shown").split()[1])
            for soft_s in (12, 16):
                if start_s < soft_s < start_s + 5:
                    drag(page, soft_s, soft_s + 0.25)
            press(page, "a", "Enter")
        expect(page.locator("#recall")).to_contain_text("4 of 8 sounds found, in 8 stretches")
        expect(page.locator("#question")).to_contain_text("Nothing is waiting")


def test_an_evaluations_mistakes_open_and_can_be_corrected(tmp_path, browser, deaf, somasound):
    record_bursts(tmp_path / "day/a.wav", channels=2)
    somasound("evaluate", "day", "--model", deaf, "--out", "result.json", cwd=tmp_path)
    with Served(tmp_path / "result.json") as served, tab(browser, served) as page:
        press(page, "Enter")
        assert page.inner_text("#question") == "Missed, 1 of 2. Bowel sound?"
        press(page, "Enter", "n")
        page.set_viewport_size({"width": 320, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert [label.onset_s for label in labels_in(tmp_path / "day")] == [2, 5, 16]
