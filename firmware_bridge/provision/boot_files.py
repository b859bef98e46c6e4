"""Edits to the image's own boot files. Each keeps the user's lines, and can be made twice."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import yaml

from edge_runtime.config import Config
from edge_runtime.config.boards import BOARDS, Board
from edge_runtime.errors import SomasoundError

ClockName = Literal["built-in", "built-in-charged", "ds3231", "none"]

_CLOCK_LINES: dict[ClockName, str] = {
    "built-in-charged": "dtparam=rtc_bbat_vchg=3000000",  # It would damage a primary cell.
    "ds3231": "dtoverlay=i2c-rtc,ds3231",
}
_I2C_PINS = (2, 3)
_BEGIN, _END = "# somasound: begin", "# somasound: end"
_SERIAL_CONSOLE = re.compile(r"console=(serial\d|ttyAMA\d+|ttyS\d+|ttyGS\d+)(,.*)?")
_GADGET_MODULES = ("dwc2", "g_serial")
_NO_ETHERNET_GADGET = "the belt needs that USB port; image the card again with USB gadget mode off"
_FIRST_BOOT_COMMAND = "sh /boot/firmware/somasound/first-boot.sh"


def choose_clock(wanted: ClockName | None, config: Config) -> ClockName:
    """By default a board's own, or else a DS3231, whose overlay does no harm without one."""
    has_own = BOARDS[config.board].has_clock
    clock = wanted or ("built-in" if has_own else "ds3231")
    if clock.startswith("built-in") and not has_own:
        raise SomasoundError(f"a {config.board} has no clock of its own; use --clock ds3231")
    for name, pin in config.pins:
        if clock == "ds3231" and pin in _I2C_PINS:
            raise SomasoundError(
                f"pins.{name} = {pin} is one of the DS3231's; move it, or use --clock none"
            )
    return clock


def lines_for_parts(clock: ClockName, *, bluetooth: bool, wifi: bool) -> list[str]:
    """For config.txt: the clock, and every unused part off. docs/flashing.md has the sources."""
    lines = ["dtparam=audio=off", "camera_auto_detect=0", "display_auto_detect=0"]
    if clock in _CLOCK_LINES:
        lines.append(_CLOCK_LINES[clock])
    if not wifi:
        lines.append("dtoverlay=disable-wifi")
    if not bluetooth:
        lines.append("dtoverlay=disable-bt")
    return lines


def edit_config_txt(text: str, board: Board, part_lines: Sequence[str] = ()) -> str:
    # "[all]" ends whichever board filter the lines before it left open.
    lines = [
        _BEGIN,
        "[all]",
        "enable_uart=1",
        *board.uart_settings,
        *part_lines,
        f"dtoverlay={board.overlay}",
        "dtoverlay=dwc2,dr_mode=peripheral",
        _END,
    ]
    newline = _newline(text)
    block = f"{_BEGIN}(?:(?!{_BEGIN}).)*?{_END}"  # An end that was deleted must cost no lines.
    edited, found = re.subn(block, newline.join(lines), text, flags=re.DOTALL)
    return edited if found else _terminated(text) + newline.join([*lines, ""])


def edit_cmdline_txt(text: str) -> str:
    """The firmware reads only the first line."""
    line, newline, rest = (text.lstrip() or text).partition(_newline(text))
    words = [
        word for word in re.findall(r'(?:"[^"]*"|\S)+', line) if not _SERIAL_CONSOLE.fullmatch(word)
    ]
    loads = [word for word in words if word.startswith("modules-load=")]
    modules = [module for word in loads for module in word.partition("=")[2].split(",")]
    if "g_ether" in modules:
        raise SomasoundError(f"it loads g_ether, but {_NO_ETHERNET_GADGET}")
    if missing := [module for module in _GADGET_MODULES if module not in modules]:
        if loads:
            words[words.index(loads[-1])] += "," + ",".join(missing)
        else:
            words.append("modules-load=" + ",".join(missing))
    return " ".join(words) + newline + rest


def edit_user_data(text: str) -> str:
    """Add one command as text, since writing the YAML anew would lose comments."""
    text, newline = text if text.strip() else "#cloud-config\n", _newline(text)
    if not text.lstrip().startswith("#cloud-config"):
        raise SomasoundError("its first line is not #cloud-config; make it a cloud-config file")
    before = _parse(text)
    if isinstance(before.get("rpi"), dict) and before["rpi"].get("enable_usb_gadget"):
        raise SomasoundError(f"it sets enable_usb_gadget, but {_NO_ETHERNET_GADGET}")
    commands = before.get("bootcmd") or []
    if not isinstance(commands, list):
        raise SomasoundError("bootcmd is not a list; start each command with '- '")
    if _FIRST_BOOT_COMMAND in commands:
        return text
    if "bootcmd" not in before:
        edited = _terminated(text) + f"bootcmd:{newline}  - {_FIRST_BOOT_COMMAND}{newline}"
    else:
        root: Any = yaml.compose(text)
        node = {key.value: value for key, value in root.value}.get("bootcmd")
        at = node.start_mark.index if node else 0
        if not isinstance(node, yaml.SequenceNode):
            addition = f" [{_FIRST_BOOT_COMMAND}]"
        elif node.flow_style:
            at, addition = at + 1, _FIRST_BOOT_COMMAND + (", " if commands else "")
        else:
            addition = f"- {_FIRST_BOOT_COMMAND}{newline}{' ' * node.start_mark.column}"
        edited = text[:at] + addition + text[at:]
    wanted = before | {"bootcmd": [_FIRST_BOOT_COMMAND, *commands]}
    with suppress(SomasoundError):
        # As text, because `==` follows every alias, even one that holds itself.
        if yaml.safe_dump(_parse(edited)) == yaml.safe_dump(wanted):
            return edited
    raise SomasoundError(
        f"its layout is unusual; add this to its bootcmd list: {_FIRST_BOOT_COMMAND}"
    )


def _parse(text: str) -> dict[str, Any]:
    try:
        content = yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise SomasoundError(f"not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        raise SomasoundError("it holds no keys; make it a cloud-config file")
    return content


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _terminated(text: str) -> str:
    return text + _newline(text) if text and not text.endswith("\n") else text
