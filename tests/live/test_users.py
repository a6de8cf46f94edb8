import random

import numpy as np

from nextrank.bundle.users import Users, write_users
from tests.live.logs import as_log


def test_it_holds_exactly_the_events_of_its_log(tmp_path):
    rng = random.Random(0)

    def event():
        user, item = f"ü{rng.randrange(9)}", f"i{rng.randrange(4)}"
        return user, item, 1.7e9 + rng.randrange(5) / 1000, rng.choice(["view", "buy", None])

    events = {event() for _ in range(150)}
    write_users(tmp_path / "users", as_log(events))
    (users := Users(tmp_path / "users")).check()
    assert set(users.ids()) == {user for user, *_ in events}
    history = users.history("ü3")
    assert history.times.tolist() == sorted(history.times)
    found = zip(history.ids, history.times, history.types, strict=True)
    assert set(found) == {tuple(rest) for user, *rest in events if user == "ü3"}
    assert users.history("nobody").ids == []

    user, item, time, kind = min(events, key=str)
    strangers = [("x", item, time, kind), (user, "x", time, kind), (user, item, time, "x")]
    asked = [event() for _ in range(300)] + strangers
    user_ids, items, times, types = zip(*asked, strict=True)
    held = users.holds(user_ids, items, np.nextafter(times, 0), types)
    assert held.tolist() == [each in events for each in asked]
