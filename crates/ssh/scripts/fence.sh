# shellcheck shell=bash
# One procedure at a time on a host, and none from a worker that has lost its task.
[[ -d /run/keelson ]] || mkdir -p /run/keelson
exec 9>/run/keelson/lock
flock --wait 600 9 || fail "another procedure has held /run/keelson/lock for ten minutes"

epoch_file=/run/keelson/epoch-$CLUSTER_ID
newest=0
[[ ! -s $epoch_file ]] || newest=$(<"$epoch_file")
((EPOCH >= newest)) || fail "a newer task (epoch $newest) has taken this host over from epoch $EPOCH"
printf '%s\n' "$EPOCH" >"$epoch_file"

# Waits for a kubeadm that an earlier attempt left running, so that the steps see its result.
while [[ -e /run/systemd/transient/keelson-kubeadm.service ]]; do sleep 0.2; done
