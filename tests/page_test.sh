#!/usr/bin/env bash
# The HTML report in headless Chromium. page_checks.js works the page as a user would; it prints TAP.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/..

if ! browser=$(type -P chromium || type -P chromium-browser || type -P google-chrome); then
  echo "ok the_page_works_in_a_browser # SKIP there is no Chromium"
  exit
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$root/bazel-bin/bin/opmatch" report "$root/tests/stored/results-1.jsonl" "$root/tests/stored/hostile.jsonl" -o "$scratch/page.html"
echo "<script type=module>$(<"$root/tests/page_checks.js")</script>" >>"$scratch/page.html"
timeout 120 "$browser" --headless --no-sandbox --disable-gpu --disable-background-networking \
  --user-data-dir="$scratch/profile" --dump-dom "file://$scratch/page.html" 2>"$scratch/log" |
  grep -E '^(ok|not ok|#|1\.\.)' | tee "$scratch/tap" || cat "$scratch/log"
grep -q '^1\.\.' "$scratch/tap" && ! grep -q '^not ok' "$scratch/tap"
