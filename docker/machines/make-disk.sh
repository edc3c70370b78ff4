#!/bin/bash
# Usage: make-disk.sh ROOT OUTPUT
# Turns the files of a Debian system into root.qcow2, vmlinuz and initrd.img.
set -euo pipefail

root=$1
output=$2
mkdir -p "$output"

# put PATH: writes standard input to a file of the machine.
put() { install -D -m 644 /dev/stdin "$root$1"; }

# The machine asks nothing outside its network: no metadata service, name server or apt source.
put /etc/cloud/cloud.cfg.d/99-nocloud.cfg <<<$'datasource_list: [NoCloud]\napt: {preserve_sources_list: true}'
put /etc/systemd/resolved.conf.d/local.conf <<<$'[Resolve]\nFallbackDNS=\nLLMNR=no\nMulticastDNS=no'
rm -f "$root"/etc/apt/sources.list{,.d/*}
ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"

put /etc/fstab <<<'/dev/vda / ext4 defaults 0 1'
put /etc/machine-id <<<uninitialized
put /etc/hosts <<<'127.0.0.1 localhost'
# QEMU loads the initrd from outside the disk.
put /etc/initramfs-tools/update-initramfs.conf <<<'update_initramfs=no'
rm -f "$root"/{.dockerenv,etc/hostname,etc/ssh/ssh_host_*,etc/dpkg/dpkg.cfg.d/keelson,var/lib/dbus/machine-id}
mv "$root"/boot/vmlinuz-* "$output/vmlinuz"
mv "$root"/boot/initrd.img-* "$output/initrd.img"

# Filled from a folder, so no loop device is needed.
mkfs.ext4 -q -F -E lazy_itable_init=0,lazy_journal_init=0 -d "$root" /root.img 12G
qemu-img convert -O qcow2 /root.img "$output/root.qcow2"
rm /root.img
