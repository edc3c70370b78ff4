# shellcheck shell=bash
# Each group of files has a ledger, in the folder that LEDGER names. A file is listed under its path, with % for /.
#   files/      an entry for each file that Keelson has written, which holds the file's triggers
#   originals/  the files that Keelson has replaced
#   pending/    a marker for each trigger that has yet to run, and the former text of each file that changed meanwhile

is_active() { systemctl is-active --quiet "$1"; }

is_pending() { [[ -e $LEDGER/pending/$1 ]]; }

# each_listed_file COMMAND...: runs the command with each file's path and triggers.
each_listed_file() {
  local entry name
  for entry in "$LEDGER"/files/%*; do
    name=${entry##*/}
    [[ ! -f $entry || $name == *.keelson-new ]] || "$@" "${name//\%//}" "$(<"$entry")"
  done
}

# mark_pending PATH TRIGGERS: called before the change, so that an attempt that is cut short still ends in the restart.
mark_pending() {
  local triggers trigger
  read -ra triggers <<<"$2"
  # systemd finds a new unit of Keelson's by itself, and reloading all units is slow.
  [[ $1 != /etc/systemd/system/* || ($1 == */keelson-*.service && ! -e $1) ]] || triggers+=(reload)
  [[ -d $LEDGER/pending && -d $LEDGER/files ]] || mkdir -p "$LEDGER"/{pending,files}
  for trigger in "${triggers[@]}"; do
    [[ $trigger == with:* ]] || : >"$LEDGER/pending/$trigger"
  done
}

# own_file PATH TRIGGERS MODE TEXT
own_file() {
  local entry=${1//\//%}
  mark_pending "$1" "$2"
  if [[ ! -e $1 ]]; then
    : >"$LEDGER/pending/$entry"
  else
    [[ -e $LEDGER/pending/$entry ]] || cp -aL "$1" "$LEDGER/pending/$entry"
    [[ -e $LEDGER/files/$entry ]] || { mkdir -p "$LEDGER/originals" && cp -a "$1" "$LEDGER/originals/$entry"; } || exit
  fi
  printf '%s\n' "$2" >"$LEDGER/files/$entry"
  put_file "$1" "$3" "$4"
}

# disown_file PATH TRIGGERS: an original is copied back and not moved, so that doing this twice cannot delete it.
disown_file() {
  local entry=${1//\//%}
  [[ $1 != /etc/systemd/system/*.service ]] || stop_unit "${1##*/}"
  mark_pending "$1" "$2"
  rm -f "$1"
  [[ ! -e $LEDGER/originals/$entry ]] || cp -a "$LEDGER/originals/$entry" "$1"
  rm -f "$LEDGER/files/$entry" "$LEDGER/originals/$entry"
}

# Stops and disables a unit, which need not exist.
stop_unit() {
  [[ $(systemctl is-active "$1") =~ ^(inactive|failed|unknown)$ ]] || systemctl stop "$1"
  ! systemctl is-enabled --quiet "$1" 2>/dev/null || systemctl disable --quiet --no-reload "$1"
}
