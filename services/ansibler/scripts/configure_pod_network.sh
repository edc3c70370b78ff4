# shellcheck shell=bash
is_done() { has_content /etc/cni/net.d/10-keelson-mesh.conflist "$CNI_CONFIG"; }

act() { put_file /etc/cni/net.d/10-keelson-mesh.conflist 644 "$CNI_CONFIG"; }
