"""What a config says, and the models that follow from it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from edge_runtime import i2s
from edge_runtime.bundle import Bundle, load_bundle, shipped_bundle, shipped_names
from edge_runtime.config.boards import BOARDS, BoardName
from edge_runtime.errors import SomasoundError
from edge_runtime.pipeline import Assignment
from edge_runtime.shirt import ShirtRules
from edge_runtime.tasks import TASK_OF_SITE, TASKS

_Pin = Annotated[int, Field(ge=2, le=27, strict=True)]


def choose(choices: Iterable[object]) -> str:
    return f"choose from {', '.join(map(str, choices))}"


def plain_word(word: Any) -> Any:
    """A site or a task as people type it, such as "Small intestine"."""
    if not isinstance(word, str):
        return word
    word = re.sub(r"[\s-]+", "_", word.strip().lower())
    return "oesophagus" if word == "esophagus" else word


class Table(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key, value in table.items() if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r} = {value!r:.60}; {choose(cls.model_fields)}")
        return table


class Channel(Table):
    site: str
    tasks: tuple[str, ...] | None = None  # by default, what the site suggests

    @field_validator("site", mode="before")
    @classmethod
    def _want_a_known_site(cls, site: Any) -> Any:
        if not isinstance(site, str) or plain_word(site) not in TASK_OF_SITE:
            raise ValueError(choose(TASK_OF_SITE))
        return plain_word(site)

    @field_validator("tasks", mode="before")
    @classmethod
    def _want_a_list(cls, tasks: Any) -> Any:
        if not isinstance(tasks, list | tuple):
            raise ValueError(f'write a list such as ["bowel"], and {choose(TASKS)}')
        return [plain_word(task) for task in tasks]

    @property
    def active_tasks(self) -> tuple[str, ...]:
        return (TASK_OF_SITE[self.site].name,) if self.tasks is None else self.tasks


class Rules(Table):
    reject_room_sounds: bool = True
    group_bowel_sounds: bool = True
    judge_levels: bool = True
    judge_contact: bool = True
    off_skin_below_dbfs: float = Field(default=-88, ge=-140, le=0)
    too_noisy_above_dbfs: float = Field(default=-35, ge=-140, le=0)


class Pins(Table):
    """GPIO numbers."""

    led: _Pin = 12
    button: _Pin = 13
    low_battery: _Pin = 6  # pulled up, so an unwired pin never signals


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
        for task, path in self.models.items():
            if task not in TASKS and task not in self.tasks:
                raise ValueError(f"models.{task}: no channel has this task; {choose(self.tasks)}")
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
        if unused := bundles.keys() - self.tasks.keys():
            task = min(unused)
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
                f"{recording}: the config needs {len(self.sites)} channels, but it has {channels};"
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
