#!/bin/bash
# Serves S3 on port 9000 from /data with SeaweedFS, to those who have AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
# The port opens only once all that MinIO had stored in /data is carried over.
set -euo pipefail

data=/data/.seaweedfs
minio_system=/data/.minio.sys

fail() {
    echo "serve-bucket: $*" >&2
    exit 1
}

# Without keys, SeaweedFS would let everyone in.
[[ -n ${AWS_ACCESS_KEY_ID:-} && -n ${AWS_SECRET_ACCESS_KEY:-} ]] \
    || fail "AWS_ACCESS_KEY_ID or AWS_SECRET_ACCESS_KEY is empty; set both in the Secret minio-secret"

# await_health PID PORT PATH
await_health() {
    until socat -t 5 - "TCP:127.0.0.1:$2,shut-none" <<<"GET $3 HTTP/1.0"$'\r\nHost: localhost\r\n\r' 2>/dev/null | grep '^HTTP/1.0 200' >/dev/null; do
        kill -0 "$1" 2>/dev/null || fail "the server for port $2 has ended; the lines above say why"
        sleep 0.2
    done
}

start_seaweedfs() {
    mkdir -p "$data"
    # SeaweedFS answers a write before it is on the disk. With this attribute, which files inherit, the kernel waits for the disk.
    chattr +S "$data" || echo "serve-bucket: /data is neither ext4 nor XFS, so a power cut can lose the last writes" >&2
    # It listens on loopback, since its own parts ask each other for no key.
    WEED_MASTER_VOLUME_GROWTH_COPY_1=1 WEED_MASTER_MAINTENANCE_SCRIPTS='fs.log.purge -daysAgo=1' \
        weed -logtostderr=true server -dir="$data" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
        -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=128 -volume.max=100000 \
        -s3 -s3.port=8333 -s3.iam=false -s3.port.iceberg=0 &
    await_health $! 8333 /healthz
}

# describe_remote NAME PORT
describe_remote() {
    export "RCLONE_CONFIG_$1"_{TYPE=s3,PROVIDER=Minio,ENDPOINT="http://127.0.0.1:$2"}
    export "RCLONE_CONFIG_$1"_{ACCESS_KEY_ID="$AWS_ACCESS_KEY_ID",SECRET_ACCESS_KEY="$AWS_SECRET_ACCESS_KEY"}
}

# Each object leaves MinIO once its copy has the same checksum. So this needs little room, and resumes after a crash.
carry_over() {
    echo "serve-bucket: carrying MinIO's objects over to SeaweedFS"
    MINIO_ROOT_USER=$AWS_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$AWS_SECRET_ACCESS_KEY \
        MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off MINIO_API_DELETE_CLEANUP_INTERVAL=1s HOME=/tmp \
        minio server --quiet --address=127.0.0.1:9001 --certs-dir=/tmp/certs /data &
    local minio=$! left
    await_health "$minio" 9001 /minio/health/cluster
    describe_remote OLD 9001
    describe_remote NEW 8333
    rclone --config= move --checksum --create-empty-src-dirs --transfers=2 --stats=10s --stats-one-line --stats-log-level=NOTICE old: new: \
        || fail "some objects are still MinIO's, and none is lost; if /data is full, enlarge its volume"
    kill "$minio"
    wait "$minio" || true

    left=$(find /data \( -path "$minio_system" -o -path "$data" -o -path /data/lost+found \) -prune -o -name xl.meta -print -quit)
    [[ -z $left ]] || fail "MinIO did not hand out ${left%/xl.meta}; if that object is damaged or not needed, move its folder out of /data"
    mv "$minio_system" "$minio_system.spent"
    echo "serve-bucket: all objects are carried over"
}

serve() {
    start_seaweedfs
    [[ ! -d $minio_system ]] || carry_over
    rm -rf "$minio_system.spent"
    # This file stops the MinIO of an older release, which would serve an empty bucket.
    touch "$minio_system"
    local listen=TCP4-LISTEN:9000
    [[ ! -e /proc/net/if_inet6 ]] || listen=TCP6-LISTEN:9000,ipv6only=0
    socat "$listen",fork,reuseaddr,backlog=128,nodelay TCP:127.0.0.1:8333,nodelay &
    wait -n
}

# Every answered write is on the disk, so a stop need not wait the half minute that SeaweedFS takes.
trap exit TERM INT
serve &
wait $!
fail "SeaweedFS has ended; the lines above say why"
