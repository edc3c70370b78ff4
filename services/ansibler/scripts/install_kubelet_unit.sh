# shellcheck shell=bash
unit=/etc/systemd/system/kubelet.service
text=${KUBELET_UNIT/@KUBELET@/$(command -v kubelet)}

is_done() { has_content "$unit" "$text" && [[ -e /etc/systemd/system/multi-user.target.wants/kubelet.service ]]; }

act() {
  put_file "$unit" 644 "$text"
  systemctl enable --quiet kubelet
}
