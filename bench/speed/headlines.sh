#!/bin/sh
# The serving tables of docs/speed.md, in about ten minutes. Run it on a quiet machine.
#
#   bench/speed/headlines.sh BUNDLE
set -eu
here=$(dirname "$0")
bundle=$1

run() {
    printf '\n== %s\n' "$1"
    script=$1
    shift
    python "$here/$script.py" --bundle "$bundle" "$@"
}

run latency
run throughput --seconds 3
run overload
run floods
