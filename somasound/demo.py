"""The whole chain on a simulated shirt, through the same code as the real commands."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile

from base_station.fleet.desk_belt import upload_over_pty
from base_station.report import write_report
from base_station.wording import RESEARCH_ONLY, in_words, model_caveat
from edge_runtime import i2s
from edge_runtime.config import load_config
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Event, Run
from edge_runtime.pipeline import Batch
from edge_runtime.progress import say
from edge_runtime.replay import Player
from edge_runtime.sources.emulator import Emulation
from edge_runtime.sources.faults import Fault
from edge_runtime.sources.recording import FileRecording
from edge_runtime.spans import merged
from somasound.demo_week import log_week
from somasound.replaying.hearts import Hearts
from somasound.replaying.plots import Spectrogram, save_picture
from somasound.replaying.summary import Totals, summary_lines
from toolchain.page import Table, as_text
from toolchain.scoring.events import score_spans
from toolchain.simulate.interference import Interference
from toolchain.simulate.scene import MERGE_GAP_S
from toolchain.simulate.shirt import Shirt, shirt_scene

_SHIRT = "full-shirt"
_DURATION_S = 120
_RATE_HZ = 8000
_FAULTS = (Fault.parse("overrun@70-71"), Fault.parse("dead:8@100"))


def run_demo(out: Path) -> None:
    audio, log, station = out / "demo-shirt.flac", out / "demo-belt.db", out / "demo-station"
    picture, report = out / "demo-spectrogram.png", out / "demo-report.html"
    out.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(station, ignore_errors=True)
    for stale in out.glob(f"{log.name}*"):
        stale.unlink()

    say(f"1/4 Simulating {_DURATION_S} s of a shirt with 8 microphones")
    sites = load_config(_SHIRT).sites
    shirt = shirt_scene(np.random.default_rng(1), sites, _DURATION_S, _RATE_HZ, Interference())
    soundfile.write(audio, shirt.audio, shirt.rate_hz, "PCM_24")

    say("2/4 Listening through emulated I2S, with an overrun and a microphone that fails")
    player = Player(
        config=_SHIRT, emulation=Emulation(roll_off=True, self_noise=True, faults=_FAULTS)
    )
    spectrogram = Spectrogram(len(sites), "png")
    run, batches = player.start(FileRecording(audio), audio.name, [spectrogram.feed])
    records = [record for batch in batches for record in batch]

    say("3/4 Making up a week of such sounds, and uploading the belt's log over a serial port")
    with EventLog(log) as opened:
        log_week(opened, run, records, datetime.now().astimezone() - timedelta(seconds=_DURATION_S))
    synced = upload_over_pty(log, station)

    say("4/4 Drawing the picture and the report")
    save_picture(spectrogram.draw(run, records), picture)
    write_report(station, report)

    totals = Totals()
    totals.add(records)
    print(as_text([_against_truth(shirt, run, records)]))
    heart_lines = Hearts().add(audio.name, run, totals)
    print(*summary_lines(totals), *heart_lines, synced.describe(), sep="\n")
    print("The report shows a week made up of these events, with simulated meals and nights.")
    print("", *map(model_caveat, run.models.values()), RESEARCH_ONLY, sep="\n")
    print(f"\nPicture: {picture}\nReport:  {report}")


def _against_truth(shirt: Shirt, run: Run, records: Batch) -> Table:
    rows = []
    for channel, (site, tasks) in enumerate(zip(run.sites, run.tasks, strict=True), 1):
        events = [each for each in records if isinstance(each, Event) and each.channel == channel]
        spans = np.array([(each.start_sample, each.end_sample) for each in events]) / i2s.RATE_HZ
        labels = [label for label in shirt.origins[channel - 1] if not label.tentative]
        made = [(label.onset_s, label.offset_s) for label in labels]
        tally = score_spans(merged(made, MERGE_GAP_S), spans, _DURATION_S)
        found = f"{tally.found} of {tally.labelled}" if made else ""
        rows.append([channel, in_words(site), ", ".join(tasks), len(events), found])
    header = ["Channel", "Site", "Task", "Events logged", "Simulated sounds found"]
    return Table("A simulated shirt, as the belt heard it", header, rows)
