#!/bin/sh
# Code compiled for x86-64-v3 runs on any x86 CPU with AVX2, so the image's cache fits them all.
if [ -z "$NUMBA_CPU_NAME" ] && grep -qw avx2 /proc/cpuinfo; then
    export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=
fi
# Numba reads only a cache that it can write to, so it gets a copy of the image's.
mkdir -p "$NUMBA_CACHE_DIR" && cp -R /opt/numba/. "$NUMBA_CACHE_DIR"
exec "$@"
