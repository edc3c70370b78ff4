# shellcheck shell=bash
# kubeadm keeps a certificate that it finds, so each node's can name that node's own address.
pki=/etc/kubernetes/pki
draft=/var/lib/keelson/new-pki

is_done() { [[ -s $pki/apiserver.crt ]] && has_content /var/lib/keelson/api-names "$API_NAMES"; }

names_in() { openssl x509 -noout -ext subjectAltName -in "$1" | sed 1d | tr ',' '\n' | sed 's/^[^:]*://' | tr '[:upper:]' '[:lower:]' | sort; }

# Until an adoption is committed, no client of the cluster's former owner may be locked out.
keep_inherited_names() {
  local before=/var/lib/keelson/trial/apiserver.crt lost
  [[ -e $before ]] || return 0
  lost=$(comm -23 <(names_in $before) <(names_in $draft/apiserver.crt) | paste -sd ' ')
  [[ -z $lost ]] || fail_with_cause "the API's certificate would lose $lost; add that to the cluster's apiNames"
}

act() {
  note_cleanup membership $draft /var/lib/keelson/api-names
  rm -rf --one-file-system $draft /var/lib/keelson/api-names
  put_file $draft/kubeadm.yaml 600 "$CERTIFICATE_CONFIG"
  ln -s $pki/ca.{crt,key} $draft
  kubeadm init phase certs apiserver --config $draft/kubeadm.yaml
  keep_inherited_names
  append_bridges $draft/apiserver.crt
  # Written over and not renamed, which a running API server notices at once.
  cp -p $draft/apiserver.{key,crt} $pki
  rm -rf --one-file-system $draft
  put_file /var/lib/keelson/api-names 644 "$API_NAMES"
}
