"""Finds who sent each event of a file, and the logins that tie visitors to users."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from nextrank.data import names
from nextrank.data.columns import NONE, Column, quoted
from nextrank.data.ids import check_ids, clean_ids
from nextrank.data.table import Table
from nextrank.data.times import read_times
from nextrank.errors import DataError
from nextrank.schema.events import LoginRow
from nextrank.schema.ids import VISITOR, visitor_key
from nextrank.schema.spelling import plain_name
from nextrank.schema.writes import Profile
from nextrank.text.messages import counted

LOGINS = {"visitor": pl.String, "time": pl.Int64, "user": pl.String}  # times in nanoseconds

_SESSION = Column("user", names.SESSION, nested=True)
_BROWSER = Column("anonymous", names.ANONYMOUS[:2], nested=True)


def choose_people(table: Table, user: Column, visitor: Column) -> None:
    """Choose the user's column and, where there is a second id, the visitor's."""
    if visitor.given and visitor.given != NONE:
        table.choose(visitor)
    header = [name * (name not in table.chosen.get("anonymous", ())) for name in table.header]
    tiers = user.tiers(header)
    if user.given and len(places := user.given_places(table.header)) > 1:
        return _take_first_filled(table, places)
    if not user.given and tiers and len(tiers[0]) == 2 and visitor.given != NONE:
        # Beside `user_id`, `visitor_id` is the browser's.
        others = [at for at in tiers[0] if plain_name(header[at]) != "visitorid"]
        user = replace(user, given=header[others[0]]) if len(others) == 1 else user
    if user.given or tiers or "anonymous" not in table.chosen:
        table.choose(user, header)
    if not visitor.given:
        _find_visitors(table, visitor, has_user_column=len(tiers) > 1 and not user.given)


def settle_people(table: Table, date_format: str | None) -> pl.DataFrame:
    """Leave each row's key as its `user`, and return the logins: the rows with both ids.

    A row without an item can be a login too, so this comes before such rows are skipped.
    """
    if "anonymous" not in table.rows:
        check_ids(table, "user")
        return pl.DataFrame(schema=LOGINS)
    if "user" not in table.rows:
        table.rows = table.rows.with_columns(user=pl.lit(None, pl.String))
        table.chosen["user"] = table.chosen["anonymous"]
    for role in ("user", "anonymous"):
        clean_ids(table, role)
    user, visitor = pl.col("user"), VISITOR + pl.col("anonymous")
    lacking = f"with neither {table.name('user')} nor {table.name('anonymous')}"
    table.skip(user.is_null() & visitor.is_null(), lacking)
    both = table.rows.filter(user.is_not_null() & visitor.is_not_null())
    logins = replace(table, rows=both, report=lambda note: None, chosen=dict(table.chosen))
    if "time" not in table.chosen:  # the rows' order says who had logged in
        holder = user.forward_fill().backward_fill().over("anonymous")
        user = pl.when(visitor.is_not_null()).then(holder).otherwise(user)
        logins.rows = both.unique("anonymous", keep="last").with_columns(time=0)
    elif not both.is_empty():
        read_times(logins, date_format)
    if devices := both["anonymous"].n_unique():
        table.report(f"{counted(devices, 'visitor')} logged in, by the rows that have both ids")
    is_only_a_login = pl.all_horizontal(
        pl.col("user", "anonymous").is_not_null(), pl.col("item").is_null()
    )
    table.rows = table.rows.with_columns(user=pl.coalesce(user, visitor), login=is_only_a_login)
    table.rows = table.rows.filter(~pl.col("login")).drop("anonymous", "login")
    if logins.rows.is_empty():
        return pl.DataFrame(schema=LOGINS)
    return logins.rows.select(visitor=visitor, time=pl.col("time").cast(pl.Int64), user="user")


def logins_of(profiles: Iterable[Profile]) -> pl.DataFrame:
    rows = [
        (visitor_key(each.anonymous_id), round(each.time * 1e6) * 1000, each.key)
        for each in profiles
        if each.anonymous_id
    ]
    return pl.DataFrame(rows, LOGINS, orient="row")


def as_login_rows(logins: Sequence[pl.DataFrame]) -> list[LoginRow]:
    """Return the logins in order. Of a user's in a row on one device, the first and last stay."""
    rows = pl.concat(logins).with_columns(pl.col("time") // 1000).unique().sort(*LOGINS)
    pair = pl.struct("visitor", "user")
    rows = rows.filter(pair.ne_missing(pair.shift(1)) | pair.ne_missing(pair.shift(-1)))
    return [LoginRow(visitor, micros / 1e6, user) for visitor, micros, user in rows.iter_rows()]


def _find_visitors(table: Table, visitor: Column, has_user_column: bool) -> None:
    chosen = table.chosen["user"][0]
    if plain_name(chosen.rpartition(".")[2]) == "anonymousid":
        # With no other id, requests may name these people by either field.
        table.take("anonymous", [table.header.index(chosen)])
        if has_user_column:
            table.rows = table.rows.drop("user")
            del table.chosen["user"]
        return
    # A session's id is worth its many logins only where it keeps rows that have no user.
    has_guests = not clean_ids(replace(table, report=lambda note: None), "user")
    tiers = (visitor if has_guests else _BROWSER).tiers(table.header)
    found = (at for tier in tiers for at in tier if table.header[at] != chosen)
    if places := list(filter(table.is_filled, found))[:1]:
        table.take("anonymous", places)


def _take_first_filled(table: Table, places: list[int]) -> None:
    """Follow `--user-column a,b`. A session whose id is also a user's stays apart from them."""
    table.take("user", places)
    first, user = pl.col(str(places[0])).cast(pl.String), pl.col("user").cast(pl.String)
    collides = first.is_null() & user.is_in(first.drop_nulls().implode())
    if count := table.rows.filter(collides)["user"].n_unique():
        one, other = (quoted(table.header[at]) for at in places[:2])
        is_session = _SESSION.tiers([table.header[places[1]]])
        outcome = "are kept apart, as visitors" if is_session else "are taken as the same users"
        table.report(
            f"{other} shares {counted(count, 'value')} with {one}; those {outcome}. If {other} "
            "identifies guests, name it with --anonymous-column"
        )
        if is_session:
            table.rows = table.rows.with_columns(
                user=pl.when(~collides).then(user), anonymous=pl.when(collides).then(user)
            )
            table.chosen["anonymous"] = [table.header[places[1]]]


def check_session(table: Table) -> None:
    """Stop if the user is a session, and an id that gathers a few of them may be the person."""
    if not _SESSION.tiers(table.chosen.get("user", ())):
        return
    sessions = table.rows["user"].n_unique()
    for at, name in enumerate(table.header):
        if name in table.unused() and table.is_filled(at) and names.ID_LIKE.search(name):
            pairs = table.rows.select("user", str(at)).drop_nulls().unique()
            groups = pairs[str(at)].n_unique()
            gathers = pairs["user"].n_unique() >= 0.99 * len(pairs) and groups < len(pairs)
            if gathers and groups >= sessions / 50 and not _SESSION.tiers([name]):
                raise DataError(
                    f"the user column could be {table.name('user')}, or {quoted(name)}, which "
                    "spans several of those. Choose one with --user-column NAME."
                )
