# What `run` and `nightly` share: a strict shell at the top of the clone, `step`, and the install.
set -euo pipefail
cd "$(dirname "$0")/.."

times=''
trap 'printf "\n%s%5d s  in all\n" "$times" "$SECONDS"' EXIT

# Runs a command, and keeps its time for the table at the end.
step() {
  local began=$SECONDS status=0
  "$@" || status=$?
  times+="$(printf '%5d s  %s' $((SECONDS - began)) "$*")"$'\n'
  return $status
}

# Without bubblewrap the sandbox tests would be skipped. The tests look for processes with ps.
if ! command -v bwrap >/dev/null || ! command -v ps >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  step $as_root apt-get update -qq
  step $as_root apt-get install -y -qq bubblewrap procps
fi

step npm ci --no-audit --no-fund
