#!/bin/bash
# Usage: pack-stock.sh INPUT OUTPUT
# Writes what a machine downloads and a container does not: containerd 2, and the files of each version of Kubernetes.
set -euo pipefail

input=$1
output=$2
cd "$(mktemp -d)"
mkdir -p "$output/stock/binary"

"$input/unpack-from-testing.sh" "$PWD/testing" containerd runc containernetworking-plugins
tar --create --use-compress-program 'gzip --fast' --file "$output/stock/binary/containerd" --directory testing/usr \
    bin/{containerd,ctr,containerd-shim-runc-v2}
tar --create --use-compress-program 'gzip --fast' --file "$output/stock/binary/cni" --directory testing/usr/lib/cni \
    ./{loopback,host-local,portmap,bridge}
install "$(find testing -type f -name runc -executable)" "$output/stock/binary/runc"

# wrap ARCHIVE SCRIPT [UMOCI_CONFIG_FLAG...]: adds a shell, and the script as /usr/local/bin/SCRIPT.
wrap() {
    install -D /usr/bin/busybox layer/bin/busybox
    install -D "$input/$2" "layer/usr/local/bin/$2"
    skopeo copy --quiet "docker-archive:$1" oci:image:wrapped
    umoci insert --image image:wrapped layer /
    umoci config --image image:wrapped "${@:3}"
    rm "$1"
    skopeo copy --quiet oci:image:wrapped "docker-archive:$1"
    rm -r layer image
}

for release in /opt/keelson/kubernetes/v*; do
    shelf=$output/kubernetes/${release##*/}
    mkdir -p "$shelf"/{binary,image}
    cp "$release"/bin/* "$shelf/binary/"
    cp "$release"/images/*/*.tar "$shelf/image/"
    wrap "$shelf/image/etcd.tar" etcd
    wrap "$shelf/image/coredns.tar" start-coredns --config.entrypoint=/usr/local/bin/start-coredns
done
