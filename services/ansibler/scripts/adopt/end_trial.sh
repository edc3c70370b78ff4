# shellcheck shell=bash disable=SC2154 # trial.sh sets trial_folder.
is_done() { [[ ! -e $trial_folder ]]; }

act() { rm -rf --one-file-system "$trial_folder"; }
