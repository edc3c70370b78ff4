# shellcheck shell=bash
# kubeadm's init gives the kubelet its default settings. An adopted cluster has others, which a join would fetch.
file=/var/lib/kubelet/config.yaml

wanted() {
  kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system --request-timeout 30s \
    get configmap kubelet-config --output 'jsonpath={.data.kubelet}'
}

act() {
  local text
  text=$(wanted)
  [[ -n $text ]] || fail "the ConfigMap kube-system/kubelet-config has no key kubelet; put that back"
  put_file $file 600 "$text"
  systemctl restart kubelet
}
