#!/bin/sh
# cloud-init runs this early in every boot. Its later stages would never come: on an image with no
# user they wait behind a wizard that waits for a keyboard.
set -eu
name=somasound-install.service
unit=/boot/firmware/somasound/units/$name
installed=/etc/systemd/system
if cmp -s $unit $installed/$name && [ -L $installed/multi-user.target.wants/$name ]; then
    exit 0
fi
# The unit tries again at every boot, so a power cut during installation does no harm.
install -m 644 $unit $installed/
systemctl enable $name
sync
# This runs before sysinit.target, which the unit waits for, so it must not wait in turn.
systemctl start --no-block $name
