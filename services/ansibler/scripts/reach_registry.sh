# shellcheck shell=bash
# A registry that refuses the host would otherwise show only as pods that never start.
is_needed() { ! has_joined; }

act() {
  local answer
  answer=$(with_proxy curl --silent --show-error --globoff --max-time 30 --output /dev/null --write-out ' HTTP %{http_code}' \
    --url "$REGISTRY/v2/" 2>&1) || true
  [[ $answer =~ HTTP\ (200|30.|401|404)$ ]] ||
    fail "$REGISTRY does not serve this host (${answer//$'\n'/}); give it a way out, a proxy, or a mirror in KEELSON_REGISTRY_OVERRIDE"
}
