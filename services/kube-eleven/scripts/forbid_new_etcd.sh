# shellcheck shell=bash
founding_flag=--initial-cluster-state=new

runs_as_founder() { pgrep --list-full --exact etcd | grep -e $founding_flag >/dev/null; }

is_done() { ! grep -qe $founding_flag /etc/kubernetes/manifests/etcd.yaml && ! runs_as_founder; }

act() {
  local deadline=$((SECONDS + 300))
  rm -f /var/lib/keelson/patches/etcd+json.json
  durable_kubeadm '' init phase etcd local --config /var/lib/keelson/kubeadm.yaml
  while runs_as_founder; do
    ((SECONDS < deadline)) || fail "the kubelet has not replaced etcd's pod after five minutes; see journalctl -u kubelet"
    sleep 1
  done
  await_api "$MESH_ADDRESS"
}
