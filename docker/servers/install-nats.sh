#!/bin/sh
# Installs the NATS of Debian's testing suite, since its publisher no longer supports that of the stable release.
set -eu

"$(dirname "$0")/unpack-from-testing.sh" /tmp/nats nats-server
install "$(find /tmp/nats -type f -name nats-server -executable)" /usr/local/bin/
rm -r /tmp/nats
version=$(nats-server --version | sed 's/.* v//')
if ! dpkg --compare-versions "$version" ge "$OLDEST_NATS"; then
    echo "the mirror's NATS is $version, and older than $OLDEST_NATS; use a mirror of Debian that is up to date" >&2
    exit 1
fi
