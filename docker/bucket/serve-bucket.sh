#!/bin/bash
# Serves S3 on port 9000 from /data with SeaweedFS, to those who have AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
set -euo pipefail
shopt -s nullglob

data=/data/.seaweedfs
# With less free room than this, writes are refused. The rest is for deleting and compacting.
reserve_mib=256
master='' seaweedfs='' door=''

# shellcheck source=docker/bucket/carry-over.sh
source /usr/local/lib/keelson/carry-over.sh
# shellcheck source=docker/bucket/volume-files.sh
source /usr/local/lib/keelson/volume-files.sh

say() { echo "serve-bucket: $*" >&2; }

fail() {
    say "$*"
    exit 1
}

is_full() { (($(stat --file-system --format='%a * %S' /data) < reserve_mib << 20)); }

# A tmpfs has no disk to wait for.
needs_no_attribute() {
    awk '$2 == "/data" { is_safe = $3 == "tmpfs" || $4 ~ /(^|,)sync(,|$)/ } END { exit !is_safe }' /proc/mounts
}

# await_health PID PORT PATH
await_health() {
    local request="GET $3 HTTP/1.0"$'\r\nHost: localhost\r\n\r'
    until [[ $(socat -t 5 - "TCP:127.0.0.1:$2,shut-none" <<<"$request" 2>/dev/null) == 'HTTP/1.0 200'* ]]; do
        kill -0 "$1" 2>/dev/null || fail "the server for port $2 has ended; the lines above say why"
        sleep 0.2
    done
}

# It listens on loopback, since its own parts ask each other for no key.
#
# The master has a process of its own, so that the filer can be given the very name by which the master knows itself.
# Under any other the filer is redirected and connects again. The master may then forget the new connection in place of
# the old one, and a filer that hears of no volume frees no room when an object is deleted.
start_seaweedfs() {
    WEED_MASTER_VOLUME_GROWTH_COPY_1=1 WEED_MASTER_MAINTENANCE_SCRIPTS='fs.log.purge -daysAgo=1' \
        weed -logtostderr=true master -mdir="$data" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
        -peers=none -telemetry=false -volumeSizeLimitMB=64 &
    master=$!
    await_health "$master" 9333 /cluster/healthz
    weed -logtostderr=true server -dir="$data" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
        -master=false -master.peers=127.0.0.1:9333.19333 \
        -volume.max=100000 -volume.minFreeSpace="${reserve_mib}MiB" \
        -s3 -s3.port=8333 -s3.iam=false -s3.port.iceberg=0 &
    seaweedfs=$!
    await_health "$seaweedfs" 8333 /healthz
}

open_port() {
    local listen=TCP4-LISTEN:9000
    [[ ! -e /proc/net/if_inet6 ]] || listen=TCP6-LISTEN:9000,ipv6only=0
    setsid socat "$listen,fork,reuseaddr,backlog=128,nodelay" TCP:127.0.0.1:8333,nodelay &
    door=$!
}

# SeaweedFS's own shutdown takes half a minute. Every answered write is on the disk, so it only gets time for those under way.
stop() {
    [[ -z $door ]] || kill -- "-$door" || true
    sleep 2
    [[ -z $seaweedfs ]] || kill -KILL "$seaweedfs" || true
    [[ -z $master ]] || kill -KILL "$master" || true
    wait "$master" "$seaweedfs" "$door" 2>/dev/null || true
    master='' seaweedfs='' door=''
}

# Returns when SeaweedFS needs a restart. It looks at the free room only at its start and each minute,
# and does not compact while it has too little.
await_trouble() {
    local had_room=$1
    while sleep 2; do
        [[ -e /proc/$master && -e /proc/$seaweedfs && -e /proc/$door ]] || fail "SeaweedFS has ended; the lines above say why"
        link_volume_files
        if has_lost_volume_files; then
            return
        elif ! is_full; then
            had_room=true
        elif [[ $had_room == true ]]; then
            say "/data is full, so writes are refused; enlarge its volume, or delete snapshots"
            return
        elif has_settled_deletions; then
            return
        fi
    done
}

# Without keys, SeaweedFS would let everyone in.
[[ -n ${AWS_ACCESS_KEY_ID:-} && -n ${AWS_SECRET_ACCESS_KEY:-} ]] \
    || fail "AWS_ACCESS_KEY_ID or AWS_SECRET_ACCESS_KEY is empty; set both in the Secret minio-secret"
trap 'stop; exit 0' TERM INT

mkdir -p "$data"
# SeaweedFS answers a write before it is on the disk. With this attribute, which files inherit, the kernel waits for the disk.
chattr +S "$data" || needs_no_attribute \
    || fail "on the file system of /data a power cut would lose answered writes; use ext4 or XFS, or the mount option sync"
set_minio_aside

while true; do
    mend_volume_files
    had_room=true
    ! is_full || had_room=false
    start_seaweedfs
    carry_over
    open_port
    await_trouble "$had_room"
    stop
done
