"""The doctor's whole check-up, with the links.

For a station it runs as a process of its own, which prints one finding to a line. So the link goes
on answering meanwhile, and never holds the models' memory.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from edge_runtime.belt.doctor import Prompt, examine, failure
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.microphone_checks import Finding
from edge_runtime.config import Config
from edge_runtime.config.boards import BOARDS, Board
from edge_runtime.errors import SomasoundError, install_hint

_PROVISION_AGAIN = "run belt provision on the card again"


def check_up(
    folder: BeltFolder,
    config_file: Path | None = None,
    recording: Path | None = None,
    prompt: Prompt | None = None,
) -> Iterator[Finding]:
    def links(config: Config | None) -> Iterator[Finding]:
        yield from check_cables(folder, [BOARDS[config.board]] if config else [*BOARDS.values()])
        yield check_bluetooth()

    return examine(folder, config_file, recording, prompt, links)


def check_cables(
    folder: BeltFolder, boards: Sequence[Board], root: Path = Path("/")
) -> Iterator[Finding]:
    """`boards` are those that this one may be."""

    def found(subject: str, good: bool, detail: str, mend: str = _PROVISION_AGAIN) -> Finding:
        return Finding(subject, "ready") if good else Finding(subject, detail, mend)

    paired = all((folder.keys / name).exists() for name in ("belt.key", "station.crt"))
    yield found("pairing", paired, "the belt has no key or no station")
    yield found("USB link", (root / "dev/ttyGS0").exists(), "no /dev/ttyGS0")
    has_uart = any((root / board.uart[1:]).exists() for board in boards)
    yield found("UART link", has_uart, f"no {boards[0].uart}")
    consoles = _text(root, "proc/consoles")
    yield found(
        "serial console",
        not any(port in consoles for port in ("ttyS", "ttyAMA0", "ttyGS")),
        "a console shares a link's port",
        "remove console=serial0 from cmdline.txt",
    )


def check_bluetooth(root: Path = Path("/")) -> Finding:
    unit = _text(root, "etc/systemd/system/somasound-link.service")
    if unit and "--bluetooth" not in unit:
        return Finding("Bluetooth", "left off at provisioning")
    if not any(root.glob("sys/class/bluetooth/hci*")):
        return Finding("Bluetooth", "no adapter", "remove dtoverlay=disable-bt from config.txt")
    if "1" in _text(root, "sys/class/bluetooth/hci*/rfkill*/soft"):
        return Finding("Bluetooth", "blocked", "run: sudo rfkill unblock bluetooth")
    if "\nControllerMode = le" not in _text(root, "etc/bluetooth/main.conf"):
        return Finding("Bluetooth", "not limited to LE", _PROVISION_AGAIN)
    try:
        from firmware_bridge.links.peripheral import try_advertising

        return Finding("Bluetooth", try_advertising())
    except ModuleNotFoundError as error:
        return Finding("Bluetooth", f"{error.name} is missing", install_hint("bluetooth"))
    except SomasoundError as error:
        return failure("Bluetooth", str(error), "restart the belt")


def _text(root: Path, pattern: str) -> str:
    return "".join(file.read_text(errors="replace") for file in root.glob(pattern))


if __name__ == "__main__":
    for finding in check_up(BeltFolder(Path(sys.argv[1]))):
        print(json.dumps(finding), flush=True)
