# shellcheck shell=bash
current=/opt/keelson/kubernetes/current

# A member's version changes only with an upgrade.
version_is_linked() { [[ $current -ef /opt/keelson/kubernetes/$VERSION ]] || { has_joined && [[ -e $current ]]; }; }

plugins_are_linked() { [[ $NEEDS_PLUGINS == false || -x /opt/cni/bin/bridge ]]; }

is_done() { version_is_linked && plugins_are_linked && [[ -e /usr/local/bin/kubeadm ]]; }

act() {
  local program
  note_cleanup path $current
  version_is_linked || ln -sfn "$VERSION" $current
  plugins_are_linked || { mkdir -p /opt/cni/bin && ln -sf /usr/lib/cni/{loopback,host-local,portmap,bridge} /opt/cni/bin/; }
  # For people who log in. A program that is there already stays.
  for program in /opt/keelson/{containerd/bin/ctr,etcd/etcdctl} $current/bin/{kubectl,kubeadm}; do
    [[ -e $program && ! -e /usr/local/bin/${program##*/} ]] || continue
    note_cleanup link "/usr/local/bin/${program##*/}"
    ln -sf "$program" /usr/local/bin/
  done
}
