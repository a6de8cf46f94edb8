"""Implements the shared store: Redis or Valkey. Its layout and operations are in redis.lua."""

import secrets
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
import redis
from redis.backoff import NoBackoff
from redis.exceptions import BusyLoadingError, NoScriptError, OutOfMemoryError, ReadOnlyError
from redis.retry import Retry

from nextrank.errors import ConfigError
from nextrank.live.stores import base
from nextrank.live.stores.base import END, Guard, Log, Mark, Owned, Page, Record, StoreError
from nextrank.telemetry.logs import logger

HISTORY_TIMEOUT_S = 0.25  # a ranking waits for this one
REPLICA_TIMEOUT_MS = 1000
SILENT_REPLICA_S = 3  # one that has not reported for longer is no longer waited for
OWNED_AT_ONCE = 2000
MEMBER = struct.Struct(f">8xd{base.OWNER_BYTES}s")  # its arrival and owner; the body follows
# A record takes at most this much memory. It does when its owner has no other, and ids are long.
RECORD_OVERHEAD, BYTES_PER_BYTE = 1200, 3
REFUSALS = {b"restoring": base.RestoringError, b"conflict": base.ConflictError}
PASSING = ("BUSY", "MASTERDOWN", "MISCONF", "NOREPLICAS")
COMMON = {
    "format": base.FORMAT_VERSION,
    "page_bytes": base.PAGE_BYTES,
    "removed_at_once": base.REMOVED_AT_ONCE,
    "marks_kept": base.MARKS_KEPT,
}


class RedisStore:
    record_overhead = 130

    def __init__(self, url: str, is_writable: bool) -> None:
        try:
            self._client, self._hasty = (
                _client(url, base.TIMEOUT_S),
                _client(url, HISTORY_TIMEOUT_S),
            )
        except (ValueError, TypeError):  # its message may quote the URL, and so the password
            raise ConfigError(
                "Bad setting `state`: it takes a folder, or a URL such as redis://HOST:6379/0. "
                "For TLS, the URL starts with rediss:// and has no `ssl=`."
            ) from None
        self._source = Path(__file__).with_suffix(".lua").read_text()
        self._script = self._client.register_script(self._source)
        self._is_writable, self._restore = is_writable, ""
        self._last_met: tuple[object, str] = None, ""  # a replication id, and its server's id
        try:
            if not self.status().identity and is_writable:
                with suppress(StoreError):
                    self.write([])
        except StoreError as error:
            if _is_refusal(cause := error.__cause__):
                raise ConfigError(f"Redis refuses the URL in `state`: {cause}") from None

    def status(self, seen: Mark | None = None) -> base.StoreStatus:
        server = self._server()
        asked: dict[str, Any] = (seen or Mark())._asdict()
        asked |= {"logs": list(Log), "growing": base.GROWING}
        fields, nonce, continues, is_sweeping, found, firsts = self._run("status", **asked)
        version, identity, generation, restore, commit, nonce = (
            (field or b"").decode() for field in (*fields, nonce)
        )
        base.check_format(int(version or 0))
        heads = {log: int(head or 0) for log, head in zip(Log, found, strict=True)}
        return base.StoreStatus(
            identity,
            int(generation or 1),
            server,
            restore,
            Mark(int(commit or 0), nonce),
            bool(continues),
            bool(is_sweeping),
            heads,
            {log: first or heads[log] + 1 for log, first in zip(base.GROWING, firsts, strict=True)},
        )

    def write(
        self, records: Sequence[Record], erase: Sequence[Owned] = (), guard: Guard | None = None
    ) -> list[bool]:
        # Columns, since the client would spend microseconds on each separate value.
        logs, owners, keys, bodies, arrivals = zip(*records, strict=True) if records else [()] * 5
        columns = [" ".join(logs), b"".join(owners), b"\n".join(keys), b"\n".join(bodies)]
        columns.append(" ".join(map(str, arrivals)) if any(arrivals) else "")
        asked: dict[str, Any] = (guard.mark if guard else Mark())._asdict()
        asked |= {"log": guard.log, "after": guard.position} if guard else {}
        asked |= {"erase": [log for log, _ in erase]}
        asked |= {"replacing": {log.value: True for log in base.REPLACING}}
        flags = self._commit("write", *columns, *(owner for _, owner in erase), **asked)
        return [flag == ord("1") for flag in flags]

    def read(self, log: Log, after: int, until: int) -> Page:
        return Page(*self._run("read", log=log, after=after, limit=until))

    def dump(self, log: Log, after: int, until: int) -> tuple[list[Record], int]:
        members, keys, position = self._run("dump", log=log, after=after, limit=until)
        fronts = map(MEMBER.unpack_from, members)
        records = [
            Record(log, owner, key, member[MEMBER.size :], arrived)
            for member, key, (arrived, owner) in zip(members, keys, fronts, strict=True)
        ]
        return records, position

    def owned(self, log: Log, owner: bytes, before: int = END, bodies: bool = False) -> Page:
        client = (
            self._hasty if before == END and log in (Log.EVENTS, Log.VISITORS, Log.USERS) else None
        )
        asked = {"log": log, "before": before, "bodies": bodies, "most": OWNED_AT_ONCE}
        joined, oldest, is_last = self._run("owned", owner, client=client, **asked)
        return Page(joined, oldest, bool(is_last))

    def find(self, log: Log, keys: Sequence[tuple[bytes, bytes]]) -> list[bytes | None]:
        owners, names = b"".join(owner for owner, _ in keys), b"\n".join(key for _, key in keys)
        return [body or None for body in self._run("find", owners, names, log=log)]

    def at_hand(self, log: Log, owner: bytes) -> None:
        return None

    def trim(self, log: Log, arrived_before: float, keep_bytes: int) -> int:
        return int(self._run("trim", log=log, arrived_before=arrived_before, keep_bytes=keep_bytes))

    def sweep(self) -> bool:
        return bool(self._run("sweep"))

    def room(self) -> base.Room:
        """Count as used only what the growing logs can account for, as others may share Redis."""
        status, count = self.status(), self._run("count", growing=base.GROWING)
        at_most = count * RECORD_OVERHEAD + BYTES_PER_BYTE * sum(map(status.size, base.GROWING))
        memory = self._info("memory")
        used = memory.get("used_memory", 0) - memory.get("mem_not_counted_for_evict", 0)
        own, limit = used - memory.get("used_memory_startup", 0), memory.get("maxmemory")
        return base.Room(max(min(own, at_most), 0), limit - used if limit else None)

    def begin_restore(self) -> None:
        self._restore = secrets.token_hex(8)
        self._commit("begin_restore")

    def end_restore(self) -> None:
        self._commit("end_restore")
        self._restore = ""

    def close(self) -> None:
        self._hasty.close()
        self._client.close()

    def _arguments(self, operation: str, values: Sequence[Any], asked: dict[str, Any]) -> list[Any]:
        return [operation, orjson.dumps({**COMMON, "restore": self._restore, **asked}), *values]

    def _run(
        self, operation: str, *values: Any, client: redis.Redis | None = None, **asked: Any
    ) -> Any:
        with self._as_store_error():
            return _accepted(self._script([], self._arguments(operation, values, asked), client))

    def _commit(self, operation: str, *values: Any, **asked: Any) -> Any:
        """Run an operation, and wait until the replicas have it too, so a failover keeps it."""
        found = (value for name, value in self._primary().items() if name.startswith("slave"))
        replicas = sum(
            isinstance(each, dict) and each["state"] == "online" and each["lag"] < SILENT_REPLICA_S
            for each in found
        )
        arguments = self._arguments(operation, values, asked | {"new_nonce": secrets.token_hex(8)})
        with self._as_store_error():
            answer, *copies = self._send(arguments, replicas)
            if isinstance(answer, NoScriptError):
                self._client.script_load(self._source)
                answer, *copies = self._send(arguments, replicas)
            if isinstance(answer, Exception):
                raise answer
        _accepted(answer)
        if copies and isinstance(copies[0], int) and copies[0] < replicas:  # else WAIT is hidden
            raise base.UnknownOutcomeError from TimeoutError("a replica did not confirm a write")
        return answer

    def _send(self, arguments: list[Any], replicas: int) -> list[Any]:
        pipeline = self._client.pipeline(transaction=False)
        pipeline.evalsha(self._script.sha, 0, *arguments)
        if replicas:
            pipeline.wait(replicas, REPLICA_TIMEOUT_MS)
        try:
            return pipeline.execute(raise_on_error=False)
        except BusyLoadingError:
            raise
        except (redis.ConnectionError, redis.TimeoutError, OSError) as error:
            raise base.UnknownOutcomeError from error

    def _server(self) -> str:
        """Return the id of the server's process. The settings of a new one are checked."""
        history, (known, server) = self._primary().get("master_replid", ""), self._last_met
        if history != known:  # this also changes when the first replica joins
            earlier, server = server, str(self._info("server").get("run_id", "hidden"))
            if self._is_writable and server != earlier:
                self._warn_unless_durable()
            self._last_met = history, server
        return server

    def _primary(self) -> dict[str, Any]:
        """Return the server's replication status. A service takes only a primary."""
        replication = self._info("replication")
        with self._as_store_error():
            if self._is_writable and replication.get("role", "master") != "master":
                raise ReadOnlyError("the server is a replica, so its address will be tried anew")
        return replication

    def _info(self, section: str) -> dict[str, Any]:
        with self._as_store_error():
            try:
                return dict(self._client.info(section))
            except redis.ResponseError as error:
                if "unknown command" in str(error) or "'info" in str(error):  # it is hidden
                    return {}
                raise

    @contextmanager
    def _as_store_error(self) -> Iterator[None]:
        try:
            yield
        except OutOfMemoryError as error:
            raise base.StoreFullError from error
        except (redis.RedisError, OSError) as error:
            if isinstance(error, ReadOnlyError):  # new connections will reach the new primary
                for client in (self._client, self._hasty):
                    client.connection_pool.disconnect(inuse_connections=False)
            raise StoreError from error

    def _warn_unless_durable(self) -> None:
        """Read the settings from INFO where it has them, since hosted services hide CONFIG."""
        found, lacking = self._info("persistence") | self._info("memory"), []
        with suppress(redis.RedisError):
            found["appendfsync"] = self._client.config_get("appendfsync").get("appendfsync")
        if found.get("aof_enabled") != 1:
            lacking.append("appendonly yes")
        if found.get("appendfsync") != "always":
            lacking.append(
                "appendfsync always" + ("" if found.get("appendfsync") else " (unchecked)")
            )
        if not found.get("maxmemory_policy", "").startswith(("noeviction", "volatile")):
            lacking.append("maxmemory-policy noeviction")
        if lacking:
            logger.warning("Redis can lose accepted events. Set: %s.", ", ".join(lacking))


def _accepted(answer: Any) -> Any:
    if isinstance(answer, bytes) and answer in REFUSALS:
        raise REFUSALS[answer]
    return answer


def _is_refusal(error: BaseException | None) -> bool:
    """Say whether Redis will go on giving this error until the URL or its permissions change."""
    is_passing = isinstance(error, ReadOnlyError) or str(error).startswith(PASSING)
    return isinstance(error, redis.AuthenticationError | redis.ResponseError) and not is_passing


def _client(url: str, timeout_s: float) -> redis.Redis:
    client = redis.Redis.from_url(
        url,
        protocol=2,
        socket_timeout=timeout_s,
        socket_connect_timeout=timeout_s,
        retry=Retry(NoBackoff(), 0),
    )
    pool = client.connection_pool
    pool.connection_class(**pool.connection_kwargs)  # this refuses an unknown option in the URL
    return client
