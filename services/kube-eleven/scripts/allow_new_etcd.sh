# shellcheck shell=bash
# Every etcd pod has initial-cluster-state=existing, so that a member that loses its data cannot start an empty cluster.
# This patch lets kubeadm's first pod found the cluster, since the last of two flags counts. forbid_new_etcd.sh takes it back.
is_needed() { ! has_joined; }

act() {
  put_file /var/lib/keelson/patches/etcd+json.json 644 \
    '[{"op": "add", "path": "/spec/containers/0/command/-", "value": "--initial-cluster-state=new"}]'
}
