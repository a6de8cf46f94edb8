"""The shared store: Redis or Valkey. Its layout and operations are in redis.lua."""

import time
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from nextrank.errors import ConfigError
from nextrank.live.stores.base import (
    ALL,
    FORMAT_VERSION,
    PAGE_BYTES,
    REPLACING,
    TIMEOUT_S,
    Log,
    Owned,
    Page,
    Record,
    StoreError,
    check_format,
)
from nextrank.telemetry.logs import logger

HISTORY_TIMEOUT_S = 0.25  # a ranking waits for this one
DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class RedisStore:
    is_local = False

    def __init__(self, url: str) -> None:
        try:
            self._client, self._reader = _client(url, TIMEOUT_S), _client(url, HISTORY_TIMEOUT_S)
        except ValueError:  # its message may quote the URL, and so the password
            raise ConfigError(
                "Bad setting `state`: it takes a folder, or a URL such as redis://HOST:6379/0."
            ) from None
        self._script = self._client.register_script(Path(__file__).with_suffix(".lua").read_text())
        try:
            self.heads()
        except StoreError as error:
            if isinstance(
                cause := error.__cause__, redis.AuthenticationError | redis.ResponseError
            ):
                raise ConfigError(f"Redis refuses the URL in `state`: {cause}") from None
        else:
            self._warn_unless_durable()

    def write(self, records: Sequence[Record], erase: Sequence[Owned] = ()) -> list[bool]:
        # Four columns, since the client would spend microseconds on each separate value.
        logs, owners, keys, bodies = zip(*records, strict=True) if records else ((), (), (), ())
        columns = (" ".join(logs), b"".join(owners), b"\n".join(keys), b"\n".join(bodies))
        settings = (FORMAT_VERSION, time.time(), " ".join(REPLACING))
        flags = self._run("write", *settings, *columns, *chain.from_iterable(erase))
        return [flag == ord("1") for flag in flags]

    def heads(self) -> dict[Log, int]:
        version, *positions = (int(value or 0) for value in self._run("heads", *Log))
        check_format(version)
        return dict(zip(Log, positions, strict=True))

    def read(self, log: Log, after: int) -> Page | None:
        found = self._run("read", log, after, PAGE_BYTES)
        return Page(*found) if found else None

    def keys(self, log: Log, owner: bytes, newest: int = ALL) -> bytes:
        return bytes(self._run("keys", log, owner, newest, client=self._reader))

    def trim(self, log: Log, arrived_before: float, keep_bytes: int) -> int:
        return int(self._run("trim", log, arrived_before, keep_bytes, PAGE_BYTES))

    def close(self) -> None:
        self._reader.close()
        self._client.close()

    def _run(self, *values: Any, client: redis.Redis | None = None) -> Any:
        try:
            return self._script(args=values, client=client)
        except (redis.RedisError, OSError) as error:
            raise StoreError from error

    def _warn_unless_durable(self) -> None:
        try:
            found: Any = self._client.config_get(*DURABLE)
        except redis.RedisError:  # hosted services hide their configuration
            return
        if lacking := [f"{k} {value}" for k, value in DURABLE.items() if found.get(k) != value]:
            logger.warning("Redis can lose accepted events. Set: %s.", ", ".join(lacking))


def _client(url: str, timeout_s: float) -> redis.Redis:
    return redis.Redis.from_url(
        url,
        protocol=2,
        socket_timeout=timeout_s,
        socket_connect_timeout=timeout_s,
        retry=Retry(NoBackoff(), 0),
    )
