"""Where alerts go, and which were sent or seen. It is kept in a station's or a clinic's folder."""

from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ValidationError

from edge_runtime.errors import SomasoundError
from edge_runtime.state_file import write_state

_NAME = "oversight.json"


class Damage(NamedTuple):
    lost_records: int = 0
    corrupt_logs: int = 0


class AlertState(BaseModel):
    version: Literal[1] = 1
    notify_urls: list[str] = []
    notified: list[str] = []  # the alerts that still last, of those that were sent
    seen_damage: dict[str, Damage] = {}  # by belt

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / _NAME
        try:
            return cls.model_validate_json(path.read_bytes()) if path.is_file() else cls()
        except ValidationError as error:
            raise SomasoundError(
                f"{path} is damaged; delete it, and set up notifications again"
            ) from error

    def write(self, folder: Path) -> None:
        write_state(folder / _NAME, self, private=True)  # An address may hold a password.
