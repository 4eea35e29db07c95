# Sourced by the other scripts. Sets $checkout and $bin, and makes .venv if it is missing or stale.
checkout=$(cd "$(dirname "$(readlink -f "$0")")/.." && pwd -P)
bin=$checkout/.venv/bin

find_python() {
  for candidate in python3 python3.14 python3.13 python3.12 python3.11 /usr/bin/python3; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "Moorage needs Python 3.11 or later, and none is on PATH." >&2
  return 1
}

stamp=$checkout/.venv/moorage-stamp
# The common case costs no Python start: the stamp is newer than its inputs and nothing has moved.
if ! { [ -x "$bin/python" ] && [ "$stamp" -nt "$checkout/pyproject.toml" ] &&
  [ "$stamp" -nt "$checkout/constraints.txt" ] && grep -qF "$checkout/.venv" "$bin/moorage"; }; then
  python=$(find_python)
  "$python" "$checkout/scripts/bootstrap.py"
  touch "$stamp" 2>/dev/null || true
fi
