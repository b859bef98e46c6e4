"""A virtual machine with Debian's kernel and this machine's files, for tests of real drivers.

It has no network. It sees the files at their usual paths, and what it writes stays in its memory.
"""

import json
import os
import platform
import select
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
GUEST = Path(__file__).parent / "guest"
PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 mitigations=off somasound.test"
    " systemd.journald.forward_to_console=1"
)
BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
# Python compiles these many times faster out here than in the machine.
COMPILED_AHEAD = (
    "base_station.fleet.updating, base_station.fleet.connections,"
    " base_station.fleet.watching, firmware_bridge.desk,"
    " firmware_bridge.links.central, firmware_bridge.links.peripheral, edge_runtime.belt.service,"
    " bleak.backends.bluezdbus.client, bleak.backends.bluezdbus.scanner, somasound.cli,"
    " firmware_bridge.updates.staging, firmware_bridge.provision.adopt_card, gpiod,"
    " edge_runtime.belt.capture, edge_runtime.belt.__main__, firmware_bridge.link_service"
)
INIT = """#!/busybox sh
set -e
/busybox --install -s /
export PATH=/
for module in {modules}; do insmod /$module; done
mkdir /host /memory /new
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
mount -t tmpfs memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o lowerdir=/host,upperdir=/memory/upper,workdir=/memory/work overlay /new
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t devtmpfs dev /new/dev
mount -t tmpfs run /new/run
mkdir -p /new/dev/pts /new/dev/shm
mount -t devpts pts /new/dev/pts
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/run/home PYTHONPATH='{checkout}'
export PYTHONPYCACHEPREFIX='{bytecode}'
exec /busybox switch_root /new '{python}' '{agent}'
"""


def kernel():
    images = sorted(Path("/boot").glob("vmlinuz-*-amd64"))
    return next((image for image in reversed(images) if "cloud" not in image.name), None)


def skip_unless_possible():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the virtual machine runs this machine's programs, so it needs x86-64 Linux")
    programs = {"qemu-system-x86": "qemu-system-x86_64", "busybox-static": "busybox"}
    programs |= {"kmod": "modprobe", "cpio": "cpio"}
    absent = [name for name, program in programs.items() if not shutil.which(program, path=PATH)]
    if absent := absent + ([] if kernel() else ["linux-image-amd64"]):
        pytest.skip(f"install the Debian packages {' '.join(absent)}")


class Machine:
    def __init__(self, process, console, sockets):
        self._process, self._console = process, console
        self.sockets = sockets  # the host's ends of /dev/hvc0 and /dev/hvc1
        self._reply(300)

    def run(self, command, modules=(), check=True, timeout_s=600):
        """Run a command as root and return its standard output."""
        if modules:
            self.run(["modprobe", "-a", *modules])
        result = self.result(command, timeout_s)
        assert not check or result["status"] == 0, f"{result}\n{self.console()}"
        return result["stdout"]

    def result(self, command, timeout_s=600):
        return self._ask({"command": list(map(str, command)), "timeout_s": timeout_s})

    def start(self, command):
        """Start a command that goes on, with its output on the console, and return its pid."""
        return self._ask({"command": list(map(str, command))})["pid"]

    def start_systemd(self):
        """Make systemd the first process, which then boots the system. Commands still work."""
        self._ask({"first_process": "/lib/systemd/systemd"})

    def wait_until(self, condition, every_s=0.5):
        """Each look starts processes, which is costly here."""
        self.run(["sh", "-c", f"until {condition}; do sleep {every_s}; done"], timeout_s=1800)

    def console(self):
        return self._console.read_text(errors="replace")[-4000:]

    def _ask(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._reply(request.get("timeout_s", 0) + 30)

    def _reply(self, timeout_s):
        ready = select.select([self._process.stdout], [], [], timeout_s)[0]
        line = ready and self._process.stdout.readline()
        assert line, f"the machine does not answer:\n{self.console()}"
        return json.loads(line)


@contextmanager
def boot(folder, own_bytecode=True):
    """Without `own_bytecode`, it is kept beside the sources, and so is found under any path."""
    console = folder / "console.txt"
    initramfs = _initramfs(folder, folder / "bytecode" if own_bytecode else "")
    # Emulated, because inside other virtual machines KVM can open and then never boot.
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere"),
        *("-m", "1536", "-nodefaults", "-display", "none", "-no-reboot"),
        *("-kernel", kernel(), "-initrd", initramfs),
        *("-append", KERNEL_OPTIONS),
        *("-serial", f"file:{console}", "-serial", "stdio"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
    ]
    ours, theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
    descriptors = [end.fileno() for end in theirs]
    command += ["-device", "virtio-serial"]
    for number in descriptors:
        command += ["-chardev", f"socket,id=s{number},fd={number}"]
        command += ["-device", f"virtconsole,chardev=s{number}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, pass_fds=descriptors, **pipes) as process:
        try:
            yield Machine(process, console, ours)
        finally:
            process.kill()
            for end in *ours, *theirs:
                end.close()


def _initramfs(folder, bytecode):
    _compile(bytecode)
    (root := folder / "initramfs").mkdir()
    version = kernel().name.removeprefix("vmlinuz-")
    query = [shutil.which("modprobe", path=PATH), "-S", version, "--show-depends", "-a"]
    lines = subprocess.check_output([*query, *BOOT_MODULES], text=True).splitlines()
    modules = dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod"))
    for path in [*modules, shutil.which("busybox", path=PATH)]:
        shutil.copy(path, root)
    names = " ".join(module.name for module in modules)
    paths = {"checkout": CHECKOUT, "python": sys.executable, "agent": GUEST / "agent.py"}
    (root / "init").write_text(INIT.format(modules=names, bytecode=bytecode, **paths))
    (root / "init").chmod(0o755)
    listing = "\n".join(path.name for path in root.iterdir()).encode()
    archive = subprocess.check_output(["cpio", "-o", "-Hnewc", "--quiet"], input=listing, cwd=root)
    (folder / "initramfs.cpio").write_bytes(archive)
    return folder / "initramfs.cpio"


def _compile(bytecode):
    places = {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONPATH": CHECKOUT}
    command = [sys.executable, "-c", f"import {COMPILED_AHEAD}; somasound.cli.main()", "--help"]
    subprocess.run(command, env=places, check=True, stdout=subprocess.DEVNULL)
