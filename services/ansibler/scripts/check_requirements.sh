# shellcheck shell=bash
find_lacks() {
  lacks=()
  local program
  for program in $PROGRAMS; do
    command -v "$program" >/dev/null || lacks+=("$program")
  done
  [[ -d /run/systemd/system ]] || lacks+=(systemd)
  [[ $CNI != mesh || -x /opt/cni/bin/bridge || -x /usr/lib/cni/bridge ]] || lacks+=("the CNI plugins")
  [[ -x /opt/keelson/kubernetes/$VERSION/bin/kubeadm || $(kubeadm version -o short 2>/dev/null) == "$VERSION" ]] ||
    lacks+=("kubeadm, kubelet and kubectl $VERSION")
}

is_done() { find_lacks && ((${#lacks[@]} == 0)); }

act() { fail "the host lacks $(printf '%s; ' "${lacks[@]}")install what is missing, or use an image that has it"; }
