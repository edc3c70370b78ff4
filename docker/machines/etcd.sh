#!/bin/busybox sh
# shellcheck shell=sh
# Stands in for etcd 3.6, which no package source has: runs 3.5 without the flags that it does not know.
for argument; do
    shift
    case $argument in
        --feature-gates=* | --watch-progress-notify-interval=*) ;;
        *) set -- "$@" "$argument" ;;
    esac
done
exec /usr/bin/etcd "$@"
