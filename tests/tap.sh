# shellcheck shell=bash
# Sourced by the tests that are scripts. Each function named test_* is a test; run_tests prints TAP.
# ONLY=word runs those whose names start with that.

scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT

SKIPPED=77

skip() {
  echo "$1" >"$scratch/reason"
  exit "$SKIPPED"
}

# sample STEP: keeps every STEPth line, as sample_of does in support/support.h.
sample() {
  if [[ -v OPMATCH_TEST_FULL ]]; then cat; else sed -n "$((1 + ${OPMATCH_TEST_SEED:-0} % $1))~$1p"; fi
}

run_tests() {
  local failed=0 test
  for test in $(compgen -A function "test_${ONLY:-}"); do
    SECONDS=0
    (
      set -e
      "$test"
    )
    case $? in
    0) echo "ok ${test#test_}" ;;
    "$SKIPPED") echo "ok ${test#test_} # SKIP $(<"$scratch/reason")" ;;
    *) echo "not ok ${test#test_}" && failed=1 ;;
    esac
    ((SECONDS < 2)) || echo "# slow test /${test#test_} executed in $SECONDS secs"
  done
  exit $failed
}
