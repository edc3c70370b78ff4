# shellcheck shell=bash
# Up to etcd 3.5, etcdctl has etcdutl's commands too, and some packages have only that.
etcdutl() {
  ETCDCTL_API=3 "$(type -P etcdutl || type -P etcdctl)" "$@"
}
