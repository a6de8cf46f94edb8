"""Opens the store that `--state` names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from nextrank.errors import ConfigError
from nextrank.live.stores.base import Log, Store
from nextrank.live.stores.sqlite import FILE, SqliteStore


def open_store(state: str, *, create: bool = True) -> Store:
    """Raises ConfigError for what will not mend itself. A store that is merely down opens."""
    if "://" not in state:
        folder = Path(state).expanduser()
        if not (create or (folder / FILE).is_file()):
            raise ConfigError(f"{folder} holds no live state. `nextrank serve --state` makes one.")
        return SqliteStore(folder)
    try:
        from nextrank.live.stores.redis import RedisStore
    except ModuleNotFoundError as error:
        raise ConfigError("This --state needs the Redis client: pip install redis") from error
    return RedisStore(state)


def decoded(joined: bytes) -> list[Any]:
    values: list[Any] = orjson.loads(b"[%b]" % joined)
    return values


def pages(store: Store, log: Log, after: int, head: int) -> Iterator[tuple[list[Any], int]]:
    """Decoded bodies and the position that they reach, until that is `head` or beyond."""
    while after < head:
        page = store.read(log, after)
        after = page.position if page else head
        yield decoded(page.bodies) if page else [], after
