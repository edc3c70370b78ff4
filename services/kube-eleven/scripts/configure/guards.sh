# shellcheck shell=bash disable=SC2154 # The files of this folder are one script, and share their variables.
# The changes that are refused before anything is touched.
refusal=/var/lib/keelson/refused-settings
# A later version may know the flag that this one does not.
this_try=$ATTEMPT-$(readlink /opt/keelson/kubernetes/current)

# A record from an old backup would bring back a key that was dropped, and drop the one in use.
keep_authority() {
  [[ $KEY_NAME != ca.crt && $KEY_NAME != sa.pub ]] || [[ $KEY_TEXT == *"$(sed '/-----END/q' "$pki/$KEY_NAME")"* ]] ||
    fail_with_cause "its $KEY_NAME is not among the keys of Keelson's record; restore a backup from after the last rotation"
}

# The one that encrypts comes first.
encryption_keys() {
  { grep -soE '"(keelson-[0-9]+-[0-9a-f]+|identity)"' "$own/kube-apiserver/keelson-encryption.json" || true; } | tr -d '"' | xargs
}

# Without the key that the API server encrypts with, it could not read the Secrets that it has written.
keep_encryption_key() {
  local name
  read -r name _ < <(encryption_keys)
  [[ ${name:-identity} == identity || " ${ENCRYPTION_KEYS[*]} " == *" $name "* ]] ||
    fail_with_cause "it encrypts Secrets with the key $name, which it would lose; restore a backup of this very cluster"
}

spare_foreign_flags() {
  local flag foreign
  if is_inherited kube-apiserver; then
    ! grep -qe --encryption-provider-config "$manifests/kube-apiserver.yaml" || [[ ${DELICATE_FLAGS[*]} == *--encryption-provider-config* ]] ||
      fail_with_cause "kube-apiserver encrypts with keys that were not imported; take that flag out again"
    return 0
  fi
  for flag in "${DELICATE_FLAGS[@]}"; do
    foreign=$(grep -oE -e "${flag%%=*}=.*" "$manifests/kube-apiserver.yaml" | grep -vxF -e "$flag") || continue
    fail_with_cause "kube-apiserver has $foreign, which Keelson did not set and does not override; take it out of" \
      "$manifests/kube-apiserver.yaml and of the ConfigMap kubeadm-config, or set deferHardening"
  done
}

# Each try would take the program down again.
repeat_refusal() {
  local refused until cause
  [[ -e $refusal ]] && read -r refused until cause <$refusal || return 0
  [[ $refused == "$this_try" ]] && ((until == 0 || EPOCHSECONDS < until)) || return 0
  fact refused true
  fail_with_cause "$cause"
}

# refuse CAUSE: what was merely slow is tried again after an hour.
refuse() {
  local until=$((EPOCHSECONDS + 3600))
  local cause="$1. The node is back on its earlier settings; correct the manifest, or delete $refusal there for another try"
  ! $has_crashed || until=0
  note_cleanup membership $refusal
  put_file $refusal 600 "$this_try $until $cause"
  fact refused true
  fail_with_cause "$cause"
}

refuse_unsafe_change() {
  each_authority keep_authority
  keep_encryption_key
  spare_foreign_flags
  repeat_refusal
  systemctl is-active --quiet kubelet || fail_with_cause "its kubelet is not running; see journalctl -u kubelet"
}
