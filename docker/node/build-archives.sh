#!/bin/bash
# Usage: build-archives.sh INPUT OUTPUT
# Writes the images that kubeadm would pull, as archives for `ctr images import`.
# INPUT holds the programs that Debian lacks, and `references`: a line "NAME REFERENCE" for each image.
set -euo pipefail
shopt -s inherit_errexit

input=$1
output=$2
work=$(mktemp -d)
root=$work/root

# add SOURCE TARGET
add() {
    install -D "$1" "$root$2"
}

# Copies files of this system to the same path, with the libraries that they load.
add_with_libraries() {
    local libraries file
    libraries=$(ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u)
    for file in "$@" $libraries; do
        add "$file" "$file"
    done
    add_loader
}

# conda-forge's Kubernetes programs load no library, but still start through the dynamic loader.
add_loader() {
    add /lib64/ld-linux-x86-64.so.2 /lib64/ld-linux-x86-64.so.2
}

add_busybox() {
    local applet
    add /usr/bin/busybox /bin/busybox
    for applet in $(busybox --list); do
        [[ $applet == busybox ]] || ln -s busybox "$root/bin/$applet"
    done
}

# containerd locks an import by member name, so members named by digest can be imported in parallel.
name_by_digest() {
    local digest
    digest=$(sha256sum "$1" | cut -d ' ' -f 1)
    mv "$1" "$work/archive/$digest"
    echo "$digest"
}

# pack GROUP NAME [CONFIG]: turns what was added into one image. CONFIG is more members of its JSON config.
pack() {
    local group=$1 name=$2 extra=${3:+,$3} reference layer config
    reference=$(awk -v name="$name" '$1 == name { print $2 }' "$input/references")
    mkdir -p "$work/archive" "$output/$group"
    install -d -m 1777 "$root/tmp"

    tar --create --file "$work/layer" --directory "$root" --sort=name --mtime=@0 --numeric-owner .
    layer=$(name_by_digest "$work/layer")
    cat >"$work/config" <<JSON
{"architecture":"amd64","os":"linux",
 "config":{"Env":["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"]$extra},
 "rootfs":{"type":"layers","diff_ids":["sha256:$layer"]}}
JSON
    config=$(name_by_digest "$work/config")
    cat >"$work/archive/manifest.json" <<JSON
[{"Config":"$config","RepoTags":["${reference:?kubeadm lists no image called $name}"],"Layers":["$layer"]}]
JSON
    tar --create --file "$output/$group/$name.tar" --directory "$work/archive" manifest.json "$config" "$layer"
    rm -r "$root" "$work/archive"
}

for component in kube-apiserver kube-controller-manager kube-scheduler; do
    add "$input/$component" "/usr/local/bin/$component"
    add_loader
    pack control "$component"
done

add_with_libraries /usr/bin/etcd /usr/bin/etcdctl
pack control etcd

add "$input/kube-proxy" /usr/local/bin/kube-proxy
add /etc/protocols /etc/protocols
add_with_libraries /usr/sbin/{xtables-nft-multi,nft,conntrack} /usr/lib/x86_64-linux-gnu/xtables/*.so
for command in {iptables,ip6tables}{,-save,-restore}; do
    ln -s xtables-nft-multi "$root/usr/sbin/$command"
done
pack node kube-proxy

add "$input/coredns" /coredns
pack node coredns '"Entrypoint":["/coredns"]'

add_busybox
add "$input/pause" /pause
pack node pause '"Entrypoint":["/pause"],"User":"65535:65535"'

add_busybox
pack node busybox '"Cmd":["sh"]'
