# shellcheck shell=bash disable=SC2154,SC2034 # The files of this folder are one script, and share their variables.
# Patches a static pod where it is, and watches it come up. COMPONENT, REVISION and the rest are those of each_pod.
manifests=/etc/kubernetes/manifests

has_revision() {
  local manifest=$manifests/$COMPONENT.yaml
  grep -qF "$REVISION" "$manifest" || { [[ $IS_PLAIN == true ]] && ! grep -q KEELSON_REVISION "$manifest"; }
}

compare_if_of_pod() {
  [[ $FILE_PATH == "$own/$COMPONENT"/* ]] || return 0
  has_content "$FILE_PATH" "$FILE_TEXT" || are_same=false
}

has_files() {
  local are_same=true
  each_file compare_if_of_pod
  $are_same && if [[ $IS_PLAIN == true ]]; then [[ ! -e $(patch_path) ]]; else has_content "$(patch_path)" "$PATCH"; fi
}

is_current() { has_revision && has_files; }

# The kernel keeps 15 characters of a program's name.
runs_revision() {
  local process
  for process in $(pgrep -x "${COMPONENT:0:15}"); do
    ! grep -qsxzF "KEELSON_REVISION=$REVISION" "/proc/$process/environ" || return 0
  done
  return 1
}

ask() { kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 5s --server "$1" "${@:3}" get --raw "$2"; }

# Prints why not, if it is not.
is_healthy() {
  case $COMPONENT in
    etcd) etcdctl --command-timeout 5s endpoint health ;;
    kube-apiserver) ask "https://$MESH_ADDRESS:6443" /readyz ;;
    kube-controller-manager) ask https://127.0.0.1:10257 /healthz --insecure-skip-tls-verify ;;
    kube-scheduler) ask https://127.0.0.1:10259 /healthz --insecure-skip-tls-verify ;;
  esac 2>&1
}

# The pod's logs, newest first.
logs_of_pod() {
  { find /var/log/pods/kube-system_"$COMPONENT-$NODE"_*/"$COMPONENT" -name '*.log' "$@" -printf '%T@ %p\n' 2>/dev/null || true; } |
    sort -rn | cut -d ' ' -f 2-
}

# end_lingering IDS: an API server that is told to stop takes no requests, but holds its successor up for half a minute.
end_lingering() {
  local id
  [[ $COMPONENT == kube-apiserver ]] && ! timeout 2 bash -c ": </dev/tcp/$MESH_ADDRESS/6443" 2>/dev/null || return 0
  for id in $1; do
    timeout 30 ctr --namespace k8s.io tasks kill --signal SIGKILL "$id" &>/dev/null || true
  done
}

# await_pod OLD_IDS OLD_LOG CONDITION...: until the condition holds and the program is healthy. Sets $cause if it fails.
await_pod() {
  local started=$SECONDS answers=0 answer='it has not started' logs log
  local -A runs=()
  while ((answers < 3)); do
    if "${@:3}" && answer=$(is_healthy); then answers=$((answers + 1)); else answers=0; fi
    ((answers > 0 || SECONDS - started < 3)) || end_lingering "$1"
    if [[ -n $2 ]]; then
      mapfile -t logs < <(logs_of_pod -newer "$manifests/$COMPONENT.yaml" ! -path "${2%/*}/*")
      for log in "${logs[@]}"; do runs[$log]=true; done
      if ((answers == 0 && ${#runs[@]} > 2)); then
        cause="$COMPONENT keeps crashing: $(fatal_line "${logs[1]:-${logs[0]}}")" has_crashed=true
        return 1
      fi
    fi
    if ((answers == 0 && SECONDS - started > 240)); then
      cause="$COMPONENT is not ready after four minutes: $(tr '\n' ' ' <<<"${answer: -300}")"
      return 1
    fi
    sleep 1
  done
}

# is_inherited COMPONENT: whether its pod is as the cluster's former owner has left it.
is_inherited() { [[ -e /var/lib/keelson/inherited-pods ]] && ! grep -q KEELSON_REVISION "$manifests/$1.yaml"; }

# write_plain_pod FOLDER: the pod as a join or a restore would have it, with the image that runs now. An inherited pod
# has its owner's flags and mounts among kubeadm's, where no edit of the manifest could take them away.
write_plain_pod() {
  local phase=(control-plane "${COMPONENT#kube-}") image
  [[ $COMPONENT != etcd ]] || phase=(etcd local)
  note_cleanup membership /var/lib/keelson/patches "$1"
  mkdir -p /var/lib/keelson/patches && install -d -m 700 "$1" && put_file "$1/kubeadm.yaml" 600 "$RENEWAL_CONFIG" || return
  KUBEADM_INIT_DRYRUN_DIR=$1 kubeadm init phase "${phase[@]}" --dry-run --config "$1/kubeadm.yaml" &>/dev/null || return
  image=$(sed -n 's/^ *image: //p' "$manifests/$COMPONENT.yaml")
  sed -i "s|^\( *image: \).*|\1$image|" "$1/$COMPONENT.yaml"
}

# Sets $cause if it fails. Its callers test it, so no failing command ends it by itself.
change_pod() {
  local draft=$own/draft.yaml folder=$manifests old old_log
  cause="cannot write the pod $COMPONENT"
  old=$(running_containers "$COMPONENT") old_log=$(logs_of_pod | sed -n 1p)
  write_pod_files || return
  if has_revision; then
    # An attempt that was cut short had left other files, which the program may have read.
    (restart_static_pod "$COMPONENT") || return
    await_pod '' '' true
  else
    if is_inherited "$COMPONENT"; then
      folder=/var/lib/keelson/plain-pods
      write_plain_pod $folder || return
    fi
    # The kubelet would take a draft in its own folder for a second pod.
    (umask 077 && kubectl patch --local --filename "$folder/$COMPONENT.yaml" --type strategic --patch "$PATCH" \
      --output yaml >"$draft") && sync "$draft" && mv "$draft" "$manifests/$COMPONENT.yaml" || return
    await_pod "$old" "${old_log:-/none/none}" runs_revision
  fi
}
