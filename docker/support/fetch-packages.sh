#!/bin/sh
# Usage: fetch-packages.sh OUTPUT [PACKAGE...]
# Downloads the packages that a host may ask for, with the dependencies that this system lacks.
set -eu

output=$1
shift
mkdir -p "$output/partial"
apt-get -o Acquire::Retries=3 -o Acquire::Languages=none update --error-on=any
apt-get -o Acquire::Retries=3 -o "Dir::Cache::Archives=$output" install --download-only --yes --no-install-recommends \
    curl ca-certificates iproute2 iptables iputils-ping procps kmod haproxy wireguard-tools wireguard-go python3 "$@"
rm -r "$output/partial" "$output/lock"
