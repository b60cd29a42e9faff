# What `run` and `nightly` share: a strict shell at the top of the clone, `step`, and the install.
set -euo pipefail
cd "$(dirname "$0")/.."

# In a file, so that a step in the background can add its line.
times=$(mktemp)
trap 'wait; printf "\n%s\n%5d s  in all\n" "$(<"$times")" "$SECONDS"; rm "$times"' EXIT

# Runs a command, and keeps its time for the table at the end.
step() {
  local began=$SECONDS status=0
  "$@" || status=$?
  printf '%5d s  %s\n' $((SECONDS - began)) "$*" >>"$times"
  return $status
}

# Without bubblewrap the sandbox tests would be skipped. The tests look for processes with ps.
if ! command -v bwrap >/dev/null || ! command -v ps >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  step $as_root apt-get update -qq
  step $as_root apt-get install -y -qq bubblewrap procps
fi

# The install also builds. The build that each later script begins with finds nothing left to do.
step npm ci --no-audit --no-fund
