# shellcheck shell=bash
# Pulls each image that the user has replaced, and tags it with the name that kubeadm uses.
marker=/var/lib/containerd/keelson-replacements
hosts=/run/keelson/hosts

describe() { echo "$PINNED_IMAGE $SOURCE_IMAGE"; }

is_done() { has_content $marker "$(each_replacement describe)"; }

pull() {
  local images=(ctr --namespace k8s.io images)
  put_file "$hosts/$SOURCE_REGISTRY/hosts.toml" 600 "$HOSTS_FILE"
  with_proxy timeout 600 "${images[@]}" pull --hosts-dir $hosts "$SOURCE_IMAGE" >/dev/null
  "${images[@]}" tag --force "$SOURCE_IMAGE" "$PINNED_IMAGE" >/dev/null
  # If the kubelet garbage-collected the tag, the original image would be pulled.
  "${images[@]}" label "$PINNED_IMAGE" io.cri-containerd.pinned=pinned >/dev/null
}

act() {
  trap 'rm -rf $hosts' EXIT
  each_replacement pull
  put_file $marker 644 "$(each_replacement describe)"
}
