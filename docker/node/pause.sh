#!/bin/sh
# Holds a pod's namespaces open. `kubeadm upgrade` runs it with -v and waits for it to exit.
[ $# -eq 0 ] || exit 0
trap 'exit 0' INT TERM
while :; do
    sleep 2147483647 &
    wait
done
