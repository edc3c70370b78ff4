# shellcheck shell=bash
# A join knows only the names that the cluster had at its start, and keeps a certificate that it finds.
is_done() { [[ -e /var/lib/keelson/joined ]]; }

act() {
  put_file /var/lib/keelson/certificate.yaml 600 "$CERTIFICATE_CONFIG"
  kubeadm init phase certs apiserver --config /var/lib/keelson/certificate.yaml
  rm /var/lib/keelson/certificate.yaml
}
