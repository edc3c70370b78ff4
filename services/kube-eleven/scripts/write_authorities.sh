# shellcheck shell=bash
is_needed() { ! has_joined; }

act() {
  local pki=/etc/kubernetes/pki
  put_file $pki/ca.crt 644 "$CA_CERTIFICATE"
  put_file $pki/ca.key 600 "$CA_KEY"
  put_file $pki/front-proxy-ca.crt 644 "$FRONT_PROXY_CERTIFICATE"
  put_file $pki/front-proxy-ca.key 600 "$FRONT_PROXY_KEY"
  put_file $pki/etcd/ca.crt 644 "$ETCD_CERTIFICATE"
  put_file $pki/etcd/ca.key 600 "$ETCD_KEY"
  put_file $pki/sa.pub 644 "$SERVICE_ACCOUNT_PUBLIC"
  put_file $pki/sa.key 600 "$SERVICE_ACCOUNT_KEY"
}
