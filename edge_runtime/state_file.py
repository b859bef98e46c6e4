"""Small JSON files in which a belt or a station keeps its own state."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from edge_runtime.files import replacing

State = TypeVar("State", bound=BaseModel)


def read_state(path: Path, model: type[State]) -> State | None:
    """None if the file is missing or damaged."""
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def write_state(path: Path, state: BaseModel, *, private: bool = False) -> None:
    """Whole or not at all. A `private` file is readable by its owner alone."""
    with replacing(path) as draft:
        if private:
            draft.touch(0o600)
        draft.write_text(state.model_dump_json(), "utf-8")
