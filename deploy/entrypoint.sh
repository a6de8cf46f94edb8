#!/bin/sh
# The image holds code compiled for the CPU that built it. Numba reads only a cache that it can
# write to, and adds to it on another CPU, so it gets a copy.
mkdir -p "$NUMBA_CACHE_DIR" && cp -R /opt/numba/. "$NUMBA_CACHE_DIR"
exec "$@"
