"""The Raspberry Pi boards that a belt can be built on."""

from typing import Literal, NamedTuple

BoardName = Literal["pi5", "pi4", "zero2w"]


class Board(NamedTuple):
    channels: int  # the sound card offers this many and no other count
    overlay: str
    card_id: str  # as in /proc/asound/cards, where ALSA cuts it to 15 letters
    claimed_pins: frozenset[int]  # by the overlay and the UART
    uart: str = "/dev/serial0"  # on GPIO 14 and 15
    uart_settings: tuple[str, ...] = ()
    has_clock: bool = False  # a real-time clock, which needs a cell


_VOICE_HAT = Board(
    channels=2,
    overlay="googlevoicehat-soundcard",
    card_id="sndrpigooglevoi",
    claimed_pins=frozenset({14, 15, 16, *range(18, 22)}),
)
BOARDS: dict[BoardName, Board] = {
    "pi5": Board(
        channels=8,
        overlay="hifiberry-adc8x",
        card_id="sndrpihifiberry",
        claimed_pins=frozenset({14, 15, *range(18, 28)}),
        uart="/dev/ttyAMA0",
        uart_settings=("dtparam=uart0",),
        has_clock=True,
    ),
    "pi4": _VOICE_HAT,
    "zero2w": _VOICE_HAT,
}
