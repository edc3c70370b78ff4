# shellcheck shell=bash
# The endpoint of an adopted cluster may be a node that is about to go, so no kubeconfig on a control node keeps it.

# each_kubeconfig COMMAND...: runs the command with each file and the server that it should name.
each_kubeconfig() {
  local name
  for name in admin super-admin; do
    [[ ! -e /etc/kubernetes/$name.conf ]] || "$@" "/etc/kubernetes/$name.conf" "$PROXY_URL" || return
  done
  for name in controller-manager scheduler; do
    "$@" "/etc/kubernetes/$name.conf" "https://$MESH_ADDRESS:6443" || return
  done
}

names_server() { grep -qxE " *server: $2" "$1"; }

set_server() { names_server "$@" || sed -i "s|server: .*|server: $2|" "$1"; }

is_done() { each_kubeconfig names_server; }

act() { each_kubeconfig set_server; }
