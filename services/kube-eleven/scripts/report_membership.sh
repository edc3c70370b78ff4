# shellcheck shell=bash
query() { if has_joined; then fact joined true; else fact joined false; fi; }
