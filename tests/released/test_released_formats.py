"""Files as each released format wrote them. They must open for ever, so never regenerate them."""

import csv
import io
import shutil
from collections import Counter
from pathlib import Path

import pytest

from edge_runtime.bundle import load_bundle
from edge_runtime.config import load_config
from edge_runtime.detectors.methods import start_detector

V1 = Path(__file__).parent / "v1"


@pytest.mark.parametrize("name", ["log.db", "store.db"])
def test_a_version_1_database_opens_whole(somasound, tmp_path, name):
    copy = shutil.copy(V1 / name, tmp_path)  # Opening may migrate it.
    events = csv.DictReader(io.StringIO(somasound("export", copy).stdout))
    assert Counter(event["kind"] for event in events) == {
        "bowel": 93,
        "heart_normal": 11,
        "swallow": 8,
        "meal": 1,
    }


def test_a_version_1_bundle_still_runs():
    bundle = load_bundle(V1 / "model.soma")
    assert bundle.model_id == "ab8c0e1b21f9"
    assert start_detector(bundle, [1]).audio.rate_hz == 8000


def test_a_version_1_config_still_reads():
    tasks = load_config(V1 / "belt.toml").tasks
    assert tasks == {"swallow": (1,), "heart": (2,), "bowel": (3, 4, 5, 6, 7, 8)}
