import numpy as np
import pytest

from base_station.export.stored import export_stored
from base_station.store.store import Store
from benchmarks.diary import Fault, simulate_run, sync
from tests.base_station.export.runs import (
    IN_BERLIN,
    START,
)


@pytest.fixture(scope="module")
def truth():
    faults = [Fault("off_skin", 300, 420, [5])]
    return simulate_run(np.random.default_rng(0), START, 1200, [100], [90], faults)


@pytest.fixture(scope="module")
def station(tmp_path_factory, truth):
    folder = tmp_path_factory.mktemp("station")
    with Store(folder / "store.db") as store:
        sync(store, truth)
    return folder


@pytest.fixture
def exported(station, tmp_path):
    def write(name, wanted=IN_BERLIN):
        export_stored(station, tmp_path / name, None, wanted)
        return tmp_path / name

    return write
