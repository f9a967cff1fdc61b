#!/usr/bin/env bash
# Usage: service.sh NAME COMMAND...
# Runs a command under systemd, so that it outlives the SSH session and is restarted if it fails.
# It replaces an earlier one of that name. Its log is `journalctl -u morphlm-NAME`.
set -eu
unit=morphlm-$1
shift

sudo systemctl stop "$unit" 2> /dev/null || true
sudo systemd-run --unit="$unit" --collect --uid="$(id -un)" --working-directory="$HOME" \
    --setenv=PATH="$PATH" --property=Restart=on-failure --property=RestartSec=5 -- "$@"
