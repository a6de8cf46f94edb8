"""Removes the oldest records: those past the settings' limits, and more if the store is filling."""

import math
from time import monotonic
from time import time as now

from nextrank.live.stores.base import END, GROWING, Log, Room, Store
from nextrank.schema.activity import DAY
from nextrank.settings.live import LiveSettings
from nextrank.telemetry.logs import logger
from nextrank.telemetry.metrics import Metrics

MB = 10**6
SHOWN_SHARE = 1 / 4  # of the rankings' megabytes, on top of them
PEOPLE_SHARE = 1 / 4  # of the events' megabytes, for logins and again for attributes
RECEIPT_LIMITS = 1, 4 * MB  # a day, or about 130,000 of them
CHECKPOINT_DAYS, FOREVER_DAYS = 3, 36_500
# This much stays free. As a share of the store's own size, it also bounds what is given up when
# something else fills the disk.
FREE_SHARE, MOST_FREE = 1 / 4, 256 * MB
LEAST_KEPT = MB // 4  # of a log; if that does not fit, removing it would not help
TRIM_FOR_S, MAKE_ROOM_FOR_S = 0.05, 1.0
WARN_EVERY_S = 3600


class Retention:
    def __init__(self, store: Store, settings: LiveSettings, metrics: Metrics) -> None:
        self._store = store
        self._limits = {
            Log.EVENTS: (settings.keep_events_days, settings.keep_events_mb * MB),
            Log.RANKINGS: (settings.keep_rankings_days, settings.keep_rankings_mb * MB),
            Log.SHOWN: (settings.keep_rankings_days, settings.keep_rankings_mb * MB * SHOWN_SHARE),
            Log.VISITORS: (settings.keep_events_days, settings.keep_events_mb * MB * PEOPLE_SHARE),
            Log.USERS: (FOREVER_DAYS, settings.keep_events_mb * MB * PEOPLE_SHARE),
            Log.LEDGER: (settings.keep_events_days, settings.keep_rankings_mb * MB),
            Log.RECEIPTS: RECEIPT_LIMITS,
            Log.CHECKPOINTS: (CHECKPOINT_DAYS, END),
        }
        self._warned_at = -math.inf
        self._trimmed = metrics.counter("records_trimmed", "Records removed.", "log", "reason")
        self._used = metrics.gauge("store_used_bytes", "Disk or memory in use.", "livemax")
        self._free = metrics.gauge("store_free_bytes", "What the store may still take.", "livemax")
        for log in GROWING:
            self._trimmed(log, "room")

    def trim(self) -> bool:
        """Apply the settings' limits for a short while, and say whether more is left to do."""
        until, logs = monotonic() + TRIM_FOR_S, list(self._limits)
        while logs and monotonic() < until:
            logs = [log for log in logs if self._trim_to_limits(log)]
        return bool(logs)

    def make_room(self) -> bool:
        """Remove records while too little room is free, and say whether any went."""
        until, has_removed = monotonic() + MAKE_ROOM_FOR_S, False
        while is_short(self._measure()) and monotonic() < until:
            size = self._store.status().size
            shares = {log: size(log) / self._limits[log][1] for log in GROWING}
            large = [log for log in GROWING if size(log) > LEAST_KEPT]
            if not large:
                break
            fullest = max(large, key=shares.__getitem__)
            self._trimmed(fullest, "room").inc(count := self._store.trim(fullest, 0, LEAST_KEPT))
            has_removed |= count > 0
        if has_removed and monotonic() > self._warned_at + WARN_EVERY_S:
            self._warned_at = monotonic()
            logger.warning(
                "The store is nearly full, so its oldest events and rankings are removed before "
                "their time. Give it more disk or `maxmemory`, or lower `keep_events_mb` and "
                "`keep_rankings_mb`."
            )
        return has_removed

    def _trim_to_limits(self, log: Log) -> int:
        days, size = self._limits[log]
        if count := self._store.trim(log, now() - days * DAY, int(size)):
            self._trimmed(log, "limit").inc(count)
        return count

    def _measure(self) -> Room:
        room = self._store.room()
        self._used().set(room.used)
        self._free().set(math.inf if room.free is None else room.free)
        return room


def is_short(room: Room) -> bool:
    """Say whether too little is free, and removing records could mend that."""
    return room.free is not None and -room.used < room.free < min(room.used * FREE_SHARE, MOST_FREE)
