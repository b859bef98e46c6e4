"""The report's numbers against a simulated diary, counted again second by second."""

import json
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from statistics import median
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from pytest import approx

from base_station.report import write_report
from base_station.store.selection import Wanted
from base_station.store.store import Store
from benchmarks.diary import (
    COUGH_MODEL,
    MEAL_GAP_S,
    MEAL_SWALLOWS,
    MODELS,
    STATES,
    Fault,
    describe,
    records,
    simulate_run,
    sync,
)
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Coverage, Event, mask_of

BERLIN = ZoneInfo("Europe/Berlin")
HOUR, RATE = 3600, 48_000
FAULTS = [
    Fault("paused", 2 * HOUR, 2 * HOUR + 1234),
    Fault("off_skin", 3 * HOUR + 7, 5 * HOUR, [5]),
    Fault("too_noisy", 7 * HOUR, 7 * HOUR + 301),
    Fault("overrun", 100, 103),
]


def run(start, hours, seed=0, **options):
    rng = np.random.default_rng(seed)
    return simulate_run(rng, start, round(hours * HOUR), **{"bowel_per_hour": 200} | options)


def stored(folder, *truths, undated=()):
    with Store(folder / "store.db") as store:
        for number, truth in enumerate(truths):
            sync(store, truth, anchored=number not in undated)
    return folder


def figures_of(source, **wanted):
    return write_report(source, None, Wanted(zone="Europe/Berlin", **wanted))


def time_of(truth, second):
    return (truth.start.astimezone(UTC) + timedelta(seconds=second)).astimezone(BERLIN)


def assert_equal_to_truth(period, truths, counts=lambda moment: True, one_person=True):
    events, usable_s, worn_s, together, together_s = [], 0, 0, 0, 0
    for truth in truths:
        inside = np.array([counts(time_of(truth, second)) for second in range(len(truth.states))])
        events += [event for event in truth.events if inside[event.start_sample // RATE]]
        usable_s += (truth.states[inside, 2:] == 0).any(axis=1).sum()
        worn_s += np.isin(truth.states[inside], [0, STATES.index("too_noisy")]).any(axis=1).sum()
        whole = inside & (truth.states[:, 2:] == 0).all(axis=1)
        together += sum(e.kind == "bowel" and whole[e.start_sample // RATE] for e in truth.events)
        together_s += whole.sum()
    kinds = Counter(event.kind for event in events)
    assert period.tasks["bowel"].events == kinds["bowel"] > 0
    assert period.tasks["bowel"].usable_s == approx(usable_s, abs=0.01)
    assert period.tasks["bowel"].per_hour == approx(together / together_s * HOUR)
    assert period.tasks["swallow"].events == kinds["swallow"]
    assert period.wear_s == approx(worn_s, abs=0.01)
    if not one_person:
        assert (period.heart.murmur_share, period.heart.median_bpm) == (None, None)
        return
    murmurs = kinds["murmur_soft"] + kinds["murmur_loud"]
    assert period.heart.murmur_share == approx(murmurs / (murmurs + kinds["heart_normal"]))
    assert period.heart.median_bpm == median(e.rate_bpm for e in events if e.rate_bpm)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    truth = run(
        datetime(2026, 5, 4, 7, tzinfo=BERLIN),
        hours=12,
        meals_s=[HOUR + 600, 6 * HOUR],
        presses_s=[HOUR + 570, HOUR + 575, 10 * HOUR],
        faults=FAULTS,
    )
    return truth, stored(tmp_path_factory.mktemp("day"), truth)


def test_a_days_totals_equal_the_truth(day):
    truth, folder = day
    figures = figures_of(folder)
    assert_equal_to_truth(figures.total, [truth])
    assert (figures.start, figures.end) == (truth.start, truth.start + timedelta(hours=12))
    assert figures.quality["ch5 upper right"] == {
        state: np.sum(truth.states[:, 4] == code) for code, state in enumerate(STATES)
    }
    assert figures.total.heart.findings["heart-id"]["headline"] == "No murmur heard"


def test_each_site_is_measured_against_its_own_listening_time(day):
    truth, folder = day
    sites = figures_of(folder).sites
    assert [site.channel for site in sites] == [3, 4, 5, 6, 7, 8]
    for site in sites:
        own = [event for event in truth.events if event.channel == site.channel]
        usable = truth.states[:, site.channel - 1] == 0
        onsets = [event.start_sample / RATE for event in own]
        unbroken = [
            later - earlier
            for earlier, later in pairwise(onsets)
            if usable[int(earlier) : int(later) + 1].all()
        ]
        assert len(unbroken) < len(onsets) - 1
        assert site.rate.per_hour == approx(len(own) / usable.sum() * HOUR)
        assert site.median_interval_s == approx(median(unbroken), abs=1e-4)
        assert site.median_peak_hz == median(event.peak_hz for event in own)
        lengths = [(event.end_sample - event.start_sample) / RATE for event in own]
        assert site.median_duration_s == approx(median(lengths))


def test_meals_come_from_the_button_the_swallows_or_both(day):
    truth, folder = day
    figures = figures_of(folder)
    eating_s = (MEAL_SWALLOWS - 1) * MEAL_GAP_S + 0.7
    expected = [
        (HOUR + 570, HOUR + 600 + eating_s, True, MEAL_SWALLOWS),
        (6 * HOUR, 6 * HOUR + eating_s, False, MEAL_SWALLOWS),
        (10 * HOUR, 10 * HOUR, True, None),
    ]

    def rate(start_s):
        edges = np.arange(len(truth.states) + 1).clip(start_s, start_s + HOUR)
        whole = (truth.states[:, 2:] == 0).all(axis=1)
        heard = sum(
            start_s <= event.start_sample / RATE < start_s + HOUR
            for event in truth.events
            if event.kind == "bowel" and whole[event.start_sample // RATE]
        )
        return heard * HOUR / (np.diff(edges) @ whole)

    for meal, (start_s, end_s, by_button, swallows) in zip(figures.meals, expected, strict=True):
        assert meal.start.time == time_of(truth, start_s)
        assert (meal.by_button, meal.swallows) == (by_button, swallows)
        assert meal.duration_s == approx(end_s - start_s)
        assert meal.before.per_hour == approx(rate(start_s - HOUR))
        assert meal.after.per_hour == approx(rate(end_s))
    after = [rate(end_s) for _, end_s, *_ in expected]
    assert figures.around_meals.after_per_hour == approx(np.mean(after))


def test_loose_microphones_lower_no_rate_and_mix_into_no_average(tmp_path):
    loose = Fault("off_skin", 3 * HOUR, 7 * HOUR, [4, 5, 6, 7, 8])
    start = datetime(2026, 5, 4, tzinfo=UTC)
    truth = run(start, 7, presses_s=[HOUR, 5 * HOUR], faults=[loose], bowel_per_hour=1000)
    figures = figures_of(stored(tmp_path, truth))
    assert figures.total.tasks["bowel"].per_hour == approx(1000, rel=0.05)
    assert figures.total.bowel_microphones == approx((3 * 6 + 4) / 7)
    snug, while_loose = figures.meals
    assert (while_loose.before.per_hour, while_loose.before.too_few_sites_s) == (None, HOUR)
    assert figures.around_meals.meals == 1
    assert figures.around_meals.before_per_hour == snug.before.per_hour


def test_a_microphone_that_hardly_works_is_left_out_of_every_hours_rate(tmp_path):
    loose = Fault("off_skin", 600, 2 * HOUR, [4])
    truth = run(datetime(2026, 5, 4, tzinfo=UTC), 2, presses_s=[HOUR], faults=[loose])
    others = [e for e in truth.events if e.kind == "bowel" and e.channel != 4]
    for heard_on in ([3], []):  # A neighbour would have logged the first, had ch4 been loose.
        truth.events.append(
            Event(4, "bowel", RATE, 2 * RATE, 1, -30, 300, "bowel-id", mask_of(heard_on))
        )
    figures = figures_of(stored(tmp_path, truth))
    (meal,) = figures.meals
    assert [site.channel for site in figures.sites if not site.in_overall_rate] == [4]
    assert meal.microphones == 5
    assert meal.before.per_hour == approx(1 + sum(e.start_sample < HOUR * RATE for e in others))
    assert figures.total.tasks["bowel"].per_hour == approx((1 + len(others)) / 2)


def test_a_day_of_noise_claims_neither_usable_sites_nor_a_fast(tmp_path):
    truth = run(datetime(2026, 5, 4, tzinfo=UTC), 10, faults=[Fault("too_noisy", 600, 10 * HOUR)])
    (day,) = figures_of(stored(tmp_path, truth)).days.values()
    assert (day.wear_s, day.usable_s, day.meals) == (10 * HOUR, 600, None)
    assert day.bowel_microphones == approx(0.1)


@pytest.mark.parametrize(
    ("wanted", "cut", "swallows", "outside_s"),
    [
        ({"since": "2026-05-04T12:30"}, False, 60, (HOUR / 2, 0)),
        ({"since": "2026-05-04T13:12"}, True, 12, (HOUR, 0)),
        ({"since": "2026-05-04T12:00", "until": "2026-05-04T13:02"}, True, 8, (0, HOUR)),
    ],
)
def test_a_range_that_cuts_a_meal_or_its_hours_says_so(day, wanted, cut, swallows, outside_s):
    meal = figures_of(day[1], **wanted).meals[0]
    assert (meal.cut, meal.swallows) == (cut, swallows)
    assert (meal.before.outside_range_s, meal.after.outside_range_s) == approx(outside_s)


def test_a_meal_gives_its_pace_and_the_coughs_that_follow_swallows(tmp_path):
    models = MODELS | {"c": COUGH_MODEL}
    neck = {"sites": ("neck",), "tasks": (("swallow", "cough"),), "models": models}

    def sound(kind, at_s, model):
        return Event(1, kind, round(at_s * RATE), round((at_s + 1) * RATE), 1, -30, 300, model)

    swallows = [sound("swallow", at_s, "swallow-id") for at_s in range(100, 600, 20)]
    coughs = [sound("cough", at_s, "c") for at_s in (50, 102, 125.9, 146.1, 159, 584, 590)]
    with EventLog(tmp_path / "log.db") as log:
        run_id = log.start_run(describe("boot", "w").model_copy(update=neck))
        log.append(run_id, [*swallows, *coughs, Coverage(1, "usable", 0, 900 * RATE)])
    (meal,) = figures_of(tmp_path / "log.db").meals
    assert (meal.swallows, meal.swallows_per_minute) == (25, approx(3))
    assert (meal.coughs, meal.coughs_after_swallow) == (5, 3)


def test_a_least_prominence_leaves_out_only_sounds_known_to_be_fainter(tmp_path):
    sounds = [
        Event(3, "bowel", at * RATE, at * RATE + 480, 1, -30, 200, "bowel-id", prominence_db=db)
        for at, db in enumerate([12, 19, 20, 35, None])
    ]
    with EventLog(tmp_path / "log.db") as log:
        log.append(
            log.start_run(describe("b", "w")), [*sounds, Coverage(255, "usable", 0, 9 * RATE)]
        )
    for least_db, count in [(None, 5), (20, 3), (99, 1)]:
        figures = figures_of(tmp_path / "log.db", min_prominence_db=least_db)
        assert (figures.min_prominence_db, figures.total.tasks["bowel"].events) == (least_db, count)


def test_meals_within_an_hour_of_each_other_are_not_compared(tmp_path):
    truth = run(datetime(2026, 5, 4, tzinfo=UTC), 3, presses_s=[HOUR, HOUR + 2400])
    figures = figures_of(stored(tmp_path, truth))
    assert [meal.near_another for meal in figures.meals] == [True, True]
    assert figures.around_meals is None


@pytest.mark.parametrize(
    ("changing_day", "hours"), [(date(2026, 3, 29), 23), (date(2026, 10, 25), 25)]
)
def test_days_end_at_local_midnight_when_the_clocks_change(tmp_path, changing_day, hours):
    evening = datetime(2026, changing_day.month, changing_day.day - 1, 22, 30, tzinfo=BERLIN)
    truth = run(evening, 28, bowel_per_hour=60, faults=[Fault("off_skin", HOUR, 4 * HOUR, [5])])
    figures = figures_of(stored(tmp_path, truth))
    assert len(figures.days) == 3
    for each, period in figures.days.items():
        assert_equal_to_truth(period, [truth], lambda moment, each=each: moment.date() == each)
    assert figures.days[changing_day].wear_s == approx(hours * HOUR)

    alone = figures_of(tmp_path, since=str(changing_day), until=str(changing_day))
    assert list(alone.days) == [changing_day]
    assert vars(alone.total).items() <= vars(figures.days[changing_day]).items()


@pytest.fixture(scope="module")
def with_undated_boot(tmp_path_factory):
    truths = [
        run(datetime(2026, 5, day, 8, tzinfo=BERLIN), 2, seed=day, meals_s=[HOUR])
        for day in (4, 5, 7)
    ]
    return truths, stored(tmp_path_factory.mktemp("undated"), *truths, undated=[1])


def test_an_unanchored_boot_counts_in_the_totals_but_in_no_day(with_undated_boot):
    truths, folder = with_undated_boot
    figures = figures_of(folder)
    (undated,) = figures.undated
    assert_equal_to_truth(figures.total, truths)
    assert_equal_to_truth(undated.figures, [truths[1]])
    assert time_of(truths[0], 2 * HOUR) <= undated.not_before < truths[1].start
    assert truths[1].start < undated.not_after <= truths[2].start - timedelta(hours=2)
    assert [period.tasks["bowel"].per_hour is None for period in figures.days.values()] == [
        *(False, True, True, False)
    ]
    assert [meal.start.offset_s for meal in figures.meals] == [None, HOUR, None]
    (absence,) = figures.absences
    assert absence.figures == undated.figures
    assert absence.wear_s_a_day == approx(2 * HOUR * 24 / 70, rel=0.001)


def test_an_unanchored_boot_is_counted_only_in_a_range_that_must_hold_it(with_undated_boot):
    truths, folder = with_undated_boot
    maybe = figures_of(folder, since="2026-05-06")
    assert [run.figures for run in maybe.undated] == [None]
    assert_equal_to_truth(maybe.undated[0].uncounted, truths[1:2])
    assert maybe.days[date(2026, 5, 6)].most_wear_s == approx(2 * HOUR)
    with pytest.raises(SomasoundError, match="give --from 2026-05-04 --to 2026-05-07"):
        figures_of(folder, since="2026-05-05", until="2026-05-06")
    assert_equal_to_truth(maybe.total, truths[2:])
    assert figures_of(folder, until="2026-05-04T09:30").undated == []
    assert_equal_to_truth(figures_of(folder, since="2026-05-04", until="2026-05-07").total, truths)


def test_replayed_files_are_never_judged_or_joined_as_one(tmp_path):
    truths = [run(datetime.now(UTC), 0.1, seed, presses_s=[10, 350]) for seed in (1, 2)]
    with EventLog(tmp_path / "log.db") as log:
        for number, truth in enumerate(truths):
            replay = describe("boot", "").model_copy(update={"recording": f"{number}.wav"})
            log.append(log.start_run(replay), records(truth))
    figures = figures_of(tmp_path / "log.db")
    assert_equal_to_truth(figures.total, truths, one_person=False)
    assert [meal.start.run for meal in figures.meals] == ["0.wav", "1.wav"]
    assert figures.total.heart.findings == {}
    for file, truth in zip(figures.undated, truths, strict=True):
        assert_equal_to_truth(file.figures, [truth])
        assert file.figures.heart.findings
    with pytest.raises(SomasoundError, match="have no date"):
        figures_of(tmp_path / "log.db", since="2026-01-01")


def test_each_site_is_judged_and_then_each_person(somasound, tmp_path):
    files = {"ash_a.wav": 60, "ash_b.wav": 64, "birch_a.wav": 110, "birch_b.wav": 112}
    with EventLog(tmp_path / "log.db") as log:
        for name, bpm in files.items():
            kind = "murmur_loud" if name == "ash_b.wav" else "heart_normal"
            replay = {"recording": name, "sites": ("",), "tasks": (("heart",),)}
            clips = [
                Event(1, kind, at * RATE, (at + 10) * RATE, 0.9, -30, 60, "heart-id", rate_bpm=bpm)
                for at in (0, 10)
            ]
            run_id = log.start_run(describe("boot", "").model_copy(update=replay))
            log.append(run_id, [*clips, Coverage(1, "usable", 0, 20 * RATE)])
    page = tmp_path / "page.html"
    options = ("--person-from", "prefix", "--json", "--out", page)
    figures = json.loads(somasound("report", tmp_path / "log.db", *options).stdout)
    hearts = {person["name"]: person["figures"]["heart"] for person in figures["people"]}
    assert {name: heart["median_bpm"] for name, heart in hearts.items()} == {
        "ash": 62,
        "birch": 111,
    }
    ash, birch = (heart["findings"]["heart-id"] for heart in hearts.values())
    assert (ash["raised"], ash["site"], birch["raised"]) == (True, "ash_b.wav", False)
    assert [site["murmur_share"] for site in hearts["ash"]["sites"]] == [0, 1]
    assert figures["total"]["heart"]["median_bpm"] is None
    assert "Heard in 1 of 2" in page.read_text()


def test_a_file_replayed_for_two_tasks_is_one_file(tmp_path):
    with EventLog(tmp_path / "log.db") as log:
        for task in ("bowel", "swallow"):
            replay = {"recording": "a.wav", "sites": ("",), "tasks": ((task,),)}
            sound = Event(1, task, RATE, 2 * RATE, 1, -30, 300, f"{task}-id")
            run_id = log.start_run(describe("boot", "").model_copy(update=replay))
            log.append(run_id, [sound, Coverage(1, "usable", 0, 60 * RATE)])
    figures = figures_of(tmp_path / "log.db")
    assert (len(figures.undated), figures.total.wear_s) == (1, 60)
    assert figures.quality == {"channel 1": {"usable": 60}}
    assert [rate.per_hour for rate in figures.total.tasks.values()] == [60, 60]


def test_a_swallow_on_two_microphones_counts_once_whatever_its_kind(tmp_path):
    neck = {"sites": ("neck", "oesophagus"), "tasks": (("swallow",), ("swallow",))}
    swallows = [
        Event(channel, "water", at * RATE + channel, (at + 1) * RATE, 1, -30, 300, "swallow-id")
        for at in (1, 5, 9)
        for channel in (1, 2)
    ]
    with EventLog(tmp_path / "log.db") as log:
        run_id = log.start_run(describe("boot", "w").model_copy(update=neck))
        log.append(run_id, [*swallows, Coverage(3, "usable", 0, 60 * RATE)])
    assert figures_of(tmp_path / "log.db").total.tasks["swallow"].per_hour == approx(180)


def test_wearers_are_never_mixed(tmp_path):
    truths = [run(datetime(2026, 5, 4, hour, tzinfo=UTC), 0.2, seed=hour) for hour in (8, 9)]
    with Store(tmp_path / "store.db") as store:
        for truth, wearer in zip(truths, ("ash", "birch"), strict=True):
            sync(store, truth, wearer)
    with pytest.raises(SomasoundError, match=r"several wearers.*'ash', 'birch'"):
        figures_of(tmp_path)
    assert_equal_to_truth(figures_of(tmp_path, wearer="birch").total, truths[1:])
    with Store(tmp_path / "store.db") as store:
        store.delete_wearer("ash")
    with pytest.raises(SomasoundError, match="was deleted"):
        figures_of(tmp_path, wearer="ash")


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"wearer": "nobody"}, "no wearer 'nobody'; choose from 'wren-4'"),
        ({"since": "2026-05-05"}, "nothing was recorded in that range.*2026-05-04 07:00"),
        ({"until": "2026-05-04 07:00"}, "nothing was recorded in that range"),
        ({"since": "2026-05-05", "until": "2026-05-04"}, "is not before"),
        ({"since": "04/05/2026"}, "write the year first"),
        ({"until": "9999-12-31"}, "cannot read"),
        ({"zone": "europe/berlin"}, "--zone Europe/Berlin"),
        ({"zone": "../x"}, "no zone"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(day, tmp_path, wanted, message):
    with pytest.raises(SomasoundError, match=message):
        write_report(day[1], tmp_path / "page.html", Wanted(**{"zone": "Europe/Berlin"} | wanted))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("since", ["2026-05-04T09:00", " 2026/5/4 09:00", "2026.05.04 07:00Z"])
def test_a_time_may_be_spelled_in_any_way_that_starts_with_the_year(day, since):
    assert figures_of(day[1], since=since).start == datetime(2026, 5, 4, 9, tzinfo=BERLIN)


def test_the_command_writes_a_private_page_and_the_same_figures_as_json(day, somasound, tmp_path):
    page = tmp_path / "page.html"
    result = somasound("report", day[1], "--zone", "Asia/Kathmandu", "--json", "--out", page)
    figures = json.loads(result.stdout)
    assert figures["start"] == "2026-05-04T10:45:00+05:45"
    assert figures["meals"][1]["start"]["time"] == "2026-05-04T16:45:00+05:45"
    assert f"{figures['total']['tasks']['bowel']['events']:,} in" in page.read_text()
    assert page.stat().st_mode & 0o077 == 0
    refused = somasound("report", "--station", day[1], "--out", day[1] / "store.db", check=False)
    assert refused.returncode and "would overwrite the input" in refused.stderr
