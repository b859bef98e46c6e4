"""The work of `somasound replay`: many files, of which any may be bad."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from base_station.export import RunRecords
from base_station.wording import model_caveat
from edge_runtime.bundle import Bundle, shipped_bundle
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Event, Run, is_prominent
from edge_runtime.pipeline import Batch
from edge_runtime.progress import progress, say
from edge_runtime.replay import Player
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.folders import find_recordings
from edge_runtime.sources.recording import FileRecording, RawFormat
from somasound.replaying.hearts import Hearts
from somasound.replaying.summary import Totals, summary_lines
from somasound.replaying.workers import start_each
from toolchain.jobs import Workers


class NothingPlayedError(Exception):
    """Every file was bad and has had its line. An earlier --out must stay as it is."""


@dataclass
class BatchReplay:
    player: Player
    raw: RawFormat | None
    workers: Workers
    segments: bool
    min_prominence_db: float | None = None
    log: EventLog | None = None
    plots: dict[str, Path] = field(default_factory=dict)  # by file
    hearts: Hearts = field(default_factory=Hearts)
    failures: int = 0

    def __post_init__(self) -> None:
        self.player.check()
        if self.segments and not self.player.bundle_for("swallow"):
            raise SomasoundError("--segments is for swallow channels; add --task swallow")

    def find(self, paths: Sequence[str]) -> list[str]:
        found = []
        for path in paths:
            try:
                found += find_recordings([path])
            except SomasoundError as error:
                self._fail(error)
        return list(dict.fromkeys(found))

    def runs(self, files: Sequence[str], *, with_bar: bool) -> Iterator[RunRecords]:
        """Report each file on standard error as it ends, and go on after a bad one."""
        caveats: list[str] = []  # of each model that ran
        bar = progress("Replaying", len(files)) if with_bar else nullcontext(lambda _: None)
        starts = start_each(self.player, self.raw, files, self.workers)
        with bar as advance:
            for done, start in enumerate(starts):
                try:
                    run, batches = start()
                except SomasoundError as error:
                    self._fail(error)
                    continue
                shown = self._as_shown(run)
                caveats += map(model_caveat, shown.models.values())
                yield RunRecords(shown, self._pass_on(files[done], run, batches, advance, done))
        if not caveats:
            raise NothingPlayedError
        for line in *self.hearts.closing_lines(), *dict.fromkeys(caveats):
            say(line)
        if self.failures and len(files) > 1:  # Their own lines may have scrolled away.
            say(f"{self.failures} error(s) above, in {len(files)} files")

    def _fail(self, error: SomasoundError | str) -> None:
        self.failures += 1
        say(f"error: {error}")

    def _pass_on(
        self,
        file: str,
        run: Run,
        batches: Iterator[Batch],
        advance: Callable[[float], None],
        files_done: int,
    ) -> Iterator[Batch]:
        """Hand a file's batches to the export, and log, count and draw them on the way."""
        totals, run_id = Totals(), None
        kept: Batch = []
        try:
            recording = FileRecording(file, self.raw)
            length_s = recording.stated_duration_s or float("inf")
            for batch in batches:
                if self.log:
                    run_id = run_id or self._log_run(self.log, file, run)
                    self.log.append(run_id, batch)
                batch = self._prominent(batch)  # The log keeps all, so a study can choose again.
                totals.add(batch)
                if self.plots or self.segments:
                    kept += batch
                advance(files_done + min(1, totals.duration_s / length_s))
                yield batch
            source = EmulatedSource(recording, replace(self.player.emulation, real_time=False))
            if self.segments:
                others = self._other_segments(source, kept)
                kept += others
                yield others
            if self.plots and totals.duration_s:
                self._plot(self.plots[file], source, totals.duration_s, self._as_shown(run), kept)
        except SomasoundError as error:
            if totals.duration_s:
                self._fail(f"{error} (the first {totals.duration_s:g} s were analysed)")
            else:
                self._fail(error)
            return
        for line in *summary_lines(totals), *self.hearts.add(file, run, totals):
            say(f"{file}: {line}")

    def _log_run(self, log: EventLog, file: str, run: Run) -> int:
        """With the file's digest, by which its replays count once under any name."""
        if not Path(file).is_file():
            return log.start_run(run)
        with Path(file).open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        if self._logged_tasks[digest] & (tasks := _tasks_of(run)):
            say(f"{file}: already in {log.path}; reports and exports count only its last replay")
        self._logged_tasks[digest] |= tasks
        return log.start_run(run.model_copy(update={"recording_sha256": digest}))

    @cached_property
    def _logged_tasks(self) -> defaultdict[str | None, set[str]]:
        """By the digest of the recording."""
        found: defaultdict[str | None, set[str]] = defaultdict(set)
        for run in self.log.runs().values() if self.log else ():
            found[run.recording_sha256] |= _tasks_of(run)
        return found

    def _prominent(self, batch: Batch) -> Batch:
        least_db = self.min_prominence_db
        return [r for r in batch if not isinstance(r, Event) or is_prominent(r, least_db)]

    def _plot(
        self, out: Path, source: EmulatedSource, duration_s: float, run: Run, records: Batch
    ) -> None:
        from somasound.replaying.plots import draw_spectrogram

        try:
            draw_spectrogram(source, duration_s, run, records, out)
        except OSError as error:  # A picture must not cost the events.
            self._fail(f"cannot write {out}: {error.strerror}; change --plot")
        except SomasoundError as error:
            self._fail(error)

    def _as_shown(self, run: Run) -> Run:
        """With the model that names the segments, of which a log never hears."""
        if not self.segments:
            return run
        model = self._segment_model
        return run.model_copy(update={"models": run.models | {model.model_id: model.summary}})

    def _other_segments(self, source: EmulatedSource, records: Batch) -> Batch:
        """Speech and other sounds on swallow channels."""
        from edge_runtime.detectors.lfcc_gmm.segments import other_segments

        jobs = self.player.assignments(source.channels)
        job = next(job for job in jobs if job.bundle.description.task == "swallow")
        own = [r for r in records if isinstance(r, Event) and r.model == job.bundle.model_id]
        return [*other_segments(source, job.channels, self._segment_model, own)]

    @cached_property
    def _segment_model(self) -> Bundle:
        from edge_runtime.detectors.lfcc_gmm.classifier import METHOD

        own = self.player.bundle_for("swallow")
        # A spotter knows swallows alone.
        return own if own and own.description.method == METHOD else shipped_bundle("swallow-gmm")


def _tasks_of(run: Run) -> set[str]:
    return {task for tasks in run.tasks for task in tasks}
