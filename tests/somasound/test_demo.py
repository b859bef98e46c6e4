import json

from base_station.report import write_report
from base_station.store.reading import reading
from edge_runtime.bundle import shipped_bundle
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Event


def test_the_demo_brings_all_three_detectors_to_the_station(somasound, tmp_path):
    (tmp_path / "demo-belt.db").write_text("left by an earlier run")
    result = somasound("demo", "--out", tmp_path)
    with EventLog(tmp_path / "demo-belt.db") as log:
        records = [entry.record for entry in log.entries()]
    kinds = {record.kind for record in records if isinstance(record, Event)}
    assert kinds >= {"bowel", "swallow", "heart_normal"}
    with reading(tmp_path / "demo-station") as store:
        (stored,) = store.db.execute("SELECT count(*) FROM records").fetchone()
        assert stored + len(store.runs()) == len(records)
    figures = write_report(tmp_path / "demo-station", None)
    assert len(figures.meals) == 21
    assert len(figures.days) >= 7
    assert (tmp_path / "demo-spectrogram.png").read_bytes().startswith(b"\x89PNG")
    assert "Bowel" in (tmp_path / "demo-report.html").read_text()
    assert "not a medical device" in result.stdout


def test_bench_times_every_path_against_a_baseline(somasound, tmp_path):
    (tmp_path / "any.tflite").write_bytes(shipped_bundle("bowel").tflite)
    options = ["--baseline", tmp_path / "any.tflite", "--rounds", 1, "--memory-minutes", 0.5]
    figures = json.loads(somasound("bench", *options, "--json").stdout)
    timed = {name.partition(",")[0] for name in figures["paths"]}
    assert timed == {"bowel", "swallow", "swallow-gmm", "heart", "full shirt", "replay"}
    assert figures["paths"]["bowel, 8 channels"]["events_per_minute"] > 30
    assert all(path["times_cheaper"] > 0 for path in figures["paths"].values())
    assert list(figures["peak_memory_mb"]) == ["0.5 min"]
