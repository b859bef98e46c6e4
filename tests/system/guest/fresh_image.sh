#!/bin/sh
# Makes the machine look like a freshly flashed Raspberry Pi OS Lite that has no user.
# Arguments: the card, its release, Python's prefix and program, its packages, and the checkout.
set -eu
grep -qw somasound.test /proc/cmdline  # It would wreck any other machine.
card=$1 release=$2 prefix=$3 python=$4 packages=$5 checkout=$6

cp -r "$card" /boot/firmware
rm -rf /.dockerenv /etc/systemd/system /var/lib/cloud /etc/cloud/cloud.cfg.d/9*
mkdir -p /etc/systemd/system /etc/udev/rules.d /etc/sudoers.d
: >/etc/fstab
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
echo 'KERNEL=="hvc1", SYMLINK+="serial0", GROUP="dialout", MODE="0660"' >/etc/udev/rules.d/99-uart.rules
modprobe snd-aloop id=sndrpigooglevoi
modprobe virtio_console

# The card is cloud-init's only source, as on a Pi. Of its modules, only those that matter here run.
cat >/etc/cloud/cloud.cfg.d/99-card.cfg <<END
datasource_list: [NoCloud, None]
datasource: {NoCloud: {seedfrom: "file:///boot/firmware/"}}
network: {config: disabled}
cloud_init_modules: [bootcmd]
END
cat >/etc/systemd/system/userconfig.service <<END
[Unit]
Description=A wizard that waits for a keyboard
After=systemd-user-sessions.service
[Service]
Type=oneshot
ExecStart=/bin/sleep infinity
[Install]
WantedBy=multi-user.target
END
systemctl --root=/ enable --quiet userconfig.service $(cd /lib/systemd/system; ls cloud-init*.service | grep -v hotplug) cloud-final.service
# These would only cost time here, or clean up the host's /tmp as the machine sees it.
systemctl --root=/ mask --quiet systemd-tmpfiles-setup.service ldconfig.service getty.target \
    systemd-journal-catalog-update.service systemd-sysusers.service systemd-logind.service \
    systemd-binfmt.service cloud-config.service timers.target

# pip would take many minutes here, and the ARM test runs it. So the release is in place already,
# as this checkout, outside the home folders that the units hide.
mkdir -p /opt/host/python /opt/host/packages /opt/host/checkout "/opt/somasound/$release/bin"
mount --bind "$prefix" /opt/host/python
mount --bind "$packages" /opt/host/packages
mount --bind "$checkout" /opt/host/checkout
cd "/opt/somasound/$release/bin"
cat >python <<END
#!/bin/sh
export PYTHONHOME=/opt/host/python LD_LIBRARY_PATH=/opt/host/python/lib
export PYTHONPATH=/opt/host/checkout:/opt/host/packages
exec /opt/host/python/bin/$python "\$@"
END
printf '#!/bin/sh\nexec %s/python -m somasound "$@"\n' "$PWD" >somasound
chmod 755 python somasound
ln -s "$release" /opt/somasound/current
