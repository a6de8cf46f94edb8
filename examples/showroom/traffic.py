"""Sends the made-up shoppers through a running service, as the shop's own site would."""

from functools import partial

# So few shoppers can show only a large gain.
AB_TEST = {"split": {"no-personalisation": 50, "fusion": 50}, "goal": "revenue", "gain": 0.5}


def send_visits(client, crowd, since, until):
    """Send the visits that begin in the period, and yield the time of each one's last event."""
    for events in crowd.visits(since, until, partial(_page, client)):
        if events:
            client.post("/events", json={"events": events}).raise_for_status()
            yield events[-1]["time"]


def start_ab_test(client):
    home = client.get("/scenarios/home").raise_for_status().json()
    client.put("/scenarios/home", json=home | AB_TEST).raise_for_status()


def _page(client, scenario, request):
    response = client.post("/recommend", json={"scenario": scenario, **request})
    answer = response.raise_for_status().json()
    return [result["id"] for result in answer["results"]], answer["ranking_id"]
