# shellcheck shell=bash
# A kubelet registers its Node only when it starts. Its containers keep running through the restart.
is_needed() { has_joined; }

act() { systemctl restart kubelet; }
