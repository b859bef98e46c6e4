"""The small tables of a config, and the words that they accept."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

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
