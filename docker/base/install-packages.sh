#!/bin/sh
# Installs Debian packages during an image build, and leaves no index or download in the layer.
set -eu

# Packages must not start their daemons in a build.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d

export DEBIAN_FRONTEND=noninteractive
apt-get -o Acquire::Retries=3 -o Acquire::Languages=none update --error-on=any
apt-get -o Acquire::Retries=3 install --yes --no-install-recommends "$@"
apt-get clean
rm -rf /var/lib/apt/lists/* /usr/sbin/policy-rc.d
