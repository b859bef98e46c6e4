"""The report in a real browser."""

import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from base_station.report import write_report
from base_station.report.axis import clock_axis
from base_station.report.units import duration, percent
from base_station.store.selection import Wanted
from base_station.store.store import Store
from benchmarks.diary import MODELS, Fault, describe, records, simulate_run, sync
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Coverage, Event, Mark

HOUR, RATE = 3600, 48_000
MARKUP = """<img src=x.png id="planted"> & 'quotes' {{ 7 * 7 }}</title></svg>"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Open a report, and fail if it logs anything or asks for anything but itself."""
    page, noise = browser.new_page(), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", noise.append)
    page.on("request", lambda request: request.is_navigation_request() or noise.append(request.url))

    def open_report(source):
        out = source.with_suffix(".html")
        write_report(source, out, Wanted(zone="UTC"))
        page.goto(out.as_uri())
        return page

    yield open_report
    page.close()
    assert noise == []


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("days") / "store.db", np.random.default_rng(0)
    with Store(path) as store:
        for day in (1, 2, 4):
            start = datetime(2026, 5, day, 8, tzinfo=UTC)
            faults = [Fault("paused", 0, 600), Fault("off_skin", HOUR, 2 * HOUR, [5])]
            truth = simulate_run(rng, start, 3 * HOUR, [HOUR], [HOUR], faults, 1500)
            sync(store, truth, anchored=day != 2)
    return path


def log_of(path, run_fields, *runs_records):
    with EventLog(path) as log:
        for its_records in runs_records:
            log.append(
                log.start_run(describe("boot", "").model_copy(update=run_fields)), its_records
            )
    return path


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_the_page_fits_a_desktop_a_phone_and_paper(opened, days):
    page = opened(days)
    for width in (1280, 768, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert not overflows(page), width
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 800})  # A4 within its margins
    assert not overflows(page)


def test_the_page_shows_the_figures_with_their_limits(opened, days):
    page, figures = opened(days), write_report(days, None, Wanted(zone="UTC"))
    for row, site in zip(page.locator("#sites tbody tr").all(), figures.sites, strict=True):
        cells = row.locator("th, td").all_inner_texts()
        assert cells[:3] == [site.microphone, f"{site.rate.per_hour:,.0f}", f"{site.rate.events:,}"]
    assert page.locator(".abdomen circle").count() == 6
    assert page.locator("#meals tbody tr").count() == 3
    worn = page.locator("#days tbody td:nth-child(2)").all_inner_texts()
    assert [" ".join(text.split()) for text in worn] == [
        *("2.8 to 5.7 h", "2.8 h", "0 to 2.9 h", "0 to 2.9 h", "2.8 to 5.7 h")
    ]
    lane = page.get_by_role("img", name="Bowel sounds", exact=True).first
    assert lane.locator("rect.unknown").bounding_box()["width"] > 0.8 * lane.bounding_box()["width"]
    assert "began after Fri 1 May 2026, 11:00 UTC" in page.inner_text("#undated")
    assert "trained on simulated sound" in page.inner_text("aside")
    text = page.inner_text("body")
    assert all(model.limits[0] in text for model in MODELS.values())
    assert "No murmur heard" in text
    assert "Clear clips needed to judge a person" in text and "murmur share" not in text
    assert "normal" not in text.lower()


def test_a_long_list_of_meals_moves_to_the_end(opened, tmp_path):
    presses = [Mark("meal", hour * HOUR * RATE) for hour in range(20)]
    page = opened(log_of(tmp_path / "log.db", {}, presses))
    assert page.locator("section:last-of-type #meals tbody tr").count() == 20


def test_quiet_time_is_drawn_differently_from_time_not_listened_to(opened, tmp_path):
    quiet_then_deaf = [
        Coverage(255, "usable", 0, 60 * RATE),
        Coverage(255, "dead", 60 * RATE, 80 * RATE),
    ]
    page = opened(log_of(tmp_path / "log.db", {}, quiet_then_deaf))
    lane = page.get_by_role("img", name="Bowel sounds", exact=True)
    whole, hatched = lane.bounding_box(), lane.locator("rect.off").bounding_box()
    assert (hatched["x"] - whole["x"]) / whole["width"] == pytest.approx(0.75, abs=0.01)
    assert hatched["width"] / whole["width"] == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("field", ["wearer", "recording"])
def test_names_with_markup_stay_text(opened, tmp_path, field):
    model = MODELS["bowel-id"].model_copy(
        update={"name": MARKUP, "limits": (MARKUP,), "figures": {MARKUP: 1}}
    )
    names = {field: MARKUP, "sites": (MARKUP,) * 8, "models": MODELS | {"bowel-id": model}}
    truth = simulate_run(np.random.default_rng(0), datetime.now(UTC), 60, presses_s=[5])
    odd = [Event(3, MARKUP, 0, 480, 1, -30, 200, "bowel-id"), Coverage(1, MARKUP, 0, 480)]
    page = opened(log_of(tmp_path / "log.db", names, [*records(truth), *odd], odd))
    assert page.locator("#planted, img").count() == 0
    assert MARKUP in page.inner_text("h1" if field == "wearer" else "#undated")
    assert MARKUP in page.inner_text("#models")


@pytest.mark.parametrize(
    "its_records",
    [
        [Coverage(255, "dead", 0, HOUR * RATE)],
        [Coverage(255, "usable", 0, 1)],
        [Coverage(255, "paused", 0, RATE), Mark("meal", RATE)],
        [Event(3, "bowel", 0, 480, 1, -30, 0, "bowel-id")],
    ],
)
def test_next_to_nothing_still_gives_a_sound_page(opened, tmp_path, its_records):
    text = opened(log_of(tmp_path / "log.db", {}, its_records)).inner_text("body")
    assert not {"nan", "inf", "None"} & set(text.replace("%", " ").split())


@settings(max_examples=100)
@given(st.floats(1.7e9, 1.9e9), st.floats(-1, 8), st.timezones())
def test_a_clock_axis_holds_any_stretch_in_any_zone(start_s, log_length, zone):
    end_s = start_s + 10**log_length
    axis = clock_axis(start_s, end_s, zone)
    assert axis.edges[0] <= start_s < end_s <= axis.edges[-1]
    assert (np.diff(axis.edges) > 0).all()
    assert len(axis.edges) <= 104
    assert 1 <= len(axis.ticks) <= 10


def test_rounding_never_hides_that_something_happened():
    assert [percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]
    spoken = [duration(seconds).split() for seconds in (0.04, 59.97, 3599, 5400)]
    assert spoken == [["40", "ms"], ["1", "min"], ["1", "h"], ["1", "h", "30", "min"]]
