"""What can be judged only on a known shirt of SPH0645 microphones, and so only with a config."""

from typing import NamedTuple


class ShirtRules(NamedTuple):
    channels: tuple[int, ...]  # those that have a microphone
    reject_room_sounds: bool
    group_bowel_sounds: bool
    judge_levels: bool
    judge_contact: bool
    off_skin_below_dbfs: float
    too_noisy_above_dbfs: float
