# shellcheck shell=bash
# edit_kubeadm_config SED_SCRIPT: single keys, so that what the user has added to the configuration stays.
edit_kubeadm_config() {
  local kubectl=(kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system --request-timeout 30s)
  "${kubectl[@]}" get configmap kubeadm-config --output yaml | sed -E "$1" | "${kubectl[@]}" replace --filename -
}
