"""Puts everything that a belt needs on the boot partition of its card."""

import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from edge_runtime.belt.folder import CONFIG_NAME
from edge_runtime.belt.setup import load_setup
from edge_runtime.bundle import SUFFIX
from edge_runtime.config import find_config, fit_to_board, load_config, parse_config
from edge_runtime.config.boards import BOARDS, BoardName
from edge_runtime.errors import SomasoundError
from edge_runtime.files import replacing
from edge_runtime.progress import say
from firmware_bridge import pairing
from firmware_bridge.provision import boot_files
from firmware_bridge.provision.packages import PYTHON, system_packages, wheels

FOLDER_NAME = "somasound"
_TEMPLATES = Path(__file__).with_name("card")
_CLOUD_INIT = ("user-data", "meta-data")
_MAX_BOOT_FILE_BYTES = 2**20
_RIGHT_IMAGE = "write Raspberry Pi OS Lite (64-bit), Trixie, of November 2025 or later to the card"
# Its kernel, 6.18.34, refuses every advertisement that BlueZ registers (raspberrypi/linux#7473).
_CANNOT_ADVERTISE = b"Raspberry Pi reference 2026-06-18"


def provision(
    boot: Path,
    board: BoardName,
    *,
    station: Path,
    downloads: Path,
    config: str | None = None,
    name: str | None = None,
    ssh_key: Path | None = None,
    debian_mirror: str | None = None,
    clock: boot_files.ClockName | None = None,
    bluetooth: bool = True,
) -> tuple[str, int]:
    """Return the belt's id and how many files changed. A mistake leaves the card untouched."""
    _check_image(boot)
    folder = boot / FOLDER_NAME
    setup = _setup(folder, board, config)
    clock = boot_files.choose_clock(clock, parse_config(setup[CONFIG_NAME]))
    wifi = ssh_key is not None or _has_wifi_settings(boot)
    part_lines = boot_files.lines_for_parts(clock, bluetooth=bluetooth, wifi=wifi)
    edits: dict[str, Callable[[str], str]] = {
        "config.txt": lambda text: boot_files.edit_config_txt(text, BOARDS[board], part_lines),
        "cmdline.txt": boot_files.edit_cmdline_txt,
        "meta-data": lambda text: text or "instance-id: somasound\ndsmode: local\n",
        "user-data": boot_files.edit_user_data,
    }
    hooks = {boot / file: _edited(boot / file, edit) for file, edit in edits.items()}
    _check_first_boot(boot, hooks[boot / "cmdline.txt"].split(), bluetooth)
    files = {folder / "setup" / file: data for file, data in setup.items()}
    if ssh_key:
        files[folder / "ssh-key.pub"] = _public_key(ssh_key)
    placeholders = {
        "@UART@": BOARDS[board].uart,
        "@PYTHON@": PYTHON,
        " @BLUETOOTH@": " --bluetooth" if bluetooth else "",
    }
    for path in _TEMPLATES.rglob("*"):
        if path.is_file():
            text = path.read_text()
            for placeholder, value in placeholders.items():
                text = text.replace(placeholder, value)
            files[folder / path.relative_to(_TEMPLATES)] = text.encode()
    for file, data in system_packages(downloads, debian_mirror).items():
        files[folder / "packages" / file] = data
    for file, data in wheels(downloads).items():
        files[folder / "wheelhouse" / file] = data

    # The hooks come last, so a card that is pulled out early does not try to install.
    due = {path: data for path, data in (files | hooks).items() if _content(path) != data}
    ours = ("setup/*", "packages/*", "wheelhouse/*", "units/*", "ssh-key.pub")
    stale = {path for pattern in ours for path in folder.glob(pattern)} - files.keys()
    free_bytes = shutil.disk_usage(boot).free + sum(path.stat().st_size for path in stale)
    if (needed_bytes := sum(map(len, due.values()))) > free_bytes:
        raise SomasoundError(f"{boot}: {needed_bytes / 1e6:.0f} MB are needed; free some space")
    keys_before = {path: _content(path) for path in folder.glob("keys/*")}
    belt_id = pairing.pair(station, folder / "keys", name)
    new_keys = [path for path in folder.glob("keys/*") if _content(path) != keys_before.get(path)]
    for path in stale:
        path.unlink()
    for path, data in due.items():
        with replacing(path) as draft:
            draft.write_bytes(data)
    return belt_id, len(due) + len(stale) + len(new_keys)


def _check_image(boot: Path) -> None:
    for file in ("config.txt", "cmdline.txt"):
        if not (boot / file).is_file():
            raise SomasoundError(
                f"{boot} has no {file}; give the folder where the card's bootfs is mounted"
            )
    if (boot / "kernel7.img").exists():
        raise SomasoundError(f"{boot} holds a 32-bit system; {_RIGHT_IMAGE}")
    # The date tells nothing, since Bookworm is still rebuilt as "Legacy".
    if (boot / "issue.txt").exists() and not any((boot / file).exists() for file in _CLOUD_INIT):
        raise SomasoundError(
            f"{boot} has no cloud-init files, so it holds Bookworm, a Legacy image or an early"
            f" Trixie, where the belt would never install itself; {_RIGHT_IMAGE}"
        )


def _check_first_boot(boot: Path, command_line: list[bytes], bluetooth: bool) -> None:
    if not any(word.startswith(b"root=") for word in command_line):
        raise SomasoundError(f"{boot / 'cmdline.txt'} names no root=; image the card again")
    # Raspberry Pi OS deletes this word at its first boot, after which cloud-init may go on
    # with the user-data that it has kept.
    started = (boot / "issue.txt").exists() and b"resize" not in command_line
    if started and not (boot / FOLDER_NAME).exists():
        raise SomasoundError(
            f"{boot} was started before (its cmdline.txt has lost the word resize), so the belt"
            " might never install itself; image the card again, and provision it first"
        )
    if bluetooth and _CANNOT_ADVERTISE in (_content(boot / "issue.txt") or b""):
        fault = "the image of 2026-06-18, whose kernel cannot advertise over Bluetooth"
        if not started:
            raise SomasoundError(f"{boot} holds {fault}; write another, or add --no-bluetooth")
        say(f"Note: this belt has {fault}. Unless you upgraded that, it syncs only by cable.")


def _has_wifi_settings(boot: Path) -> bool:
    return bool(re.search(rb"^[^#\n]*\bwifis\b", _content(boot / "network-config") or b"", re.M))


def _edited(path: Path, edit: Callable[[str], str]) -> bytes:
    try:
        if path.exists() and path.stat().st_size > _MAX_BOOT_FILE_BYTES:
            raise SomasoundError("it is larger than 1 MiB; image the card again")
        text = (_content(path) or b"").decode("utf-8-sig", "surrogateescape")
        if "\0" in text:
            raise SomasoundError("not UTF-8 text; save it as UTF-8")
        return edit(text).encode("utf-8", "surrogateescape")
    except SomasoundError as error:
        raise SomasoundError(f"{path}: {error}") from error


def _setup(folder: Path, board: BoardName, given: str | None) -> dict[str, bytes]:
    """The config and its own models. With none given, the card's stay as they are."""
    on_card = folder / "setup" / CONFIG_NAME
    if given is None and on_card.exists():
        path = on_card
    else:
        path = find_config(given or ("full-shirt" if BOARDS[board].channels > 2 else "two-mics"))
    config = load_config(path)
    try:
        content = fit_to_board(path.read_bytes(), board)
    except SomasoundError as error:
        raise SomasoundError(f"{path}: {error}, or give another --config") from error
    if path == on_card:
        with suppress(ModuleNotFoundError):  # A station with no LiteRT leaves this to the belt.
            load_setup(on_card.parent)
        kept = {file.name: file.read_bytes() for file in on_card.parent.iterdir()}
        return kept | {CONFIG_NAME: content}
    config.assignments()  # A model that does not load must fail here, not on the belt.
    models = {f"{task}{SUFFIX}": file.read_bytes() for task, file in config.own_models.items()}
    return {CONFIG_NAME: content} | models


def _public_key(path: Path) -> bytes:
    with path.open("rb") as file:
        key = file.read(_MAX_BOOT_FILE_BYTES).strip()
    try:
        load_ssh_public_key(key)
    except (ValueError, UnsupportedAlgorithm) as error:
        raise SomasoundError(f"{path} is not an SSH public key; give the .pub file") from error
    return key + b"\n"


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
