import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(sys.platform != "linux", reason="a belt runs Linux"),
]


def measure(script, *arguments):
    path = Path(__file__).parents[2] / "benchmarks" / script
    return json.loads(subprocess.check_output([sys.executable, path, *arguments]))


def test_200_kills_lose_and_double_nothing_that_was_committed():
    figures = measure("belt_endurance.py", "kills", "--count", "200")
    assert figures["runs_with_lost_or_doubled_records"] == figures["logs_set_aside"] == 0
    assert figures["most_seconds_unlogged"] <= 15


def test_a_long_run_neither_grows_nor_drifts():
    figures = measure("belt_endurance.py", "day", "--hours", "0.5")
    first_mb, *_, last_mb = figures["peak_memory_mb_by_quarter"]
    assert last_mb < min(150, first_mb + 5)
    assert figures["seconds_unaccounted"] == 0
    # Uncorrected, the drift would be 90 ms.
    assert max(map(abs, figures["onset_error_ms_first_and_last"])) < 20


def test_the_whole_shirt_halves_false_events_for_little_recall():
    for alone, together in map(dict.values, measure("shirt_rules.py", "--minutes", "3").values()):
        assert together["false_events"] <= alone["false_events"] / 2
        assert together["recall"] >= alone["recall"] - 0.02
