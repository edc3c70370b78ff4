# shellcheck shell=bash
is_done() { false; }

act() {
  local pki=/etc/kubernetes/pki/etcd words answer
  read -ra words <<<"$ARGUMENTS"
  # `endpoint health` fails when any member does, and still answers for the others.
  answer=$(ETCDCTL_API=3 etcdctl --cacert $pki/ca.crt --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key \
    --write-out json "${words[@]}") || [[ $ARGUMENTS == *'endpoint health'* && -n $answer ]]
  fact answer "${answer//$'\n'/ }"
}
