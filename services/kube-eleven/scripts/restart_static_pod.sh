# shellcheck shell=bash
# running_containers COMPONENT: the ids of those in its static pod on this node.
running_containers() {
  local label=labels.\"io.kubernetes ids
  ids=$(timeout 30 ctr --namespace k8s.io containers list --quiet \
    "$label.pod.namespace\"==kube-system,$label.pod.name\"==\"$1-$NODE\",$label.container.name\"==$1") || return
  [[ -n $ids ]] || return 0
  timeout 30 ctr --namespace k8s.io tasks list | awk -v ids="$ids" '$3 == "RUNNING" && index(ids, $1) { print $1 }'
}

# restart_static_pod COMPONENT: stops its container, and waits until the kubelet runs a new one.
restart_static_pod() {
  local old running id signal=TERM started=$SECONDS
  old=$(running_containers "$1")
  running=$old
  while [[ -z $running || $running == "$old" ]]; do
    ((SECONDS - started < 300)) || fail "$1 has not started again after five minutes; see journalctl -u kubelet"
    # An API server that is told to stop takes no requests, but waits a minute for its watches to end.
    ((SECONDS - started < 5)) || signal=KILL
    for id in $running; do
      # It may have ended since it was listed.
      [[ -z $signal ]] || timeout 30 ctr --namespace k8s.io tasks kill --signal "SIG$signal" "$id" &>/dev/null || true
    done
    signal=''
    sleep 0.5
    running=$(running_containers "$1")
  done
}
