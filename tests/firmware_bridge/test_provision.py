import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from edge_runtime.belt.folder import BeltFolder
from edge_runtime.belt.setup import load_setup
from edge_runtime.bundle import shipped_bundle
from edge_runtime.config.boards import BOARDS
from edge_runtime.errors import SomasoundError
from firmware_bridge.provision import boot_files, prepare
from firmware_bridge.provision.adopt_card import adopt_card
from firmware_bridge.updates.installer import Installer
from tests.firmware_bridge.cards import CMDLINE, CONFIG_TXT, USER_DATA, fresh_card, snapshot

COMMAND = "sh /boot/firmware/somasound/first-boot.sh"


@pytest.fixture
def boot(tmp_path):
    return fresh_card(tmp_path)


@pytest.fixture
def provision(boot, tmp_path, monkeypatch):
    """Without the downloads, which the system tests cover."""
    monkeypatch.setattr(prepare, "wheels", lambda *_: {"a.whl": b"wheel"})
    monkeypatch.setattr(prepare, "system_packages", lambda *_: {"a.deb": b"deb"})

    def provision(board="zero2w", station="station", **options):
        return prepare.provision(
            boot, board, station=tmp_path / station, downloads=tmp_path, **options
        )

    return provision


@pytest.mark.parametrize(
    ("board", "overlay", "channels"),
    [("pi5", "hifiberry-adc8x", 8), ("pi4", "googlevoicehat", 2), ("zero2w", "googlevoicehat", 2)],
)
def test_a_card_keeps_its_own_lines_and_a_second_run_changes_nothing(
    boot, provision, board, overlay, channels
):
    belt_id, _ = provision(board)
    config_txt = (boot / "config.txt").read_text()
    assert config_txt.startswith(CONFIG_TXT)
    assert config_txt.rindex("[all]") < config_txt.index(f"dtoverlay={overlay}")
    assert (boot / "user-data").read_text().startswith(USER_DATA)
    cmdline = CMDLINE.replace("console=serial0,115200 ", "").strip()
    assert (boot / "cmdline.txt").read_text() == f"{cmdline} modules-load=dwc2,g_serial\n"
    config = load_setup(boot / "somasound/setup").config
    assert (config.board, len(config.sites)) == (board, channels)

    (boot / "config.txt").write_text(config_txt + "arm_freq=600\n")
    before = snapshot(boot)
    assert provision(board) == (belt_id, 0)
    assert snapshot(boot) == before


@pytest.mark.parametrize(
    "text",
    [
        "",
        "#cloud-config\n# only comments",
        "#cloud-config\r\nhostname: mine\r\nbootcmd:\r\n- echo 1\r\n",
        "#cloud-config\nbootcmd:\n    # why\n    - [sh, -c, 'echo: 1']\ntimezone: UTC\n",
        "#cloud-config\nbootcmd: [ls, pwd]  # short\n",
        "#cloud-config\nbootcmd: []\n",
        "#cloud-config\nbootcmd:\n# - ls\nhostname: mine\n",
        "#cloud-config\n---\nruncmd:\n- |\n  bootcmd:\n  é\n",
    ],
)
def test_user_data_gains_one_command_in_whatever_style_it_is_written(text):
    edited, before = boot_files.edit_user_data(text), yaml.safe_load(text) or {}
    assert yaml.safe_load(edited) == before | {"bootcmd": [COMMAND, *(before.get("bootcmd") or [])]}
    assert all(line in edited for line in text.splitlines() if "bootcmd" not in line)
    assert boot_files.edit_user_data(edited) == edited


def test_user_data_may_hold_an_alias_of_itself():
    assert COMMAND in boot_files.edit_user_data("#cloud-config\na: &a [*a]\n")


def test_lines_after_a_block_that_lost_its_end_are_kept():
    text = "# somasound: begin\narm_freq=600\n"
    for _ in range(2):
        text = boot_files.edit_config_txt(text, BOARDS["pi5"])
    assert "arm_freq=600" in text


@given(st.lists(st.sampled_from(['x="a  b"', "rootwait", "modules-load=dwc2", "console=ttyS0"])))
def test_the_command_line_stays_one_line_with_each_module(words):
    edited = boot_files.edit_cmdline_txt(" ".join(words) + "\n")
    assert edited.count("g_serial") == edited.count("\n") == 1
    assert "ttyS0" not in edited
    assert edited.count('x="a  b"') == words.count('x="a  b"')
    assert boot_files.edit_cmdline_txt(edited) == edited


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("user-data", "#cloud-config\nbootcmd: [", "not valid YAML"),
        ("user-data", "#!/bin/sh\n", "#cloud-config"),
        ("user-data", "#cloud-config\nrpi: {enable_usb_gadget: true}", "USB gadget"),
        ("user-data", "#cloud-config\n{hostname: a}", "add this to its bootcmd"),
        ("cmdline.txt", "modules-load=dwc2,g_ether", "g_ether"),
        ("cmdline.txt", "\n", "names no root"),
        ("kernel7.img", "", "32-bit"),
        ("issue.txt", "Raspberry Pi reference 2025-05-13\n", "Bookworm"),
        ("issue.txt", "Raspberry Pi reference 2025-11-24\n", "Legacy"),
    ],
)
def test_a_card_that_would_not_work_is_refused_untouched(boot, provision, file, text, complaint):
    (boot / "meta-data").unlink()
    (boot / "user-data").unlink()
    (boot / file).write_text(text)
    before = snapshot(boot)
    with pytest.raises(SomasoundError, match=complaint):
        provision()
    assert snapshot(boot) == before


def test_a_card_that_was_started_is_refused_unless_it_is_a_belts(boot, provision):
    (boot / "issue.txt").write_text("Raspberry Pi reference 2025-12-04\n")
    belt_id, _ = provision()
    (boot / "cmdline.txt").write_text(CMDLINE.replace(" resize", ""))  # as its first boot does
    assert provision()[0] == belt_id
    shutil.rmtree(boot / "somasound")
    with pytest.raises(SomasoundError, match="started before"):
        provision()


def test_the_image_that_cannot_advertise_is_refused_unless_bluetooth_is_left_off(
    boot, provision, capsys
):
    (boot / "issue.txt").write_text("Raspberry Pi reference 2026-06-18\nGenerated using pi-gen\n")
    with pytest.raises(SomasoundError, match="cannot advertise"):
        provision()
    provision(bluetooth=False)
    assert "dtoverlay=disable-bt" in (boot / "config.txt").read_text()
    assert "serial0\n" in (boot / "somasound/units/somasound-link.service").read_text()
    (boot / "cmdline.txt").write_text(CMDLINE.replace(" resize", ""))
    provision()  # A belt in use may have a newer kernel by now.
    assert "cannot advertise" in capsys.readouterr().err
    assert "disable-bt" not in (boot / "config.txt").read_text()


@pytest.mark.parametrize(
    ("board", "clock", "lines"),
    [
        ("pi5", None, []),
        ("pi5", "built-in-charged", ["dtparam=rtc_bbat_vchg=3000000"]),
        ("pi5", "ds3231", ["dtoverlay=i2c-rtc,ds3231"]),
        ("zero2w", None, ["dtoverlay=i2c-rtc,ds3231"]),
        ("pi4", "none", []),
    ],
)
def test_the_clock_is_set_up_and_its_cell_charged_only_when_asked(
    boot, provision, board, clock, lines
):
    provision(board, clock=clock)
    assert [line for line in (boot / "config.txt").read_text().split() if "rtc" in line] == lines


def test_a_clock_that_the_board_cannot_have_is_refused(provision, tmp_path):
    with pytest.raises(SomasoundError, match="no clock of its own"):
        provision("pi4", clock="built-in")
    config = tmp_path / "mine.toml"
    config.write_text('[channels]\n1 = { site = "stomach" }\n[pins]\nbutton = 3\n')
    with pytest.raises(SomasoundError, match="one of the DS3231's"):
        provision(config=str(config))


@pytest.mark.parametrize(("prefix", "turned_off"), [("#", True), ("", False)])
def test_wifi_is_turned_off_unless_the_card_has_a_network(boot, provision, prefix, turned_off):
    (boot / "network-config").write_text(f"{prefix}network:\n{prefix}  wifis:\n")
    provision()
    assert ("dtoverlay=disable-wifi" in (boot / "config.txt").read_text()) == turned_off


def test_a_shirt_that_the_board_cannot_capture_is_refused(provision):
    with pytest.raises(SomasoundError, match="channels 1 to 2"):
        provision("pi4", config="full-shirt")


def test_ssh_comes_only_with_a_public_key(boot, provision, tmp_path):
    key, file = Ed25519PrivateKey.generate(), tmp_path / "key"
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
    file.write_bytes(key.private_bytes(*formats, serialization.NoEncryption()))
    with pytest.raises(SomasoundError, match="not an SSH public key"):
        provision(ssh_key=file)
    with file.open("wb") as disk_image:
        disk_image.truncate(2**40)
    with pytest.raises(SomasoundError, match="not an SSH public key"):
        provision(ssh_key=file)
    formats = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    file.write_bytes(key.public_key().public_bytes(*formats))
    provision(ssh_key=file)
    assert (boot / "somasound/ssh-key.pub").exists()
    provision()
    assert not list(boot.rglob("*ssh*"))


def test_the_belt_takes_its_key_off_the_card_and_keeps_its_identity(boot, provision, tmp_path):
    shipped_bundle("bowel").save(tmp_path / "mine.soma")
    config = tmp_path / "mine.toml"
    config.write_text('[channels]\n1 = { site = "stomach" }\n[models]\nbowel = "mine.soma"\n')
    belt_id, _ = provision(config=str(config))
    (tmp_path / "mine.soma").unlink()
    belt = BeltFolder(tmp_path / "belt")
    adopt_card(boot / "somasound", belt)
    assert load_setup(belt.setup).config.sites == ("stomach",)
    assert not any(b"PRIVATE KEY" in content for content, _ in snapshot(boot).values())
    assert (belt.keys / "belt.key").stat().st_mode & 0o077 == 0

    wearer, station = belt.wearer(), (belt.keys / "station.crt").read_bytes()
    belt.setup.unlink()
    belt.setup.symlink_to("setups/an-update")
    assert provision(station="replacement") == (belt_id, 1)
    adopt_card(boot / "somasound", belt)
    assert (belt.keys / "station.crt").read_bytes() != station
    assert (belt.wearer(), belt.setup.readlink().name) == (wearer, "an-update")


def test_a_new_config_on_the_card_ends_the_trial_of_an_update(boot, provision, tmp_path):
    (belt := BeltFolder(tmp_path / "belt")).create()
    belt.update_journal.write_text('{"state": "waiting", "on_trial": "setups/update-1"}')
    provision()
    adopt_card(boot / "somasound", belt)
    Installer(belt).step(1)
    assert load_setup(belt.setup).config.board == "zero2w"


def test_a_config_that_was_mistyped_on_the_card_leaves_the_belt_as_it_was(
    boot, provision, tmp_path, capsys
):
    provision()
    adopt_card(boot / "somasound", belt := BeltFolder(tmp_path / "belt"))
    (boot / "somasound/setup/belt.toml").write_text('board = "pi3"')
    adopt_card(boot / "somasound", belt)
    assert load_setup(belt.setup).config.board == "zero2w"
    assert "board = 'pi3'" in capsys.readouterr().out


def test_the_belts_programs_import_only_what_the_card_brings():
    script = """
import sys
sys.modules["bcrypt"] = None  # cryptography uses it only where it is installed.
before = set(sys.modules)
from firmware_bridge.provision import adopt_card, check_install, start_clock
from firmware_bridge.bench import checkup, local
from firmware_bridge.links import peripheral
from firmware_bridge.updates import staging
from firmware_bridge import link_service
from base_station.fleet import monitor_view, take_transfer
from edge_runtime.belt import __main__, service
from edge_runtime.sources import emulator
from somasound import cli
cli.load_commands()
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    makers = importlib.metadata.packages_distributions()
    used = {name.lower().replace("_", "-") for each in modules for name in makers.get(each, ())}
    locked = Path(prepare.__file__).with_name("requirements.txt").read_text().split()
    assert "numpy" in used
    assert used <= {line.partition("==")[0] for line in locked} | {"cobs", "somasound"}


@pytest.mark.system
def test_cloud_init_and_systemd_accept_the_files(boot, provision):
    if not (shutil.which("cloud-init") and shutil.which("systemd-analyze")):
        pytest.skip("needs cloud-init and systemd")
    provision("pi5")
    # With no network, so that cloud-init can look for no cloud.
    schema = ["unshare", "-rn", "cloud-init", "schema", "--config-file", boot / "user-data"]
    subprocess.run(schema, check=True)
    units = sorted(boot.glob("somasound/units/*"))
    verified = subprocess.run(
        ["systemd-analyze", "verify", *units], capture_output=True, check=True
    )
    assert (len(units), verified.stderr) == (3, b"")
