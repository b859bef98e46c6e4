"""Plays recordings through the belt's own path."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from edge_runtime.bundle import Bundle, find_bundle, shipped_bundle
from edge_runtime.config import Config, load_config
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Gap, Source, Words
from edge_runtime.log.records import Run
from edge_runtime.pipeline import Assignment, Batch, describe_run, listen
from edge_runtime.sources.emulator import EmulatedSource, Emulation
from edge_runtime.sources.recording import Recording
from edge_runtime.tasks import DEFAULT_TASK

# Loading a model costs more than a short clip does. Threads cannot share an interpreter.
_last_loaded = threading.local()

Listener = Callable[[Words | Gap], None]


@dataclass(frozen=True)
class Player:
    """One task on every channel, or a config's own tasks. By default, the task is bowel."""

    task: str | None = None
    config: str | Path | None = None  # a file or a preset
    model: str | Path | None = None  # a bundle or a shipped model's name
    emulation: Emulation = field(default_factory=Emulation)

    def check(self) -> None:
        """Load the config and the models, so that a mistake shows before any recording is read."""
        if self.task and self.config:
            raise SomasoundError("a config gives each channel its own tasks; leave out --task")
        self.assignments(1)

    def for_workers(self) -> Self:
        """A copy that pickles, and finds its files from any folder."""
        return replace(self, config=anchored(self.config), model=anchored(self.model))

    def assignments(self, channels: int) -> list[Assignment]:
        if self._config:
            return self._jobs
        return [job._replace(channels=tuple(range(1, channels + 1))) for job in self._jobs]

    def bundle_for(self, task: str) -> Bundle | None:
        return next((job.bundle for job in self._jobs if job.bundle.description.task == task), None)

    def start(
        self, recording: Recording, name: str, listeners: Sequence[Listener] = ()
    ) -> tuple[Run, Iterator[Batch]]:
        """The run's record, and its batches, which are computed as they are asked for.

        `listeners` are given each block that the belt hears.
        """
        config = self._config
        if config:
            config.check_channels(recording.channels, name)
        try:
            source = _Shared(EmulatedSource(recording, self.emulation), listeners)
        except SomasoundError as error:
            raise SomasoundError(f"{name}: {error}") from error
        assignments = self.assignments(recording.channels)
        sites = config.sites if config else ("",) * recording.channels
        run = describe_run(assignments, sites, recording=name)
        return run, listen(source, assignments, config.shirt_rules if config else None)

    @cached_property
    def _config(self) -> Config | None:
        return load_config(self.config) if self.config else None

    @cached_property
    def _jobs(self) -> list[Assignment]:
        models = [self.model, *(self._config.models.values() if self._config else ())]
        key = self.task, self._config, [_version(model) for model in models if model]
        if getattr(_last_loaded, "key", None) != key:
            _last_loaded.jobs, _last_loaded.key = self._load(), key
        return _last_loaded.jobs

    def _load(self) -> list[Assignment]:
        if self._config:
            return self._config.assignments([find_bundle(self.model)] if self.model else [])
        task = self.task and self.task.lower()
        if not self.model:
            return [Assignment(shipped_bundle(task or DEFAULT_TASK.name), ())]
        bundle = find_bundle(self.model)
        if task and task != bundle.description.task:
            raise SomasoundError(
                f"{self.model} is a model for {bundle.description.task}, not {task};"
                " leave out --task, or choose another model"
            )
        return [Assignment(bundle, ())]


class _Shared:
    def __init__(self, source: Source, listeners: Sequence[Listener]) -> None:
        self._source, self._listeners, self.channels = source, listeners, source.channels

    def __iter__(self) -> Iterator[Words | Gap]:
        for block in self._source:
            for listener in self._listeners:
                listener(block)
            yield block


def anchored(name: str | Path | None) -> str | None:
    """A file's absolute path. The name of a preset or a shipped model stays as it is."""
    if name is None:
        return None
    return str(Path(name).absolute() if Path(name).is_file() else name)


def _version(model: str | Path) -> object:
    """Differs once the file has been replaced or rewritten."""
    if not Path(model).is_file():
        return str(model)
    status = Path(model).stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
