# shellcheck shell=bash
# Refreshes each handler and unit whose trigger is pending or whose check fails, and nothing else: a restart of containerd
# recreates the host-network pods of a node that is itself a container.
# NAME is the trigger. CHECK and REFRESH are functions, which get it as their argument.

fail_with_journal() {
  local journal cause
  journal=$(journalctl --quiet --no-pager --output cat --lines 20 --unit "$1") cause=$(last_words "$1")
  printf '%s\n' "$journal"
  fail_with_cause "the unit $1 does not come up: ${cause:-$(tail -n 3 <<<"$journal")}"
}

restart_unit() { systemctl restart "$1" || fail_with_journal "$1"; }

reload_unit() { systemctl reload-or-restart "$1" || fail_with_journal "$1"; }

is_linked() { [[ -L /etc/systemd/system/multi-user.target.wants/$NAME.service ]]; }

is_enabled() { is_linked || systemctl is-enabled --quiet "$NAME"; }

passes_check() { "$CHECK" "$NAME"; }

# The marker of a protected unit stays, for the run that may restart it.
each_stale_marker() {
  local marker
  for marker in "$LEDGER"/pending/*; do
    [[ ! -e $marker ]] || is_protected "${marker##*/}" || "$@" "$marker"
  done
}

units_are_current() {
  holds_for_all each_stale_marker false && holds_for_all each_unit is_enabled &&
    holds_for_all each_handler passes_check && holds_for_all each_unit passes_check
}

enable_unit() { is_linked || systemctl enable --quiet --no-reload "$NAME"; }

refresh_if_due() {
  ! is_protected "$NAME" || return 0
  is_pending "$NAME" || ! passes_check || return 0
  "$REFRESH" "$NAME"
  ! is_pending "$NAME" || rm "$LEDGER/pending/$NAME"
}

await_unit() {
  local deadline=$((SECONDS + 30))
  until passes_check; do
    ((SECONDS < deadline)) || fail_with_journal "$NAME"
    sleep 0.2
  done
}

note_stale_marker() { stale_markers+=("$1"); }

apply_units() {
  local stale_markers=()
  if is_pending reload; then
    each_unit enable_unit
    systemctl daemon-reload
  fi
  each_handler refresh_if_due
  each_unit refresh_if_due
  # After the start, since systemd warns when it starts a unit that was enabled with no reload.
  each_unit enable_unit
  each_stale_marker note_stale_marker
  ((${#stale_markers[@]} == 0)) || rm -f "${stale_markers[@]}"
  each_unit await_unit
}
