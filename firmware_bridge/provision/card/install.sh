#!/bin/sh
# Brings the belt in line with this folder, with no network. Runs as root at every boot.
set -eu
card=$(dirname "$0")
opt=/opt/somasound
state=/var/lib/somasound
log=/run/somasound-install.log
exec >$log 2>&1
# FAT is fragile at a power cut, so an ordinary boot writes nothing to it.
trap 'cmp -s $log "$card/install.log" || { cp $log "$card/install.log" && sync; }' EXIT

# The somasound wheel pins all the others.
release=$(cat "$card"/wheelhouse/somasound-*.whl "$card"/packages/*.deb | sha256sum | cut -c1-12)
if [ "$(readlink $opt/current)" != "$release" ]; then
    if ! command -v python@PYTHON@ >/dev/null; then
        echo "This system has no Python @PYTHON@. Use Raspberry Pi OS Lite (64-bit), Trixie."
        exit 1
    fi
    dpkg --install --refuse-downgrade "$card"/packages/*.deb
    ldconfig
    rm -rf "${opt:?}/$release"
    python3 -m venv --without-pip "$opt/$release"
    set -- "$card"/wheelhouse/pip-*.whl
    "$opt/$release/bin/python" "$1/pip" install --no-index --no-cache-dir \
        --quiet --root-user-action ignore --find-links "$card/wheelhouse" somasound
    "$opt/$release/bin/python" -m firmware_bridge.provision.check_install
    sync
    ln -sfn "$release" $opt/current
    find $opt -mindepth 1 -maxdepth 1 ! -name current ! -name "$release" -exec rm -rf {} +
    rm -f "$card/doctor.txt"
fi

getent passwd somasound >/dev/null ||
    useradd --system --user-group --home-dir $state --shell /usr/sbin/nologin somasound
for group in audio bluetooth dialout gpio; do
    groupadd --system --force $group
    usermod --append --groups $group somasound
done
$opt/current/bin/python -m firmware_bridge.provision.adopt_card "$card" $state
$opt/current/bin/python -m firmware_bridge.provision.start_clock || true
chown -R somasound: $state
install -m 755 "$card/somasound.sh" /usr/local/bin/somasound

# Classic Bluetooth must be off, or a station may try it in place of LE. Several GATT channels
# could reorder the link's bytes.
bluez=/etc/bluetooth/main.conf
if [ -f $bluez ] && ! grep -qx 'ControllerMode = le' $bluez; then
    grep -q '^\[GATT\]' $bluez || printf '\n[GATT]\n' >>$bluez
    sed -i -e '/^ControllerMode/d' -e '/^\[General\]/a ControllerMode = le' \
        -e '/^Channels/d' -e '/^\[GATT\]/a Channels = 1' $bluez
    systemctl try-restart bluetooth.service || true
fi
rfkill unblock bluetooth || true

if [ -f "$card/ssh-key.pub" ]; then
    getent passwd engineer >/dev/null ||
        useradd --create-home --shell /bin/bash engineer
    install -D -m 644 "$card/ssh-key.pub" /home/engineer/.ssh/authorized_keys
    echo 'engineer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/somasound-engineer
    systemctl enable --now --no-block ssh.service
elif [ -f /etc/sudoers.d/somasound-engineer ]; then
    rm -f /etc/sudoers.d/somasound-engineer /home/engineer/.ssh/authorized_keys
    systemctl disable --now --no-block ssh.service
fi

for unit in "$card"/units/*.service; do
    install --compare -m 644 "$unit" /etc/systemd/system/
done
# A login prompt on a link's port would steal its bytes, and a time service would step the
# battery-backed clock. The rest would only wake the processor.
systemctl mask --now serial-getty@ttyGS0.service serial-getty@serial0.service \
    serial-getty@ttyS0.service serial-getty@ttyAMA0.service systemd-timesyncd.service \
    apt-daily.timer apt-daily-upgrade.timer man-db.timer ModemManager.service
for governor in /sys/devices/system/cpu/cpufreq/policy*/scaling_governor; do
    [ ! -f "$governor" ] || echo powersave >"$governor" || true
done
systemctl enable somasound-belt.service somasound-link.service

# A belt has no screen, so its first check-up goes on the card.
if [ ! -f "$card/doctor.txt" ]; then
    runuser -u somasound -- $opt/current/bin/somasound belt doctor \
        >"$card/doctor.txt" 2>&1 || true
fi
systemctl start --no-block somasound-belt.service somasound-link.service
echo "Installed release $release."
