# shellcheck shell=bash
# Prints the digest of the listeners that HAProxy serves.
ask_health() {
  # shellcheck disable=SC2016
  timeout 3 bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" && printf "GET / HTTP/1.0\r\n\r\n" >&3 && tail -n 1 <&3' "$HEALTH_PORT" 2>/dev/null
}

# If a new port is taken, a reload succeeds and HAProxy goes on with its old listeners.
serves_listeners() { is_active "$1" && [[ $(ask_health) == "$DIGEST" ]]; }
