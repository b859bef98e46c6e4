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
from edge_runtime.errors import SomasoundError
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.records import Run
from edge_runtime.pipeline import Batch
from edge_runtime.progress import progress, say
from edge_runtime.sources.folders import find_recordings
from somasound.replaying.hearts import Hearts
from somasound.replaying.playback import FilePlayer, Playback
from somasound.replaying.summary import Totals, summary_lines
from toolchain.jobs import Workers


class NothingPlayedError(Exception):
    """Every file was bad and has had its line. An earlier --out must stay as it is."""


@dataclass
class BatchReplay:
    player: FilePlayer
    workers: Workers
    log: EventLog | None = None
    plots: dict[str, Path] = field(default_factory=dict)  # by file
    hearts: Hearts = field(default_factory=Hearts)
    failures: int = 0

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
        picture_format = next((plot.suffix[1:].lower() for plot in self.plots.values()), None)
        player = replace(self.player, picture_format=picture_format)
        with bar as advance:
            for done, playback in enumerate(player.play_each(files, self.workers)):
                if isinstance(playback, SomasoundError):
                    self._fail(playback)
                    continue
                run = playback.listed_run
                caveats += map(model_caveat, run.models.values())
                yield RunRecords(run, self._pass_on(files[done], playback, advance, done))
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
        self, file: str, playback: Playback, advance: Callable[[float], None], files_done: int
    ) -> Iterator[Batch]:
        """Hand a file's records to the export, and log and count them on the way."""
        totals, run_id = Totals(), None
        length_s = playback.stated_duration_s or float("inf")
        try:
            for step in playback.steps:
                if step.error:
                    raise step.error
                if step.for_log and self.log:
                    run_id = run_id or self._log_run(self.log, file, playback.run)
                    self.log.append(run_id, step.for_log)
                if step.for_log:  # Segments are not counted.
                    totals.add(step.to_list)
                if step.picture:
                    self._save_picture(step.picture, self.plots[file])
                advance(files_done + min(1, totals.duration_s / length_s))
                yield step.to_list
        except SomasoundError as error:
            analysed = f" (the first {totals.duration_s:g} s were analysed)"
            self._fail(f"{error}{analysed}" if totals.duration_s else error)
            return
        for line in *summary_lines(totals), *self.hearts.add(file, playback.run, totals):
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

    def _save_picture(self, picture: bytes, out: Path) -> None:
        from somasound.replaying.plots import save_picture

        try:
            save_picture(picture, out)
        except OSError as error:  # A picture must not cost the events.
            self._fail(f"cannot write {out}: {error.strerror}; change --plot")
        except SomasoundError as error:
            self._fail(error)


def _tasks_of(run: Run) -> set[str]:
    return {task for tasks in run.tasks for task in tasks}
