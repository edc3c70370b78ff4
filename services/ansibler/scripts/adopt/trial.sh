# shellcheck shell=bash
# What an inherited host had before its adoption lies in this folder until the commit.
trial_folder=/var/lib/keelson/trial

# A record from a backup may not know of the commit.
require_trial() {
  [[ -d $trial_folder && ! -e $trial_folder/committed && ! -e /var/lib/keelson/configured ]] ||
    fail "its adoption has been committed, which Keelson's record does not know; restore a backup from after the commit"
}
