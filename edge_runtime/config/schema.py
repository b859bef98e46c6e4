"""What a config says, and the models that follow from it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from edge_runtime import i2s
from edge_runtime.bundle import Bundle, load_bundle, shipped_bundle, shipped_names
from edge_runtime.config.boards import BOARDS, BoardName
from edge_runtime.config.tables import (
    Channel,
    Pins,
    Rules,
    Table,
    choose,
    plain_word,
)
from edge_runtime.errors import SomasoundError
from edge_runtime.pipeline import Assignment
from edge_runtime.shirt import ShirtRules
from edge_runtime.tasks import TASKS


class Config(Table):
    version: Literal[1] = 1
    board: BoardName = "pi5"
    device: str | None = None  # an ALSA name; by default the board's own card
    quota_mb: int = Field(default=4000, ge=1, le=1_000_000)
    channels: dict[int, Channel] = Field(default={}, validate_default=True)
    models: dict[str, str] = Field(default={})  # by task, a path or a shipped model's name
    rules: Rules = Rules()
    pins: Pins = Pins()

    @field_validator("board", mode="before")
    @classmethod
    def _take_any_spelling(cls, board: Any) -> Any:
        return plain_word(board).replace("_", "") if isinstance(board, str) else board

    @field_validator("models")
    @classmethod
    def _take_tasks_in_any_spelling(cls, models: dict[str, str]) -> dict[str, str]:
        return {plain_word(task): path for task, path in models.items()}

    @field_validator("channels", mode="before")
    @classmethod
    def _want_numbers(cls, channels: Any) -> Any:
        if not (channels and isinstance(channels, dict)):
            raise ValueError('under [channels], give each a line such as 1 = { site = "stomach" }')
        for key in channels:
            if str(key) not in map(str, range(1, i2s.MAX_CHANNELS + 1)):
                raise ValueError(f"channels.{key} is not a number from 1 to {i2s.MAX_CHANNELS}")
        return channels

    @model_validator(mode="after")
    def _check(self) -> Self:
        board, known_tasks = BOARDS[self.board], dict.fromkeys([*TASKS, *self.models])
        if (highest := max(self.channels)) > board.channels:
            raise ValueError(
                f"channels.{highest}: board = {self.board!r} has channels 1 to {board.channels};"
                " choose fewer, or board = 'pi5'"
            )
        for number, channel in self.channels.items():
            for task in channel.active_tasks:
                if task not in known_tasks:
                    raise ValueError(
                        f"channels.{number}.tasks = {task!r}: {choose(known_tasks)},"
                        " or give its bundle under [models]"
                    )
        if not self.tasks:
            raise ValueError(f"channels: none has a task; {choose(known_tasks)}")
        for task in self.models.keys() - {*TASKS, *self.tasks}:
            raise ValueError(f"models.{task}: no channel has this task; {choose(self.tasks)}")
        for task, path in self.models.items():
            if task in self.tasks and not set(path).isdisjoint("\b\f\n\r\t"):
                raise ValueError(f"models.{task} = {path!r}: TOML reads \\ as an escape; write /")
        free = set(range(2, 28)) - board.claimed_pins
        for key, pin in self.pins:
            if pin not in free:
                raise ValueError(f"pins.{key} = {pin}: it is taken; {choose(sorted(free))}")
            free.remove(pin)
        return self

    @property
    def sites(self) -> tuple[str, ...]:
        """By channel, up to the highest in use; empty text for one that is left out."""
        return tuple(
            self.channels[number].site if number in self.channels else ""
            for number in range(1, max(self.channels) + 1)
        )

    @property
    def tasks(self) -> dict[str, tuple[int, ...]]:
        """The channels of each task."""
        listeners: dict[str, tuple[int, ...]] = {}
        for number, channel in sorted(self.channels.items()):
            for task in dict.fromkeys(channel.active_tasks):
                listeners[task] = (*listeners.get(task, ()), number)
        return listeners

    @property
    def own_models(self) -> dict[str, Path]:
        """By task, the bundles in use that do not come with somasound."""
        return {
            task: Path(name)
            for task, name in self.models.items()
            if task in self.tasks and name not in shipped_names()
        }

    @property
    def shirt_rules(self) -> ShirtRules:
        return ShirtRules(tuple(sorted(self.channels)), **self.rules.model_dump())

    def assignments(self, replacements: Iterable[Bundle] = ()) -> list[Assignment]:
        """Load each task's model. A replacement takes over the task that it names."""
        bundles = {bundle.description.task: bundle for bundle in replacements}
        for task in bundles.keys() - self.tasks.keys():
            raise SomasoundError(
                f"model {bundles[task].description.name} is for the task {task!r}, which no channel"
                f" of the config has; {choose(self.tasks)}"
            )
        return [
            Assignment(bundles.get(task) or self._bundle(task), channels)
            for task, channels in self.tasks.items()
        ]

    def check_channels(self, channels: int, recording: str) -> None:
        if channels != len(self.sites):
            raise SomasoundError(
                f"{recording}: {channels} channels, but the config has {len(self.sites)};"
                " give a config for this recording, or a task"
            )

    def _bundle(self, task: str) -> Bundle:
        name = self.models.get(task, task)
        try:
            bundle = shipped_bundle(name) if name in shipped_names() else load_bundle(name)
        except SomasoundError as error:
            raise SomasoundError(
                f"models.{task}: {error}; give a bundle's path or {choose(shipped_names())}"
            ) from error
        if bundle.description.task != task:
            raise SomasoundError(
                f"models.{task} = {name!r}: that model is for {bundle.description.task!r};"
                f" choose one for {task!r}"
            )
        return bundle
