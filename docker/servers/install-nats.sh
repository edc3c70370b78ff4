#!/bin/sh
# Installs the NATS of Debian's testing suite, since its publisher no longer supports that of the stable release.
set -eu

"$(dirname "$0")/unpack-from-testing.sh" /tmp/nats nats-server
install "$(find /tmp/nats -type f -name nats-server -executable)" /usr/local/bin/
rm -r /tmp/nats
nats-server --version
