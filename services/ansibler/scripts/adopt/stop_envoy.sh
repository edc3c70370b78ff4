# shellcheck shell=bash disable=SC2154 # trial.sh sets trial_folder.
# Frees the ports for Keelson's proxies, which start next. The containers stay, and no longer start by themselves.
marker=/var/lib/keelson/inherited-envoy

is_done() { [[ ! -e $marker ]]; }

act() {
  local listed containers
  haproxy -c -q -f /etc/keelson/balancer.conf || fail "HAProxy refuses its configuration, so Envoy goes on; see keelson logs"
  listed=$(timeout 60 docker ps --all --quiet --filter label=com.docker.compose.project.working_dir=/var/lib/envoy) ||
    fail "Docker does not list Envoy's containers; see systemctl status docker"
  read -rd '' -a containers <<<"$listed" || true
  [[ ! -d $trial_folder ]] || touch "$trial_folder/committed"
  stop_unit node_exporter
  if ((${#containers[@]} > 0)); then
    timeout 60 docker update --restart no "${containers[@]}" >/dev/null
    timeout 60 docker stop -t 1 "${containers[@]}" >/dev/null
  fi
  rm $marker
}
