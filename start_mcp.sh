#!/usr/bin/env bash
# Serve a project over stdio ("Local MCP"). In a terminal: install, then show what to paste.
# Usage: ./start_mcp.sh [WORKSPACE] [FLAGS]; --help lists the flags.
# ./start_mcp.sh chat [WORKSPACE] [FLAGS] opens the chat instead.
set -eu

# Follow links by hand, because macOS has no `readlink -f` before version 12.3.
self=${BASH_SOURCE[0]}
while [ -L "$self" ]; do
  link=$(readlink "$self")
  case $link in /*) self=$link ;; *) self=$(dirname "$self")/$link ;; esac
done
HERE=$(CDPATH='' cd -P -- "$(dirname "$self")" && pwd)

# The folder to serve when no argument, variable or config file names one. Edit it freely.
DEFAULT_WORKSPACE="$HERE/my_coding_workspace"

# shellcheck source=scripts/prepare.sh
. "$HERE/scripts/prepare.sh"
if [ "${1-}" = chat ]; then
  prepare chat
  exec "$HERE/.venv/bin/python" -I "$HERE/.venv/bin/mcp-coding-agent" "$@"
fi
prepare server
exec "$HERE/.venv/bin/python" -E "$HERE/mcp_coding_agent.py" --no-http \
  --default-workspace "$DEFAULT_WORKSPACE" --launcher "$HERE/start_mcp.sh" "$@"
