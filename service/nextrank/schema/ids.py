"""Says what an id is, for files, requests and live writes alike.

An id is a string without padding. Whoever has events is known by a key: a user's key is their id,
and a visitor's is their anonymous id behind a prefix.
"""

from nextrank.schema.values import NULLS

# Exports and scripts write these where there is no id.
PLACEHOLDERS = frozenset(
    {*NULLS, "None", "undefined", "(none)", "(not provided)", "(other)", "N/A", "n/a"}
)
NO_ORDERS = ("0", "-1", "-")  # as an order's id, these would make one basket of everything
VISITOR = "\vvisitor "  # no id starts with white space, so customer 1 is never visitor 1


def read_id(sent: object) -> str | None:
    """Return the id that a decoded value stands for, or None if it is blank or a placeholder."""
    if type(sent) is str:
        text = sent.strip()
        return text if text and text not in PLACEHOLDERS else None
    if type(sent) is float and sent.is_integer() and abs(sent) < 2**53:
        return str(int(sent))
    return str(sent) if type(sent) is int else None


def read_order_id(sent: object) -> str | None:
    return None if (found := read_id(sent)) in NO_ORDERS else found


def visitor_key(anonymous_id: str) -> str:
    return VISITOR + anonymous_id


def is_visitor(key: str) -> bool:
    return key.startswith(VISITOR)


def key_of_ids(user_id: str | None, anonymous_id: str | None) -> str | None:
    """Return the key that an event or a ranking with these ids belongs to."""
    if user_id is None and anonymous_id is not None:
        return visitor_key(anonymous_id)
    return user_id


def ids_of_key(key: str | None) -> tuple[str | None, str | None]:
    """Return the user id and the anonymous id, of which a key is only one."""
    return (None, key.removeprefix(VISITOR)) if key and is_visitor(key) else (key, None)


def trimmed_key(key: str) -> str:
    """Return a stored key as it would be written today. Format 1 kept an id's padding."""
    return key if is_visitor(key) else key.strip()
