# shellcheck shell=bash disable=SC2154,SC2034 # trial.sh sets trial_folder. ledger.sh reads LEDGER, and cleanup.sh cleanup_list.
# Undoes an adoption that has not been committed. The node's containers run on throughout.
own=/var/lib/keelson
gone=$own.gone

is_done() { ! is_ours && [[ ! -e $gone && ! -e $own.new ]]; }

await_kubelet() {
  local deadline=$((SECONDS + 120)) first='' beat
  while sleep 1; do
    ((SECONDS < deadline)) ||
      fail "its own kubelet does not reach $(<"$trial_folder/server") after two minutes; see journalctl -u kubelet"
    says_healthy || continue
    beat=$(heartbeat) first=${first:-$beat}
    [[ -z $beat || $beat == "$first" ]] || return 0
  done
}

give_kubelet_back() {
  local LEDGER=$own
  each_listed_file disown_file
  is_pending kubelet || return 0
  rmdir --ignore-fail-on-non-empty /etc/systemd/system/kubelet.service.d 2>/dev/null || true
  systemctl daemon-reload
  find /etc/kubernetes -maxdepth 1 -name '*kubelet.conf' -exec sed -i "s|server: .*|server: $(<"$trial_folder/server")|" {} +
  systemctl restart kubelet
  await_kubelet
  rm $own/pending/kubelet
}

remove_api_proxy() {
  local LEDGER=$own/ledgers/api-proxy
  each_listed_file disown_file
  systemctl daemon-reload
}

# One that has run out during the trial would take the API server down. Keelson's has all its names.
give_certificate_back() {
  [[ -e $trial_folder/apiserver.crt ]] && openssl x509 -noout -checkend 86400 -in "$trial_folder/apiserver.crt" >/dev/null || return 0
  cp -p "$trial_folder"/apiserver.{key,crt} /etc/kubernetes/pki
}

act() {
  if is_ours; then
    require_trial
    give_kubelet_back
    remove_api_proxy
    give_certificate_back
    mv --no-target-directory $own $gone
  fi
  # Those may be another cluster's by now.
  if [[ -e $gone/cleanup && ! -e $own/cluster ]]; then
    cleanup_list=$gone/cleanup
    each_noted link remove_link
    each_noted path remove_paths
    [[ -e $gone/trial/had-downloads ]] || rm -rf --one-file-system /opt/keelson
    rm "$cleanup_list"
  fi
  rm -rf --one-file-system $gone $own.new
}
