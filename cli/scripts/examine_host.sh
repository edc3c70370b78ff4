# shellcheck shell=bash
# The fullest of the file systems that Kubernetes writes to, as its percentage and its folder.
fullest_disk() {
  local folder
  for folder in / /var/lib/containerd /var/lib/kubelet /var/lib/etcd; do
    [[ ! -d $folder ]] || echo "$(timeout 10 df --output=pcent "$folder" | tr -dc 0-9) $folder"
  done | sort -rn | sed -n 1p
}

query() {
  local unit peer
  fact clock "$(date +%s)"
  fact disk "$(fullest_disk)"
  fact stopped "$(for unit in "${UNITS[@]}"; do systemctl is-active --quiet "$unit" || printf '%s ' "$unit"; done)"
  if type -P ping >/dev/null; then
    fact silent "$(
      for peer in "${PEERS[@]}"; do { ping -n -q -c 1 -w 6 -- "$peer" &>/dev/null || printf '%s ' "$peer"; } & done
      wait
    )"
  fi
  [[ $IS_CONTROL == true ]] || return 0
  fact certificate "$(base64 -w 0 /etc/kubernetes/pki/apiserver.crt || true)"
  if type -P etcdctl >/dev/null; then
    # A read that needs a quorum.
    fact etcd_has_quorum "$(etcdctl --command-timeout 5s get health &>/dev/null && echo true || echo false)"
    fact etcd_status "$(etcdctl --command-timeout 5s --write-out json endpoint status 2>/dev/null || true)"
    fact etcd_members "$(etcdctl --command-timeout 5s member list 2>/dev/null | wc -l || true)"
  fi
}
