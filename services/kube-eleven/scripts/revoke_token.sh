# shellcheck shell=bash
is_done() { false; }

# The first half of a token only names it.
act() { kubeadm token delete --kubeconfig /etc/kubernetes/admin.conf "$TOKEN_ID"; }
