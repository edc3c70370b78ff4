#!/bin/bash
# Makes an unprivileged container look enough like a machine for systemd and the kubelet, then boots it.
set -euo pipefail

# The kubelet shares mounts with pods.
if ! mount --make-rshared /; then
    echo "This node cannot mount. Run it with CAP_SYS_ADMIN, seccomp=unconfined and apparmor=unconfined." >&2
    exit 1
fi

# The cgroup namespace is private, so these are the container's own subtrees:
# one mount under cgroup v2, one for each controller under v1.
findmnt --submounts --list --noheadings --output TARGET /sys/fs/cgroup | while read -r target; do
    mount -o remount,bind,rw "$target"
done

# Network tunables belong to the container's namespace. The rest of /proc/sys stays read-only.
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net

# The kubelet insists on these host-wide values. It gets private copies, and the host keeps its own.
mkdir -p /run/private-sysctl
while read -r name value; do
    copy=/run/private-sysctl/${name//\//.}
    echo "$value" >"$copy"
    if [[ -e /proc/sys/$name ]]; then
        mount --bind "$copy" "/proc/sys/$name"
    fi
done <<'TUNABLES'
vm/overcommit_memory 1
vm/panic_on_oom 0
kernel/panic 10
kernel/panic_on_oops 1
kernel/keys/root_maxkeys 1000000
kernel/keys/root_maxbytes 25000000
TUNABLES

if [[ ! -f /etc/ssh/ssh_host_ed25519_key ]]; then
    ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
fi

# Only at first boot, so that a restart does not undo a change of keys.
if [[ -n ${SSH_AUTHORIZED_KEY:-} && ! -f /root/.ssh/authorized_keys ]]; then
    install -d -m 700 /root/.ssh
    install -m 600 /dev/null /root/.ssh/authorized_keys
    printf '%s\n' "$SSH_AUTHORIZED_KEY" >/root/.ssh/authorized_keys
fi

exec /sbin/init "$@"
