"""A belt's health in words."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from firmware_bridge.messages import Update

_LOW_SPACE_BYTES = 200 * 10**6


class _Signs(BaseModel):
    """The part of a belt's health that can show a fault. Belts of any version may send more."""

    state: str = "listening"
    problem: str = ""
    panel_problem: str = ""
    faulty_channels: dict[int, str] = {}
    gaps: dict[str, int] = {}
    free_bytes: int = _LOW_SPACE_BYTES
    corrupt_logs: int = 0
    saving_audio: bool = False
    update: Update = Update(state="none")


def corrupt_logs_in(health: Mapping[str, Any]) -> int:
    count = health.get("corrupt_logs")
    return count if isinstance(count, int) else 0


def faults_of(health: Mapping[str, Any], known_corrupt_logs: int = 0) -> list[str]:
    """A belt keeps its corrupt logs, so they are a fault only while someone may not know yet."""
    try:
        signs = _Signs.model_validate(health)
    except ValidationError:
        return ["its health is in an unknown form; upgrade somasound"]
    faults = [f"channel {number} {state}" for number, state in signs.faulty_channels.items()]
    if signs.state not in ("listening", "desk"):
        faults.insert(0, f"not listening: {signs.problem or signs.state}")
    faults += [f"{reason} gaps: {n}" for reason, n in signs.gaps.items() if reason != "paused"]
    if signs.panel_problem:
        faults.append(signs.panel_problem)
    if signs.free_bytes < _LOW_SPACE_BYTES:
        faults.append(f"only {signs.free_bytes // 10**6} MB free")
    if signs.corrupt_logs > known_corrupt_logs:
        faults.append(f"corrupt logs set aside: {signs.corrupt_logs}")
    if signs.saving_audio:
        faults.append("saving audio")
    if signs.update.problem:
        faults.append(f"last update {signs.update.state}: {signs.update.problem}")
    return faults
