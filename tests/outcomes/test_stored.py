"""A state of format 3, with scenarios, sums and a ledger. The archive is never regenerated."""

import pytest

from nextrank.live.backup import restore
from tests.live.test_routes import unpack_state
from tests.outcomes.traffic import PLAIN, post, stats
from tests.support.server import serve, wait_until

T0, PERIOD = 1_700_000_000, {"from": "2023-11-14", "until": "2023-11-20"}
FOR_EVER = {"keep_events_days": 1e5, "keep_rankings_days": 1e5}


@pytest.mark.parametrize("is_a_backup", [False, True])
def test_stored_sums_and_scenarios_open_whole_and_go_on(is_a_backup, state, tmp_path, request):
    if is_a_backup:
        unpack_state(3, "", tmp_path / "unpacked", request)
        restore(tmp_path / "unpacked" / "backup.gz", state)
    else:
        unpack_state(3, state, tmp_path, request)

    def totals(client):
        total = stats(client, **PERIOD)["total"]
        return [total[name] for name in ("rankings", "clicks", "orders", "money")]

    with serve(state=state, **FOR_EVER, **PLAIN) as client:
        assert totals(client) == [4, 3, 1, 12.5]
        assert stats(client, **PERIOD)["empty_searches"][0]["query"] == "sofa"
        assert [each["name"] for each in client.get("/scenarios").json()["scenarios"]] == ["home"]
        home = client.get("/scenarios/home").json()
        assert (home["rules"], home["versions"][1]["settings"]["top_n"]) == (
            {"exclude": ["ink"]},
            1,
        )
        bought = {"item_id": "mug", "type": "purchase", "time": T0 + 86_400, "value": 10}
        lines = [bought | {"user_id": "ann"}, bought | {"user_id": "bo", "order_id": "o1"}]
        post(client, "/events", events=lines)
        wait_until(lambda: stats(client, **PERIOD)["shop"]["events"] >= 6, "the sums", 60)
        assert totals(client) == [4, 3, 2, 32.5]
        [test] = client.get("/tests").json()["tests"]
        assert (test["running"], test["users"]) == (True, 3)
        assert sum(arm["revenue"]["total"] for arm in test["arms"]) == 32.5
