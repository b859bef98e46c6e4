"""A small arm64 Debian under qemu-user, in namespaces of its own and with no network."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from firmware_bridge.provision.packages import arm_apt

QEMU = shutil.which("qemu-aarch64-static")
# What the installation counts on finding in Raspberry Pi OS Lite.
BASE = [
    "base-files",
    "base-passwd",
    "coreutils",
    "dash",
    "diffutils",
    "dpkg",
    "findutils",
    "grep",
    "libasound2t64",
    "libc-bin",
    "libstdc++6",
    "passwd",
    "python3",
    "sed",
    "util-linux",
]
CPUS = {
    "cortex-a53": ("0xd03", ""),
    "cortex-a72": ("0xd08", ""),
    "cortex-a76": ("0xd0b", " atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"),
}
# Run files that start as a little-endian 64-bit ELF and name machine 0xb7.
BINFMT = (
    r":arm:M::\x7fELF\x02\x01" + r"\x00" * 12 + r"\xb7\x00"
    r":\xff\xff\xff\xff\xff\xff" + r"\x00" * 12 + rf"\xff\xff:{QEMU}:F"
)


def available():
    mount = ["unshare", "-rm", "mount", "-t", "binfmt_misc", "none", "/mnt"]
    tools = QEMU and shutil.which("apt-get") and os.geteuid() == 0
    return tools and subprocess.run(mount, check=False).returncode == 0


def build(root):
    (debs := root / "debs").mkdir(parents=True)
    with arm_apt() as apt:
        fetch = ["install", "-qqy", "--download-only", "--no-install-recommends"]
        subprocess.run([*apt, f"-oDir::Cache::Archives={debs}", *fetch, *BASE], check=True)
    status = []
    for deb in debs.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", deb, root], check=True)
        status.append(subprocess.check_output(["dpkg-deb", "--field", deb], text=True))
    files = {
        "var/lib/dpkg/status": "\n".join(
            f"{each}Status: install ok installed\n" for each in status
        ),
        "var/lib/dpkg/info/format": "1\n",
        "etc/passwd": (root / "usr/share/base-passwd/passwd.master").read_text(),
        "etc/group": (root / "usr/share/base-passwd/group.master").read_text(),
        "etc/pam.d/runuser": "auth sufficient pam_rootok.so\nsession required pam_permit.so\n",
        "etc/pam.d/other": "",
        "etc/bluetooth/main.conf": "[General]\n#ControllerMode = dual\n[Policy]\n",
        "sys/devices/system/cpu/kernel_max": "3\n",
        "sys/devices/system/cpu/possible": "0\n",
        "sys/devices/system/cpu/present": "0\n",
        # Nothing boots here, so these only note what they were asked.
        "usr/bin/systemctl": '#!/bin/sh\necho "$@" >>/systemctl.log\n',
        "usr/bin/rfkill": "#!/bin/sh\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    for name in ("etc/systemd/system", "etc/sudoers.d", "usr/local/bin", "boot/firmware"):
        (root / name).mkdir(parents=True, exist_ok=True)


def run(root, boot, script, cpu):
    """Run a shell script as root there, with `boot` as the boot partition."""
    part, features = CPUS[cpu]
    (root / "proc/cpuinfo").write_text(  # LiteRT picks its kernels by this.
        f"processor\t: 0\nFeatures\t: fp asimd evtstrm crc32 cpuid{features}\n"
        "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\n"
        f"CPU part\t: {part}\nCPU revision\t: 1\n\n"
    )
    enter = (
        f"mount -t binfmt_misc none /mnt && printf %s {shlex.quote(BINFMT)} >/mnt/register"
        ' && mount --rbind /dev "$0/dev" && mount --bind "$1" "$0/boot/firmware"'
        ' && exec chroot "$0" /bin/sh -ec "$2"'
    )
    wait_for_ids = ["sh", "-c", 'echo; read _; exec "$@"', "-"]
    command = ["unshare", "-Umn", *wait_for_ids, "sh", "-c", enter, root, boot, script]
    # Compiling all of SciPy would take minutes here.
    environment = {"PATH": "/usr/sbin:/usr/bin", "QEMU_CPU": cpu, "PIP_COMPILE": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        process.stdout.readline()
        for ids in ("uid_map", "gid_map"):
            Path(f"/proc/{process.pid}/{ids}").write_text("0 0 65536")
        output = process.communicate("\n")[0]
    log = boot / "somasound/install.log"
    assert process.returncode == 0, output + (log.read_text()[-3000:] if log.exists() else "")
    return output
