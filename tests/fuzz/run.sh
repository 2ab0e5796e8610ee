#!/usr/bin/env bash
# Runs fuzzers side by side. Their corpora, logs and any failing inputs stay in BUILD_FOLDER/fuzz.
# usage: run.sh BUILD_FOLDER PYTHON SECONDS [TARGET...]
set -euo pipefail
fuzzer=$(realpath "$1")/bin/fuzzer
work=$(realpath "$1")/fuzz
"$2" "$(dirname "$0")/seeds.py" "$work"
seconds=$3
shift 3
cd "$work"

run_one() {
  if WDS_FUZZ=$1 "$fuzzer" "$1" -max_total_time="$seconds" -timeout=10 -max_len=8192 -artifact_prefix="$1-" >"$1.log" 2>&1; then
    echo "$1: $(tail -n 1 "$1.log")"
  else
    echo "$1: FAILED, see $PWD/$1.log"
    return 1
  fi
}
export -f run_one
export fuzzer seconds
if (($# > 0)); then printf '%s\n' "$@"; else "$fuzzer"; fi |
  xargs --max-procs="${FUZZ_JOBS:-$(nproc)}" -I{} bash -c 'run_one {}'
