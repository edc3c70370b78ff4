# shellcheck shell=bash
query() {
  local pod=/etc/kubernetes/manifests/etcd.yaml
  fact tag "$(sed -n 's|^ *image: .*/etcd:||p' $pod)"
  fact address "$(sed -n 's|^ *- --listen-peer-urls=https://\(.*\):2380$|\1|p' $pod)"
}
