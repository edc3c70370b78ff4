# shellcheck shell=bash
act() {
  rm -rf --one-file-system "$FOLDER"
  install -d -m 700 "$FOLDER"
}
