from datetime import datetime

import pytest

from tests.base_station.report.truth import (
    BERLIN,
    FAULTS,
    HOUR,
    run,
    stored,
)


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
