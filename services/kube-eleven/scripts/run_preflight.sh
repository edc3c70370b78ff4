# shellcheck shell=bash
# kubeadm's preflight checks run before etcd is founded, since they pull its image and need its data folder empty.
is_needed() { ! has_joined; }

act() { configured_kubeadm '' init phase preflight; }
