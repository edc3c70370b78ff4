# shellcheck shell=bash
# kubeadm's preflight checks run before bootstrap_etcd.sh, since they pull etcd's image and need its data folder empty.
is_needed() { ! has_joined; }

act() { configured_kubeadm '' init phase preflight; }
