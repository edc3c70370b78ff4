# shellcheck shell=bash
# Runs before anything is installed, so it needs only what every Debian and Ubuntu has.
existing() {
  local path
  for path in "$@"; do
    [[ ! -e $path ]] || printf '%s ' "$path"
  done
}

# listening PROTOCOL STATE: the ports, in hex.
listening() {
  cat "/proc/net/$1" "/proc/net/${1}6" 2>/dev/null | awk -v state="$2" '$4 == state { sub(/.*:/, "", $2); printf "%s ", $2 }'
}

release() { sed -n "s/^$1=//p" /etc/os-release | tr -d '"'; }

holds() { if "$@"; then echo true; else echo false; fi; }

has_kernel_wireguard() { [[ -d /sys/module/wireguard ]] || grep -qs /wireguard.ko "/lib/modules/$(uname -r)"/modules.{dep,builtin}; }

# own_version PROGRAM: of Keelson's own containerd or runc. A link names the pinned version that it was downloaded as.
own_version() {
  local program=/opt/keelson/containerd/bin/$1
  [[ -e $program ]] || return 0
  { readlink "$program" || "$program" --version; } | grep -oE '[0-9]+(\.[0-9]+){2}' | sed -n 1p
}

query() {
  local program missing='' containerd
  for program in "${PROGRAMS[@]}"; do
    command -v "$program" >/dev/null || [[ $program == /* && -e $program ]] || missing+="$program "
  done
  # Keelson's own containerd runs the pods, even if a containerd package was installed after it.
  containerd=/opt/keelson/containerd/bin/containerd
  [[ -e $containerd && -e /var/lib/keelson/files/%etc%systemd%system%containerd.service ]] || containerd=$(command -v containerd || true)
  fact time "$(date +%s)"
  fact system "$(release ID)"
  fact release "$(release VERSION_ID)"
  fact machine "$(uname -m)"
  fact cpus "$(nproc)"
  fact memory_kib "$(awk '$1 == "MemTotal:" { print $2 }' /proc/meminfo)"
  fact swap_kib "$(awk '$1 == "SwapTotal:" { print $2 }' /proc/meminfo)"
  fact tcp_ports "$(listening tcp 0A)"
  fact udp_ports "$(listening udp 07)"
  fact cluster "$(cat /var/lib/keelson/cluster 2>/dev/null)"
  fact incarnation "$(cat /var/lib/keelson/incarnation 2>/dev/null)"
  fact missing_programs "$missing"
  fact paths "$(existing "${PATHS[@]}")"
  fact cni_configs "$(existing /etc/cni/net.d/*.{conf,conflist,json})"
  fact subnets "$(awk 'NR > 1 && $3 == "00000000" && $8 != "00000000" { printf "%s/%s ", $2, $8 }' /proc/net/route)"
  fact kernel_wireguard "$(holds has_kernel_wireguard)"
  fact containerd_path "$containerd"
  fact containerd_version "$([[ -z $containerd ]] || "$containerd" --version | awk '{ print $3 }')"
  fact own_containerd "$(own_version containerd)"
  fact own_runc "$(own_version runc)"
  fact containerd_config "$(head -c "$((LONGEST_CONFIG + 1))" /etc/containerd/config.toml 2>/dev/null | base64 -w 0)"
  fact registries "$(cat /etc/keelson/registries 2>/dev/null)"
}
