#!/usr/bin/env bash
# Runs one step of the tests: hack/step.sh NAME COMMAND...
# Each line gets the time and the name, so that steps which run side by side can be told apart.
set -uo pipefail
name=$1
shift

say() { printf '%(%T)T %-14s %s\n' -1 "$name" "$1"; }

say started
"$@" 2>&1 | while IFS= read -r line; do
  # The line that ends a test names it again.
  [[ $line == '=== '* || $line == *'[no test files]' ]] || say "$line"
done
status=${PIPESTATUS[0]}
if ((status == 0)); then say "done in $SECONDS s"; else say "FAILED after $SECONDS s"; fi
exit "$status"
