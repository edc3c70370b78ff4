# shellcheck shell=bash
# A kubelet registers its Node only when it starts. Its containers run on meanwhile.
is_done() { ! has_joined; }

act() { systemctl restart kubelet; }
