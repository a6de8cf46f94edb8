"""Saves a bundle's live counts in the store, so that nobody need read the journal before them.

A checkpoint is written in pieces under an owner of its own, and then a header names that owner.
Readers therefore see a whole one or none, and no single write is large.
"""

import secrets
from base64 import b64decode, b64encode
from contextlib import closing
from time import time as now
from typing import NamedTuple

import numpy as np
import orjson
import safetensors.numpy

from nextrank.backends.resources import Resources
from nextrank.bundle import Bundle
from nextrank.live.counters import LiveTally, Waiting
from nextrank.live.records import owner_of
from nextrank.live.stores import decoded, open_store, owned_pages, unchanged_since
from nextrank.live.stores.base import (
    OWNER_BYTES,
    Guard,
    Log,
    Mark,
    Record,
    Store,
    StoreError,
    UnknownOutcomeError,
)
from nextrank.schema.catalog import Catalog

METHOD = 1  # a release that counts differently raises this, and so ignores earlier checkpoints
CHECKPOINT_BYTES = 4 * 10**6  # of journal between two: about 60,000 events, or one's own size
PIECE_BYTES = 384 * 1024
LOG = Log.CHECKPOINTS


class Checkpoint(NamedTuple):
    """Holds a checkpoint's header. The default one stands for the start of the journal."""

    positions: dict[Log, int]
    owner: str = ""  # of the pieces, in hex
    saved_at: float = 0
    size: int = 0  # in bytes
    added_ids: int = 0
    position: int = 0  # of the header itself


def load(store: Store, resources: Resources) -> tuple[LiveTally, Checkpoint]:
    """Return a bundle's counters as of its checkpoint. Without a whole one, they are as trained."""
    tally = LiveTally(resources)
    header = store.owned(LOG, _owner(resources), bodies=True)
    if not header.joined:
        return tally, Checkpoint(dict(tally.positions))
    checkpoint = Checkpoint(**orjson.loads(header.joined))._replace(position=header.position)
    pieces = [
        b64decode(piece)
        for page in owned_pages(store, LOG, bytes.fromhex(checkpoint.owner), bodies=True)
        for piece in decoded(page.joined)
    ]
    if sum(map(len, pieces)) != checkpoint.size:
        if store.owned(LOG, _owner(resources), bodies=True) != header:  # it was just replaced
            return load(store, resources)
        return tally, Checkpoint(dict(tally.positions), position=header.position)
    arrays = safetensors.numpy.load(b"".join(reversed(pieces)))
    ids, waiting, tally.last_event_time = orjson.loads(arrays.pop("json").data)
    tally.activity = tally.activity.with_live_counts(ids, arrays)
    tally.waiting = [Waiting(*each) for each in waiting]
    tally.positions |= checkpoint.positions
    return tally, checkpoint


def save(store: Store, tally: LiveTally, previous: Checkpoint, mark: Mark) -> None:
    """Replace `previous`. Raise ConflictError if another worker has, or the store lacks `mark`."""
    ids, arrays = tally.activity.live_counts()
    text = orjson.dumps([ids, tally.waiting, tally.last_event_time], default=tuple)
    content = safetensors.numpy.save(arrays | {"json": np.frombuffer(text, np.uint8)})
    owner = secrets.token_bytes(OWNER_BYTES)
    checkpoint = Checkpoint(tally.positions, owner.hex(), now(), len(content), len(ids))
    header = orjson.dumps(checkpoint._asdict(), option=orjson.OPT_NON_STR_KEYS)
    try:
        for start in range(0, len(content), PIECE_BYTES):
            piece = b'"%b"' % b64encode(content[start : start + PIECE_BYTES])
            store.write([Record(LOG, owner, b"%d" % start, piece)])
        store.write(
            [Record(LOG, _owner(tally.resources), b"null", header)],
            guard=Guard(mark, LOG, previous.position),
        )
    except StoreError as error:
        if not isinstance(error, UnknownOutcomeError):  # retention removes what this leaves
            store.write([], [(LOG, owner)])
        raise
    if previous.owner:
        store.write([], [(LOG, bytes.fromhex(previous.owner))])


def save_first(state: str, bundle: Bundle) -> None:
    """Count a long journal for a new bundle once, or every worker that loads it would have to."""
    with closing(open_store(state, create=False)) as store:
        status = store.status()
    if not status.identity or sum(map(status.size, (Log.EVENTS, Log.SHOWN))) < CHECKPOINT_BYTES:
        return

    def is_unchanged() -> bool:
        nonlocal status
        status = unchanged_since(store, status)
        return True

    with closing(open_store(state)) as store:
        tally, previous = load(store, Resources(Catalog(bundle.items), bundle))
        tally.read(store, status.heads, is_unchanged)
        tally.forget_quiet_ids()
        save(store, tally, previous, status.mark)


def _owner(resources: Resources) -> bytes:
    """Digest all that decides which live events a bundle counts."""
    bundle = resources.bundle
    manifest = bundle and (bundle.manifest.model_dump_json(), bundle.users is not None)
    return owner_of(repr([METHOD, manifest]))
