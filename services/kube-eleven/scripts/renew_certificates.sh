# shellcheck shell=bash
is_done() { [[ $IS_DUE == false ]] && has_content /var/lib/keelson/renewal "$RENEWAL"; }

# The kubelet starts it again.
restart_pod() {
  local old deadline=$((SECONDS + 300))
  old=$(pgrep -f "^$1 " || true)
  pkill -f "^$1 " || true
  sleep 5
  [[ $(pgrep -f "^$1 " || true) != "$old" ]] || pkill -KILL -f "^$1 " || true
  until pgrep -f "^$1 " >/dev/null; do
    ((SECONDS < deadline)) || fail "$1 has not started again; see journalctl -u kubelet"
    sleep 1
  done
}

# etcd reads its files at each connection, so it needs no restart.
act() {
  local program
  rm -f /var/lib/keelson/renewal
  put_file /var/lib/keelson/renewal.yaml 600 "$RENEWAL_CONFIG"
  kubeadm certs renew all --config /var/lib/keelson/renewal.yaml
  for program in kube-controller-manager kube-scheduler kube-apiserver; do
    restart_pod $program
  done
  await_api "$MESH_ADDRESS"
  # For the control nodes that join later.
  edit_kubeadm_config "s/( certificateValidityPeriod: ).*/\1$LIFETIME/"
  rm /var/lib/keelson/renewal.yaml
  put_file /var/lib/keelson/renewal 644 "$RENEWAL"
}
