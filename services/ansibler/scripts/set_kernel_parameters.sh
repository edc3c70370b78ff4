# shellcheck shell=bash
is_done() { has_content /etc/sysctl.d/90-keelson.conf "$KERNEL_PARAMETERS"; }

act() {
  sysctl --quiet --ignore --load - <<<"$KERNEL_PARAMETERS"
  put_file /etc/sysctl.d/90-keelson.conf 644 "$KERNEL_PARAMETERS"
}
