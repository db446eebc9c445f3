# shellcheck shell=bash
# Sourced by the launchers with HERE set to the checkout. Works in macOS's bash 3.2.

# A desktop app starts us with a bare PATH, and macOS's own python3 is too old. Versions whose
# wheels are surely published come first.
find_python() {
  local name python data=${XDG_DATA_HOME:-${HOME:-}/.local/share}
  for name in python3.13 python3.12 python3.14 python3.11 python3; do
    for python in "$(command -v "$name" || true)" \
      {/opt/homebrew,/usr/local,/home/linuxbrew/.linuxbrew,/opt/local,"${HOME:-}/.local"}/bin/"$name" \
      /Library/Frameworks/Python.framework/Versions/*/bin/"$name" \
      "${PYENV_ROOT:-${HOME:-}/.pyenv}"/versions/*/bin/"$name" \
      "${UV_PYTHON_INSTALL_DIR:-$data/uv/python}"/*/bin/"$name"; do
      # Apple's is 3.9, or a stub that opens a dialog about the developer tools.
      case $OSTYPE:$python in darwin*:/usr/bin/*) continue ;; esac
      if [ -x "$python" ] &&
        "$python" -I -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        printf '%s\n' "$python"
        return
      fi
    done
  done
  return 1
}

# prepare server|chat|tray|test: make sure that .venv holds the project, with the extra of that name.
prepare() {
  local stamp="$HERE/.venv/installed-$1" python
  if [ -x "$HERE/.venv/bin/python" ] && [ -f "$stamp" ] &&
    [ "$(<"$stamp")" = "$HERE"$'\n'"$(<"$HERE/pyproject.toml")" ]; then
    return
  fi
  # stdin and stdout belong to the MCP client.
  if ! python=$(find_python </dev/null); then
    echo "mcp-coding-agent: found no Python 3.11 or newer with venv. Install one:" \
      "from python.org, or with \`brew install python\`, \`uv python install\` or \`apt install python3-venv\`." >&2
    exit 1
  fi
  "$python" -I "$HERE/scripts/install.py" "$1" </dev/null >&2
}
