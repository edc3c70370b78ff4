#!/bin/sh
# Usage: unpack-from-testing.sh FOLDER PACKAGE...
# Unpacks packages of Debian's testing suite without installing them, for Go programs that the stable release has too old.
set -eu

folder=$1
shift
cd "$(mktemp -d)"
mkdir -p lists/partial "$folder"
# The mirror is the one that the image has, in either of apt's formats.
mirror=$(cat /etc/apt/sources.list /etc/apt/sources.list.d/* 2>/dev/null | grep -oE 'https?://[^ ]+/debian\b' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror testing main" >testing.list

# The index's signature is checked and its age is not, since it expires after a week and a mirror may be a snapshot.
# A caller that ships a program therefore checks its version.
from_testing() {
    apt-get -o Acquire::Check-Valid-Until=false -o Acquire::Retries=3 -o Acquire::Languages=none -o APT::Sandbox::User=root -o "Dir::State::Lists=$PWD/lists" \
        -o "Dir::Etc::SourceList=$PWD/testing.list" -o Dir::Etc::SourceParts=- -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= "$@"
}

from_testing update --error-on=any
from_testing download "$@"
for package in ./*.deb; do
    dpkg-deb --extract "$package" "$folder"
done
rm -r "$PWD"
