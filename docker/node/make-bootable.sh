#!/bin/bash
# Lets systemd and sshd run in a container, and leaves each container to make its own identity.
set -euo pipefail

# These would change the host's kernel, need a console, or reach the network.
systemctl mask \
    systemd-sysctl.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount \
    systemd-modules-load.service modprobe@.service systemd-pstore.service systemd-remount-fs.service \
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
    fstrim.timer e2scrub_all.timer e2scrub_reap.service \
    getty.target console-getty.service systemd-firstboot.service sshd-keygen.service \
    apt-daily.timer apt-daily-upgrade.timer
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' >/etc/ssh/sshd_config.d/keelson.conf
rm -f "$0" /etc/ssh/ssh_host_* /var/lib/dbus/machine-id
: >/etc/machine-id
