# shellcheck shell=bash
# Every etcd pod has initial-cluster-state=existing, so that a member that loses its data cannot start an empty cluster.
# The first member's data therefore comes from this one run of etcd, outside any pod, which spares a restart. It rests on
# etcd's flags and log, so it is only for containers, whose etcd is the one that the tests run.
container=keelson-first-etcd
# With a Raft snapshot in its data, the pod's etcd knows at once that it is alone, and does not wait for an election.
early_snapshot=ETCD_SNAPSHOT_COUNT=1

is_needed() { ! has_joined; }

remove_container() {
  ctr --namespace k8s.io tasks delete --force $container &>/dev/null || true
  ctr --namespace k8s.io containers delete $container &>/dev/null || true
}

act() {
  local line last='' url=https://$MESH_ADDRESS:2380
  remove_container
  install -d -m 700 /var/lib/etcd
  # The container has a network of its own, so nothing can reach it. Once etcd logs that it is ready, the data is on disk.
  while read -r -t 120 line; do
    last=$line
    [[ $line != *'ready to serve client requests'* ]] || break
  done < <(ctr --namespace k8s.io run --env $early_snapshot \
    --mount type=bind,src=/var/lib/etcd,dst=/data,options=rbind:rw "$ETCD_IMAGE" $container \
    etcd --name "$NODE" --data-dir /data --initial-cluster "$NODE=$url" --initial-advertise-peer-urls "$url" \
    --listen-peer-urls http://127.0.0.1:2380 --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --heartbeat-interval 10 --election-timeout 100 2>&1 9>&-)
  remove_container
  [[ $last == *'ready to serve client requests'* ]] || fail "etcd did not start: ${last: -300}"
}
