"""Several sources as one, and the cohort's tables against the report and the truth."""

import csv
import itertools
import resource
import shutil
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars
import pytest
from pytest import approx
from scipy import stats

from base_station.cohort import days
from base_station.cohort.groups import read_groups
from base_station.cohort.statistics import median_of, shift_between
from base_station.cohort.table import write_cohort
from base_station.export.stored import export_stored
from base_station.report import write_report
from base_station.store.selection import Wanted
from base_station.store.sources import Sources
from base_station.store.store import STORE_NAME, Store
from benchmarks import diary
from edge_runtime.errors import SomasoundError
from toolchain.jobs import Workers

EVENING = datetime(2026, 3, 10, 21, tzinfo=UTC)
IN_UTC = Wanted(zone="UTC")
HOUR = 3600


def wear(folder, wearer, day=0, hours=1, per_hour=300, anchored=True, **more):
    rng = np.random.default_rng([day, *wearer.encode()])
    start = EVENING + timedelta(day)
    truth = diary.simulate_run(rng, start, int(hours * HOUR), bowel_per_hour=per_hour, **more)
    with Store(folder / STORE_NAME) as store:
        diary.sync(store, truth, wearer, anchored, belt=wearer)
    return sum(event.kind == "bowel" for event in truth.events)


def table(paths, out, by="day", wanted=IN_UTC, **options):
    write_cohort(paths, out, wanted, by, **options)
    return polars.read_parquet(out)


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """Ann's first evening has a meal across midnight. Her second is in both homes."""
    elm, oak = (tmp_path_factory.mktemp(name) for name in ("elm", "oak"))
    loose = [diary.Fault("off_skin", 0, 1200, [4])]
    bowel = wear(elm, "ann", hours=4.5, meals_s=[3 * HOUR - 400], faults=loose)
    bowel += wear(elm, "ann", day=3)
    shutil.copy(elm / STORE_NAME, oak)
    bowel += wear(oak, "ann", day=4)
    return [elm, oak], {"ann": bowel, "bo": wear(oak, "bo")}


def test_a_record_that_two_sources_hold_counts_once(homes, tmp_path):
    paths, bowel = homes
    report = write_report(paths, None, IN_UTC._replace(wearer="ann"))
    assert report.total.tasks["bowel"].events == bowel["ann"]
    export_stored(paths, tmp_path / "all.parquet", None, IN_UTC)
    events = polars.read_parquet(tmp_path / "all.parquet").filter(kind="bowel")
    assert dict(events["wearer"].value_counts().rows()) == bowel
    assert events["run"].n_unique() == 4 and events["time"].null_count() == 0
    with pytest.raises(SomasoundError, match="holds one wearer"):
        export_stored(paths, tmp_path / "all.edf")
    with pytest.raises(SomasoundError, match="no wearer has a record"):
        export_stored(paths, tmp_path / "all.csv", None, Wanted(since="2030-01-01"))


def test_a_wearer_that_one_source_has_deleted_is_gone_from_all(tmp_path):
    paths = [tmp_path / "clinic", tmp_path / "backup"]
    for path, wearer in itertools.product(paths, ("ann", "bo")):
        wear(path, wearer, hours=0.1)
    table(paths[:1], tmp_path / "days.parquet")
    with Store(paths[0] / STORE_NAME) as store:
        store.delete_wearer("ann")
        assert store.db.execute("SELECT DISTINCT wearer FROM summaries").fetchall() == [("bo",)]
    assert table(paths, tmp_path / "days.parquet")["wearer"].to_list() == ["bo"]


def test_each_day_is_the_report_on_that_day(homes, tmp_path):
    paths, bowel = homes
    rows = table(paths, tmp_path / "days.parquet")
    assert dict(rows.group_by("wearer").agg(polars.sum("bowel_events")).rows()) == bowel
    ann = rows.filter(wearer="ann")
    assert ann["wear_h"].to_list() == approx([3, 1.5, 0, 1, 1])
    assert ann["meals"].to_list() == [1, 0, None, 0, 0]
    assert ann["bowel_events"][2] is None
    for row in ann.head(2).to_dicts():
        day = str(row["date"])
        total = write_report(paths[0], None, Wanted("ann", day, day, "UTC")).total
        assert row["bowel_per_hour"] == total.tasks["bowel"].per_hour
        assert row["swallow_events"] == total.tasks["swallow"].events
        assert row["heart_median_bpm"] == total.heart.median_bpm
        assert (row["bowel_model"], row["bowel_trained_on"]) == ("bowel-id", "simulated sound")
    assert ann["bowel_usable_h_at_small_intestine"][0] == approx(3 - 1200 / HOUR)


def test_hours_add_up_and_midnight_cuts_no_meal(homes, tmp_path):
    elm = homes[0][:1]
    hours, whole = (table(elm, tmp_path / f"{by}.parquet", by) for by in ("hour", "day"))
    assert len(hours) == 24 * len(whole)
    for column in ("wear_h", "bowel_events", "bowel_rate_h", "swallow_events", "meals"):
        assert hours[column].sum() == approx(whole[column].sum())
    (row,) = table(elm, tmp_path / "meals.parquet", "meal").to_dicts()
    (meal,) = write_report(elm, None, IN_UTC).meals
    assert (row["date"], row["swallows"], row["comparable"]) == (date(2026, 3, 10), 60, True)
    assert row["bowel_per_hour_after"] == approx(meal.after.per_hour)


def test_a_meal_that_begins_just_before_midnight_counts_once(tmp_path):
    wear(tmp_path, "ann", hours=3.5, meals_s=[3 * HOUR - 20], per_hour=10)
    assert table([tmp_path], tmp_path / "days.parquet")["meals"].to_list() == [1, 0]
    assert table([tmp_path], tmp_path / "meals.parquet", "meal")["swallows"].to_list() == [60]


def test_a_day_on_which_the_clocks_change_has_its_own_number_of_hours(tmp_path):
    wear(tmp_path, "ann", day=19, hours=0.1)
    hours = table([tmp_path], tmp_path / "h.parquet", "hour", Wanted(zone="Europe/Berlin"))
    assert (hours["date"][0], len(hours)) == (date(2026, 3, 29), 23)


def test_only_days_that_changed_are_measured_again(tmp_path, monkeypatch):
    measured, measure_day = [], days.measure_day
    monkeypatch.setattr(
        days, "measure_day", lambda *a: measured.append(a[2].day) or measure_day(*a)
    )

    def again(wanted=IN_UTC):
        measured.clear()
        return table([tmp_path], tmp_path / "days.parquet", wanted=wanted)

    for day in (0, 1):
        wear(tmp_path, "ann", day, hours=0.2)
    first = again()
    assert again().equals(first) and measured == []
    wear(tmp_path, "ann", 3, hours=0.2)
    assert again().head(2).equals(first) and measured == [12, 13]
    with Store(tmp_path / STORE_NAME) as store:
        store.db.execute("UPDATE anchors SET utc_ns = utc_ns - 60e9 WHERE boot_id = 'ann-1'")
    again()
    assert measured == [10]
    again(IN_UTC._replace(min_prominence_db=20))
    assert measured == [10, 11, 12, 13]


def test_an_undated_run_widens_the_wear_of_the_days_it_may_lie_in(tmp_path):
    for day in range(3):
        wear(tmp_path, "ann", day, anchored=day != 1)
    rows = table([tmp_path], tmp_path / "days.parquet")
    assert rows.select("wear_h", "least_wear_h", "most_wear_h").row(1) == approx((0, 0, 1))


def test_the_command_writes_a_safe_csv_with_its_dictionary_in_any_number_of_jobs(
    homes, tmp_path, somasound
):
    (tmp_path / "groups.csv").write_text('wearer,group\nann,"=1;2"\ncy,x\n')
    write_cohort(homes[0], tmp_path / "one.csv", IN_UTC, groups_file=tmp_path / "groups.csv")
    options = "--zone=UTC", "--groups=groups.csv", "--out=two.csv", "--jobs=2"
    said = somasound("cohort", *homes[0], *options, cwd=tmp_path).stderr
    assert "no rows: cy." in said and "In no group: bo." in said and "simulated" in said
    text = (tmp_path / "two.csv").read_text()
    assert text == (tmp_path / "one.csv").read_text() and 'ann,"\'=1;2",2026-03-10,' in text
    with (tmp_path / "two.dictionary.csv").open() as file:
        described = [row["column"] for row in csv.DictReader(file) if row["meaning"]]
    header = text.splitlines()[0].split(",")
    assert described[: len(header)] == header
    with pytest.raises(SomasoundError, match="would overwrite the input"):
        write_cohort(homes[0], tmp_path / "groups.csv", IN_UTC, groups_file=tmp_path / "groups.csv")


def test_a_dask_cluster_gives_the_same_table_and_its_days_are_kept(homes, tmp_path):
    distributed = pytest.importorskip("distributed")
    paths = [shutil.copytree(home, tmp_path / home.name) for home in homes[0]]
    with Store(paths[1] / STORE_NAME) as store:
        store.db.execute("DELETE FROM summaries")
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, processes=False, **on_loopback) as cluster:
        spread = Workers(scheduler=cluster.scheduler_address).map
        there = table(paths, tmp_path / "days.parquet", spread=spread)
        assert cluster.scheduler.n_tasks == 2
    with Store(paths[1] / STORE_NAME) as store:
        assert store.db.execute("SELECT wearer FROM summaries").fetchall() == [("bo",)]
    assert there.equals(table(homes[0], tmp_path / "days.parquet"))


def test_more_sources_open_than_the_soft_limit_on_files_allows(homes, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    for number in range(40):
        Store(tmp_path / str(number) / STORE_NAME).db.close()
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, limits[1]))
    try:
        with Sources([*tmp_path.iterdir(), *homes[0]]) as sources:
            assert sources.wearers() == ["ann", "bo"]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_the_page_counts_people_and_keeps_models_apart(tmp_path, monkeypatch):
    for day in range(3):
        wear(tmp_path, "a1", day, hours=0.2)
    for wearer in ("a2", "b1"):
        wear(tmp_path, wearer, hours=0.2)
    describe = diary.describe
    newer = diary.MODELS | {"newer-id": diary.MODELS["bowel-id"]}
    monkeypatch.setattr(
        diary, "describe", lambda *a: describe(*a).model_copy(update={"models": newer})
    )
    wear(tmp_path, "b2", hours=0.2)
    (groups := tmp_path / "g.csv").write_text("wearer,group\na1,<a>\na2,<a>\nb1,b\nb2,b\n")
    write_cohort([tmp_path], tmp_path / "page.html", IN_UTC, groups_file=groups)
    page = (tmp_path / "page.html").read_text()
    bowel = page.split("<h3>Bowel sounds an hour</h3>")[1].split("</section>")[0]
    assert "People: 2" in bowel and "People: 1" in bowel and bowel.count("<circle") == 3
    assert "another model listened too: 1" in page and "must not be pooled" in page
    assert "<a>" not in page and "&lt;a&gt;" in page


@pytest.mark.parametrize("sizes", [(9, 18), (4, 4), (6, 7)])
def test_the_intervals_are_those_of_the_exact_tests(sizes):
    rng = np.random.default_rng(sizes)
    first, second = (rng.lognormal(size=size).tolist() for size in sizes)
    shift = shift_between(first, second)
    for edge, outwards in (shift.low, -1e-9), (shift.high, 1e-9):
        outside, inside = (
            stats.mannwhitneyu(np.subtract(first, edge + step), second, method="exact").pvalue
            for step in (outwards, -outwards)
        )
        assert outside == approx(1 - shift.confidence) and outside <= 0.05 < inside
    if len(second) > 5:
        assert median_of(second)[1:3] == stats.quantile_test(second).confidence_interval()
    assert median_of([3, 1, 2]) == (2, 1, 3, 0.75)


@pytest.mark.parametrize(
    "content",
    [
        "wearer,group\nann,Gesund\nbo,Reizdärme\n".encode(),
        "Study\r\n\r\nAge;Group ;Pseudonym\r\n1;Gesund;ANN\r\n;;\r\n2; Reizdärme;bo".encode(
            "cp1252"
        ),
        "ID\tarm\nann\tGesund\nbo\tReizdärme\nann\tgesund\n".encode("utf-16"),
    ],
)
def test_groups_are_read_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "g.csv").write_bytes(content)
    assert read_groups(tmp_path / "g.csv", ["ann", "bo"]) == {"ann": "Gesund", "bo": "Reizdärme"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("wearer,group\nann,a\nann,b", "line 3: ann is in 'a' and in 'b'"),
        ("ann,a", "no columns called"),
        ("wearer,group\ncy,a", "none of the wearers"),
    ],
)
def test_a_table_of_groups_in_doubt_is_refused(tmp_path, text, cause):
    (tmp_path / "g.csv").write_text(text)
    with pytest.raises(SomasoundError, match=cause):
        read_groups(tmp_path / "g.csv", ["ann"])
