"""What a belt installs from: aarch64 wheels, and the Debian packages that its image lacks."""

import base64
import hashlib
import importlib.metadata
import importlib.util
import io
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from edge_runtime.errors import SomasoundError
from edge_runtime.progress import say

PYTHON = "3.13"
_LOCK = Path(__file__).with_name("requirements.txt")
_PLATFORMS = ["manylinux2014_aarch64", *(f"manylinux_2_{glibc}_aarch64" for glibc in range(17, 42))]
_OWN_PACKAGES = ("base_station", "edge_runtime", "firmware_bridge", "somasound", "toolchain")
_NOT_PORTABLE = (".pyc", ".so", ".pyd")
_SUITE = "trixie"
_DEBIAN_PACKAGES = ("libportaudio2", "libjack-jackd2-0", "libopus0", "libsamplerate0")
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_APT_FAILURE = "apt cannot fetch the belt's system packages"


def wheels(downloads: Path) -> dict[str, bytes]:
    """By file name. somasound is packed from this very installation, so the versions match."""
    locked = [line for line in _LOCK.read_text().splitlines() if line and not line.startswith("#")]
    command = {"entry_points.txt": "[console_scripts]\nsomasound = somasound.cli:main\n"}
    return {
        **{path.name: path.read_bytes() for path in _download(locked, downloads).glob("*.whl")},
        **_pack("cobs", ["cobs"], [], {}),
        **_pack("somasound", _OWN_PACKAGES, [*locked, "cobs"], command),
    }


def _download(locked: list[str], downloads: Path) -> Path:
    folder = downloads / f"wheels-{hashlib.sha256(str(locked).encode()).hexdigest()[:12]}"
    if not folder.exists():
        say("Downloading the belt's Python packages.")
        draft = folder.with_suffix(".part")
        shutil.rmtree(draft, ignore_errors=True)
        _run_tool(
            [
                *(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"),
                *(f"--platform={platform}" for platform in _PLATFORMS),
                *(f"--python-version={PYTHON}", f"--dest={draft}", *locked),
            ],
            "pip cannot download the belt's packages",
        )
        draft.rename(folder)
    return folder


def _pack(
    name: str, packages: Iterable[str], requirements: Iterable[str], extras: Mapping[str, str]
) -> dict[str, bytes]:
    """A pure-Python wheel of installed packages. Equal files give equal bytes."""
    distribution = importlib.metadata.distribution(name)
    stem = f"{name}-{distribution.version}"
    members = {}
    for package in packages:
        spec = importlib.util.find_spec(package)
        assert spec and spec.origin
        root = Path(spec.origin).parent
        for path in sorted(root.rglob("[!.]*")):
            is_portable = path.suffix not in _NOT_PORTABLE and "__pycache__" not in path.parts
            if is_portable and path.is_file():
                members[path.relative_to(root.parent).as_posix()] = path.read_bytes()
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {distribution.version}\n"
        + "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **{
            file.name: file.read_text()
            for file in distribution.files or ()
            if "LICENSE" in file.name
        },
        **extras,
    }
    members |= {f"{stem}.dist-info/{file}": text.encode() for file, text in about.items()}
    record = "".join(f"{file},{_digest(data)},{len(data)}\n" for file, data in members.items())
    members[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file, data in members.items():
            archive.writestr(zipfile.ZipInfo(file), data, zipfile.ZIP_DEFLATED)
    return {f"{stem}-py3-none-any.whl": content.getvalue()}


def _digest(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def system_packages(downloads: Path, mirror: str | None) -> dict[str, bytes]:
    """By file name. Those already in `downloads` are not fetched again."""
    folder = downloads / _SUITE
    folder.mkdir(parents=True, exist_ok=True)
    patterns = {name: f"{name}_*_arm64.deb" for name in _DEBIAN_PACKAGES}
    if missing := [name for name, pattern in patterns.items() if not any(folder.glob(pattern))]:
        if not (shutil.which("apt-get") and _KEYRING.exists()):
            raise SomasoundError(
                "fetching system packages needs apt and debian-archive-keyring; install them, or"
                f" put Debian {_SUITE}'s arm64 .deb files of {', '.join(missing)} in {folder}"
            )
        say("Downloading the belt's system packages.")
        with arm_apt(mirror) as apt, tempfile.TemporaryDirectory(dir=downloads) as draft:
            _run_tool([*apt, "download", *missing], _APT_FAILURE, Path(draft))
            for path in Path(draft).iterdir():
                path.rename(folder / path.name)
    return {f"{name}.deb": max(folder.glob(each)).read_bytes() for name, each in patterns.items()}


@contextmanager
def arm_apt(mirror: str | None = None) -> Iterator[list[str]]:
    """An `apt-get` command for the belt's system, which leaves this computer's own alone."""
    source = f"deb [signed-by={_KEYRING}] {mirror or _own_mirror()} {_SUITE} main\n"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for folder in ("var/lib/apt/lists/partial", "var/cache/apt/archives/partial", "empty"):
            (root / folder).mkdir(parents=True)
        (root / "sources.list").write_text(source)
        (root / "status").touch()
        options = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "APT::Update::Error-Mode": "any",
            "Acquire::Languages": "none",
            "Dir::Cache": root / "var/cache/apt",
            "Dir::Etc::SourceList": root / "sources.list",
            "Dir::Etc::SourceParts": root / "empty",
            "Dir::State": root / "var/lib/apt",
            "Dir::State::Status": root / "status",
        }
        apt = ["apt-get", *(f"-o{key}={value}" for key, value in options.items())]
        _run_tool([*apt, "update"], _APT_FAILURE)
        yield apt


def _own_mirror() -> str:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    if mirrors := _run_tool(query, _APT_FAILURE).split():
        return mirrors[0]
    raise SomasoundError(
        "this computer's apt knows no Debian mirror; give one with --debian-mirror"
    )


def _run_tool(command: list[str], failure: str, folder: Path | None = None) -> str:
    result = subprocess.run(command, capture_output=True, text=True, cwd=folder, check=False)
    if result.returncode:
        last_line = (result.stderr.strip() or "no message").splitlines()[-1]
        raise SomasoundError(f"{failure} ({last_line}); check the network, and try again")
    return result.stdout
