# shellcheck shell=bash
is_needed() { [[ $IS_DUE == true ]] || ! has_content /var/lib/keelson/renewal "$RENEWAL"; }

# etcd reads its files at each connection, so it needs no restart.
act() {
  local component
  note_cleanup membership /var/lib/keelson/renewal{,.yaml}
  rm -f /var/lib/keelson/renewal
  put_file /var/lib/keelson/renewal.yaml 600 "$RENEWAL_CONFIG"
  kubeadm certs renew all --config /var/lib/keelson/renewal.yaml
  for component in kube-controller-manager kube-scheduler kube-apiserver; do
    restart_static_pod $component
  done
  await_api "$MESH_ADDRESS"
  rm /var/lib/keelson/renewal.yaml
  put_file /var/lib/keelson/renewal 644 "$RENEWAL"
}
