"""Choosing a wearer and a range, and the command itself."""

import json
from datetime import UTC, datetime

import pytest

from base_station.report import write_report
from base_station.store.selection import Wanted
from base_station.store.store import Store
from benchmarks.diary import (
    sync,
)
from edge_runtime.errors import SomasoundError
from tests.base_station.report.truth import (
    BERLIN,
    assert_equal_to_truth,
    figures_of,
    run,
)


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
