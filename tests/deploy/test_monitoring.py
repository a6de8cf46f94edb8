"""The alerts and the dashboard, on a real Prometheus that scrapes the service."""

import json
import math
import re
import subprocess
from contextlib import contextmanager, suppress

import httpx
import yaml

from nextrank.experiments.staleness import ONE_REQUEST_IN
from tests.deploy.tools import DEPLOY, output, program
from tests.hosted.serving import request
from tests.support import shop
from tests.support.server import client_for, free_port, serve, wait_until
from tests.support.vendors import FakeVendor, error

ALERTS = DEPLOY / "prometheus" / "alerts.yml"
DASHBOARD = DEPLOY / "grafana" / "dashboards" / "nextrank.json"


@contextmanager
def prometheus(folder, target, key):
    config, port = yaml.safe_load(ALERTS.with_name("prometheus.yml").read_text()), free_port()
    [job] = config["scrape_configs"]
    job["static_configs"] = [{"targets": [target]}]
    job["authorization"]["credentials_file"] = "key"
    config["global"]["scrape_interval"] = "1s"
    (folder / "key").write_text(key)
    (folder / ALERTS.name).write_text(ALERTS.read_text())
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = [program("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen(command, cwd=folder) as process, client_for(port) as client:

        def values(query):
            assert process.poll() is None
            with suppress(httpx.TransportError):
                response = client.get("/api/v1/query", params={"query": query})
                if response.status_code != 503:
                    found = response.raise_for_status().json()["data"]["result"]
                    return [float(each["value"][1]) for each in found]
            return []

        try:
            yield values
        finally:
            process.kill()


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    return [each.replace("$backend", ".*").replace("$__rate_interval", "5m") for each in queries]


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_service():
    tests = ALERTS.with_name("alerts.test.yml")
    assert "SUCCESS" in output(program("promtool"), "test", "rules", tests)
    assert all(
        name in tests.read_text() for name in re.findall(r"alert: (\w+)", ALERTS.read_text())
    )


def test_prometheus_answers_every_dashboard_query_and_has_every_alerts_metric(
    tmp_path, monkeypatch, market_bundle
):
    program("prometheus")
    monkeypatch.setenv("NEXTRANK_WRITE_KEYS", "secret")
    settings = {
        "bundle": market_bundle,
        "state": str(tmp_path / "state"),
        "enabled_backends": ["jev", "terse", "fusion"],
        "backends": {
            "jev": {"retry_wait_s": 0.001},
            "terse": {"type": "jev", "max_reply_bytes": 1},
        },
        "scenarios": {"home": {"shadow": {"passthrough": 1}}},
        "max_body_bytes": 100_000,
    }
    with FakeVendor() as vendor:
        for name, value in vendor.env.items():
            monkeypatch.setenv(name, value)
        with (
            serve(api_keys=["secret"], **settings) as client,
            prometheus(tmp_path, f"127.0.0.1:{client.base_url.port}", "secret") as values,
        ):

            def send_one_of_everything():
                vendor.then(error(503))
                for fields in [{"scenario": "home"}, {"history": ["unknown"]}, {"top_n": "many"}]:
                    for backend in ("jev", "terse", "lexical"):
                        client.post("/rerank", json=request(backend, **fields))
                for _ in range(ONE_REQUEST_IN):
                    shop.rerank(client, ["camp1"], ["camp2", "new"], backend="fusion")
                client.post("/events", json={"events": [{"user_id": "u1", "item_id": "camp1"}]})
                client.post("/rerank", json=request("lexical", user_id="u" * 100_000))

            def scrapes():
                return sum(values("count_over_time(up[1h])"))

            send_one_of_everything()
            before = scrapes()  # a rate needs a sample on each side of some traffic
            wait_until(lambda: scrapes() >= before + 2, "a whole scrape")
            send_one_of_everything()
            assert values("up") == [1]
            queries = dashboard_queries() + re.findall(r"nextrank_\w+", ALERTS.read_text())
            for query in queries:
                wait_until(lambda q=query: any(map(math.isfinite, values(q))), query, timeout_s=30)
