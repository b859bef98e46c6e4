"""The report in a real browser."""

import re
import shlex
import shutil
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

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

    def open_report(source, **wanted):
        out = source.with_suffix(".html")
        write_report(source, out, Wanted(**{"zone": "UTC"} | wanted))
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
            coughs_s = [HOUR + 2, HOUR + 10, 2.5 * HOUR]
            truth = simulate_run(rng, start, 3 * HOUR, [HOUR], [HOUR], faults, 1500, coughs_s)
            sync(store, truth, anchored=day != 2)
    return path


def log_of(path, run_fields, *runs_records):
    with EventLog(path) as log:
        for its_records in runs_records:
            log.append(
                log.start_run(describe("boot", "").model_copy(update=run_fields)), its_records
            )
    return path


# Text that lies over other text or beyond the page, and cells that are not shown.
LAYOUT_FAULTS = """() => {
  document.querySelectorAll("details").forEach(each => each.open = true);
  const faults = [], boxes = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, range = new Range(), text = node.data.trim();
    if (!text || node.parentElement.closest("title, .on-screen, .stacks thead")) continue;
    range.selectNode(node);
    const own = [...range.getClientRects()].filter(box => box.width > 0);
    if (!own.length) faults.push(`dropped: ${text}`);
    boxes.push(...own.map(box => ({box, text})));
  }
  boxes.sort((a, b) => a.box.top - b.box.top).forEach(({box, text}, index) => {
    if (box.left < 0 || box.right > innerWidth) faults.push(`beyond the page: ${text}`);
    for (let i = index + 1; i < boxes.length && boxes[i].box.top < box.bottom - 4; i++) {
      const other = boxes[i].box;
      if (Math.min(box.right, other.right) - Math.max(box.left, other.left) > 0.5)
        faults.push(`${text} overlaps ${boxes[i].text}`);
    }
  });
  if (document.documentElement.scrollWidth > innerWidth) faults.push("scrolls sideways");
  return faults.slice(0, 9);
}"""
LONG_NAME = "visits/2026-05-04/participant_0042/abdomen_lower_right_after_breakfast's.flac"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "log.db"
    for seed, name in enumerate([LONG_NAME, "-b.wav"]):
        truth = simulate_run(np.random.default_rng(seed), datetime.now(UTC), 50, presses_s=[5])
        log_of(path, {"recording": name}, records(truth))
    return path


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    path, start = (
        tmp_path_factory.mktemp("minute") / "store.db",
        datetime(2026, 5, 1, 8, tzinfo=UTC),
    )
    with Store(path) as store:
        sync(store, simulate_run(np.random.default_rng(0), start, 80, presses_s=[5]))
    return path


@pytest.mark.parametrize("source", ["days", "files", "minute"])
def test_nothing_is_dropped_or_overlaps_on_a_phone_a_desktop_or_paper(opened, source, request):
    page = opened(request.getfixturevalue(source))
    for width in (320, 390, 740, 930, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(LAYOUT_FAULTS) == [], width
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 800})  # A4 within its margins
    assert page.evaluate(LAYOUT_FAULTS) == []


def test_a_day_and_an_hour_open_from_the_keyboard_with_their_numbers(opened, days):
    page = opened(days)
    hour = write_report(days, None, Wanted(None, "2026-05-04T10:00", "2026-05-04T11:00", "UTC"))
    day = page.locator("details:has(#day-2026-05-04)")
    row = day.locator("tr", has=page.get_by_text("10:00", exact=True))
    microphones = row.locator("+ tr")
    assert not row.is_visible()
    page.focus("#day-2026-05-04")
    page.keyboard.press("Enter")
    tasks = hour.total.tasks
    assert [" ".join(text.split()) for text in row.locator("td").all_inner_texts()] == [
        *("1.0 h", f"{tasks['bowel'].per_hour:,.0f}", f"{tasks['swallow'].events}", "1"),
        f"{hour.total.heart.median_bpm:.0f}",
    ]
    assert not microphones.is_visible()
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert f"bowel sounds {hour.sites[0].rate.events} (" in microphones.inner_text()
    assert microphones.is_visible()
    assert "too few sites" in day.locator("tr", has=page.get_by_text("09:00")).inner_text()


def test_a_replay_lists_each_files_events_and_how_to_open_them(opened, files):
    page, figures = opened(files), write_report(files, None, Wanted(zone="UTC"))
    for listing, file in zip(page.locator("#events details").all(), figures.undated, strict=True):
        listing.locator("summary").click()
        events = sum(rate.events for rate in file.figures.tasks.values())
        assert listing.locator("tbody tr:visible").count() == events > 5
    commands = [shlex.split(text) for text in page.locator("#events pre").all_inner_texts()]
    assert commands[0] == ["somasound", "review", LONG_NAME, "--task", "swallow", "--channels", "1"]
    assert commands[-1][2:] == ["./-b.wav", "--task", "bowel", "--channels", "3,4,5,6,7,8"]
    assert "Heard in 0 of 2" in page.inner_text("#murmur")


def test_one_day_of_murmur_shows_in_the_first_screen_of_a_quiet_week(opened, tmp_path):
    with Store(tmp_path / "store.db") as store:
        for day in range(1, 8):
            start = datetime(2026, 5, day, 8, tzinfo=UTC)
            truth = simulate_run(np.random.default_rng(day), start, 600)
            loud = [e._replace(kind="murmur_loud") if e.rate_bpm else e for e in truth.events]
            sync(store, truth._replace(events=loud) if day == 3 else truth)
    page = opened(tmp_path / "store.db", min_prominence_db=20)
    tile = page.locator("#murmur")
    assert " ".join(tile.inner_text().split()) == "Murmur Heard on 1 day 3 May, but not overall"
    assert tile.bounding_box()["y"] < 400
    assert "Swallows" in page.locator(".tiles dt").all_inner_texts()
    assert "20 dB or more" in page.inner_text("header")
    assert "· UTC" not in page.inner_text("header")


def test_an_hour_is_not_drawn_as_quiet_or_as_deaf_unless_it_was(opened, tmp_path):
    start = datetime(2026, 3, 29, tzinfo=ZoneInfo("Europe/Berlin"))  # 02:00 is skipped.
    hardly = Fault("too_noisy", 3 * HOUR + 20, 4 * HOUR)
    truth = simulate_run(np.random.default_rng(0), start, 23 * HOUR, (), (), [hardly], 0)
    with Store(tmp_path / "store.db") as store:
        sync(store, truth)
    page = opened(tmp_path / "store.db", zone="Europe/Berlin", until="2026-03-29T22:00")
    backgrounds = page.locator("#day-2026-03-29 rect").evaluate_all(
        "all => all.map(each => [each.getAttribute('class'),"
        " ...['x', 'width'].map(name => Math.round(parseFloat(each.getAttribute(name)) * 0.24))])"
    )
    assert backgrounds == [["outside", 2, 1], ["outside", 22, 2], ["off", 4, 1]]
    hours = page.locator("#hours .slots summary").all_inner_texts()
    assert hours[:4] == ["00:00 CET", "01:00 CET", "03:00 CEST", "04:00 CEST"]
    assert "in 20\N{NO-BREAK SPACE}s" in page.inner_text("#hours")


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
    assert "6 coughs came during 3 meals, and 3 of them within 5 s after a swallow" in text
    assert "Clear clips needed to judge a person" in text and "murmur share" not in text
    assert not {"normal", "aspiration", "safe"} & set(re.findall(r"\w+", text.lower()))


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
