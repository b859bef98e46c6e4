"""Times the workbench in Chromium on one long recording of 8 channels.

python -m benchmarks.review_speed [--hours 8 --rate 8000] [--hours 0.05 --rate 48000 --flac]

Each action has its wall time, and the CPU time of the server and the browser together, which a
busy machine does not inflate. Detection runs in a third process, and is left out of that.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import soundfile
import soxr
import typer
from playwright.sync_api import Page, sync_playwright

_SCENES = Path(__file__).parents[1] / "calibration_data/bowel"
# Presses a key, and gives the milliseconds until the new picture is drawn.
_TIMED_KEY = """key => new Promise(done => {
  const canvas = document.getElementById("timeline"), before = canvas.dataset.shown;
  const started = performance.now();
  const observer = new MutationObserver(() => {
    if (canvas.dataset.shown !== before) done(performance.now() - started), observer.disconnect();
  });
  observer.observe(canvas, {attributes: true});
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


def record(path: Path, hours: float, rate_hz: int) -> None:
    """The simulated calibration scenes, over and over, with each channel at another place."""
    scenes, rates_hz = zip(*map(soundfile.read, sorted(_SCENES.glob("*.flac"))), strict=True)
    mono = soxr.resample(np.concatenate(scenes), rates_hz[0], rate_hz)
    mono = (mono / np.abs(mono).max() * 30_000).astype(np.int16)
    loop = np.column_stack([np.roll(mono, channel * len(mono) // 8) for channel in range(8)])
    form = "FLAC" if path.suffix == ".flac" else "RF64"
    with soundfile.SoundFile(path, "w", rate_hz, 8, "PCM_16", format=form) as file:
        for start in range(0, frames := round(hours * 3600 * rate_hz), len(loop)):
            file.write(loop[: frames - start])


class Meter:
    def __init__(self, server: psutil.Process) -> None:
        self._server, self.peak_mb = server, 0.0

    def cpu_ms(self) -> float:
        children = psutil.Process().children(recursive=True)
        browser = [each for each in children if "chrom" in each.name()]
        return 1000 * sum(sum(each.cpu_times()[:2]) for each in (self._server, *browser))

    def watch_memory(self) -> None:
        family = [self._server, *self._server.children(recursive=True)]
        self.peak_mb = max(self.peak_mb, sum(each.memory_info().rss for each in family) / 2**20)

    def time(self, page: Page, title: str, keys: str) -> None:
        before_ms, walls_ms = self.cpu_ms(), []
        for key in keys:
            walls_ms.append(page.evaluate(_TIMED_KEY, key))
            page.wait_for_selector("#decision:not([aria-busy=true])")
            page.wait_for_timeout(500)  # A person takes longer to listen.
            self.watch_memory()
        cpu_ms = (self.cpu_ms() - before_ms) / len(keys)
        print(
            f"  {title:14}{median(walls_ms):10.0f}{max(walls_ms):10.0f}{cpu_ms:10.0f}", flush=True
        )


def review(page: Page, meter: Meter, title: str, zooms: int) -> None:
    print(f"{title}\n  {'ms':14}{'median':>10}{'worst':>10}{'mean CPU':>10}")
    page.click("[data-queue=random]")
    page.wait_for_selector("#accept:visible")
    page.wait_for_selector("#decision:not([aria-busy=true])")
    meter.time(page, "next event", "yn" * 8)
    meter.time(page, "zoom", "-" * zooms + "++++")


def main(hours: float = 8, rate: int = 8000, flac: bool = False, finish: bool = True) -> None:
    """--no-finish does not wait for the end of detection."""
    zooms = int(np.log2(hours * 3600 / 4))
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        record(Path(folder, "day.flac" if flac else "day.wav"), hours, rate)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        command = [sys.executable, "-m", "somasound", "review", folder]
        started_s = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                meter = Meter(psutil.Process(server.pid))
                before_ms, link = meter.cpu_ms(), server.stdout.readline()
                page.goto(link)
                page.wait_for_selector("#timeline[data-shown]")
                print(
                    f"First picture {time.monotonic() - started_s:.2f} s after the command,"
                    f" with {(meter.cpu_ms() - before_ms) / 1000:.2f} s of CPU"
                )
                review(page, meter, "While detection goes on", min(zooms, 6))
                while finish and "done" not in page.inner_text("#detection"):
                    meter.watch_memory()
                    page.wait_for_timeout(2000)
                state = f"{page.inner_text('#detection')} {page.inner_text('#counts')}"
                review(page, meter, state, zooms)
                print(f"Peak memory of the server and its processes: {meter.peak_mb:.0f} MB")
            finally:
                server.terminate()


if __name__ == "__main__":
    typer.run(main)
