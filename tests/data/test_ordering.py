import random
from hashlib import blake2b

import pytest

from nextrank.data.events import read_events
from nextrank.data.options import EventOptions
from tests.support.logs import contents, sequences


def mixed(value):
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def plain_tie(user, item, time, seed):
    def hashed(text):
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")

    return mixed(
        hashed(f"user {seed} {user}") ^ hashed(f"item {seed} {item}") ^ mixed(time * 10**9)
    )


@pytest.fixture
def read(save):
    def read(events, **options):
        rows = "".join(f"{user},{item},{time}\n" for user, item, time in events)
        return read_events(save("user,item,time\n" + rows), EventOptions(**options))

    return read


@pytest.mark.parametrize("seed", range(3))
def test_the_order_is_a_plain_sort_whatever_the_rows_order(read, seed):
    rng = random.Random(seed)
    events = [
        (f"ü{rng.randrange(20)}", str(rng.randrange(30)), rng.randrange(4)) for _ in range(400)
    ]
    expected = {}
    for user, item, _ in sorted(set(events), key=lambda e: (e[2], plain_tie(*e, seed))):
        expected.setdefault(user, []).append(item)
    log = read(events, seed=seed)
    assert sequences(log) == expected
    assert (log.user_ids, log.item_ids) == (sorted(expected), sorted({e[1] for e in events}))
    assert contents(read(rng.sample(events, len(events)), seed=seed)) == contents(log)


def test_equal_times_do_not_follow_item_ids(read):
    rng = random.Random(0)
    events = [(u, item, 1) for u in range(200) for item in sorted(rng.sample(range(100, 999), 5))]

    def share_ending_on_highest_id(log):
        return sum(items[-1] == max(items) for items in sequences(log).values()) / 200

    assert share_ending_on_highest_id(read(events)) == pytest.approx(0.2, abs=0.08)
    assert share_ending_on_highest_id(read(events, ties="file")) == 1


def test_users_and_seeds_order_the_same_basket_differently(read):
    events = [(user, item, 1) for user in range(200) for item in "abcd"]
    orders = sequences(read(events))
    assert len(set(map(tuple, orders.values()))) == 24
    assert orders != sequences(read(events, seed=1))


def test_a_users_baskets_share_no_order(read):
    items = sequences(read([("u", item, time) for time in range(200) for item in "abcd"]))["u"]
    assert len({tuple(items[at : at + 4]) for at in range(0, 800, 4)}) == 24


def test_other_events_do_not_move_a_users_ties(read):
    basket = [("u", item, 1) for item in "bcdefg"]
    among_others = sequences(read([("t", "a", 1), *basket, ("u", "z", 2)]))
    assert among_others["u"] == [*sequences(read(basket))["u"], "z"]
