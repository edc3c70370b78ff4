# shellcheck shell=bash
query() { require_trial; }
