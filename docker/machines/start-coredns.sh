#!/bin/busybox sh
# shellcheck shell=sh
# conda-forge's CoreDNS is older than the cache's option `disable`, which kubeadm's Corefile has.
busybox grep -v '^ *disable ' /etc/coredns/Corefile >/dev/shm/Corefile
exec /coredns -conf /dev/shm/Corefile
