"""The checks that need a shirt's audio: skin contact and lasting noise, a block at a time."""

from collections.abc import Sequence

from edge_runtime.i2s import Floats
from edge_runtime.log.records import USABLE
from edge_runtime.shirt import ShirtRules
from edge_runtime.shirt.bands import FRAME_SAMPLES, Bands
from edge_runtime.shirt.contact import SkinContact
from edge_runtime.shirt.levels import ChannelReading, floor_dbfs, level_dbfs, may_have_floor_over
from edge_runtime.signal.quality import WORN_STATES, Tick, logged_state

_LASTING_TICKS = 3  # A swallow or a gurgle is over sooner.


class ShirtChecks:
    def __init__(self, rules: ShirtRules, channels: int) -> None:
        self._rules = rules
        self._bands = Bands(channels)
        self._contact = SkinContact(channels, rules.off_skin_below_dbfs)
        self._judges_contact = rules.judge_levels and rules.judge_contact
        self._noisy: dict[int, list[Tick]] = {}  # by row, the latest noisy ticks in a row
        self._held: list[Floats] = []
        self._last_audio: Floats | None = None

    def hold(self, audio: Floats) -> None:
        """Take one tick of `bands.AUDIO`."""
        if audio.shape[1]:
            self._last_audio = audio
            self._bands.hold(audio)
            self._held.append(audio)

    def judge(self, block: Sequence[Tick]) -> list[Floats]:
        """Mark the faults in the ticks that are held, and return each one's band powers."""
        power = self._bands.take()
        # The filters trail the words by a frame or so, which the first block lacks at its end.
        cuts = [(tick.start - block[0].start) // FRAME_SAMPLES for tick in block]
        powers = [power[:, a:b] for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
        if self._rules.judge_levels:
            self._mark_noise(block, power, powers)
        if self._judges_contact:
            self._mark_loose(block, power)
        self._held = []
        return powers

    def readings(self, latest: Tick, judged: Tick | None) -> dict[int, ChannelReading]:
        """`judged` is the last tick of the last block."""
        audio = self._last_audio
        if audio is None or not (power := Bands(len(audio)).feed(audio)).shape[1]:
            return {}
        levels, floors, readings = level_dbfs(audio), floor_dbfs(power), {}
        for channel in self._rules.channels:
            row, state = channel - 1, latest.states[channel - 1]
            if state == USABLE and judged:
                state = judged.states[row]
            hears = state in WORN_STATES or state == "off_skin"
            on_skin = self._contact.on_skin[row] if hears else None
            readings[channel] = ChannelReading(
                levels[row], floors[row], on_skin, logged_state(state)
            )
        return readings

    def _mark_loose(self, block: Sequence[Tick], power: Floats) -> None:
        by_row = enumerate(zip(*(tick.states for tick in block), strict=True))
        working = [row for row, states in by_row if states.count(USABLE) == len(block)]
        self._contact.judge(self._held, power, working)
        for row, on_skin in enumerate(self._contact.on_skin):
            for tick in block if on_skin is False else ():
                if tick.states[row] in WORN_STATES:
                    tick.states[row] = "off_skin"

    def _mark_noise(self, block: Sequence[Tick], power: Floats, powers: Sequence[Floats]) -> None:
        limit_dbfs = self._rules.too_noisy_above_dbfs
        if not may_have_floor_over(limit_dbfs, power):
            self._noisy = {}
            return
        for tick, own in zip(block, powers, strict=True):
            floors = floor_dbfs(own) if own.shape[1] else []
            self._noisy = {
                row: [*self._noisy.get(row, [])[1 - _LASTING_TICKS :], tick]
                for row, floor in enumerate(floors)
                if floor > limit_dbfs
            }
            for row, ticks in self._noisy.items():
                for each in ticks if len(ticks) == _LASTING_TICKS else ():
                    each.mark(row, "too_noisy")
