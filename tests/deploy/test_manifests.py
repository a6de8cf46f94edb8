"""The compose file and the Kubernetes manifests, as their own tools render them."""

import json
import re
import tomllib

import pytest
import yaml
from typer.main import get_command

from nextrank.backends.llm.listwise import Listwise
from nextrank.backends.llm.pointwise import Pointwise
from nextrank.cli import app
from nextrank.settings import load_settings
from tests.deploy.tools import DEPLOY, ROOT, output, program, run
from tests.support.redis_server import RedisServer


def compose_config(*profiles):
    return [program("docker-compose"), "--env-file", "/dev/null", *profiles, "config"]


def settings_from(variables, config, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value or "")
    return load_settings({"config": config})


def kustomize(name):
    rendered = output(program("kubectl"), "kustomize", DEPLOY / "kubernetes" / name)
    return {
        (each["kind"], re.sub(r"-\w{10}$", "", each["metadata"]["name"])): each
        for each in yaml.safe_load_all(rendered)
    }


def expanded(container, **supplied):
    """Its variables, command and arguments, with each $(NAME) filled in as Kubernetes does."""
    variables = {}

    def fill(text):
        return re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], text)

    for each in container["env"]:
        name = each["name"]
        variables[name] = fill(each["value"]) if "value" in each else supplied[name]
    return variables, [*map(fill, container.get("command", []) + container.get("args", []))]


def test_compose_needs_a_key_and_nothing_else():
    refused = run(*compose_config(), env={"NEXTRANK_API_KEYS": ""})
    assert refused.returncode != 0
    assert "NEXTRANK_API_KEYS" in refused.stderr
    services = output(*compose_config(), "--services", env={"NEXTRANK_API_KEYS": "k"})
    assert set(services.split()) == {"nextrank", "redis"}


def test_every_profile_mounts_real_files_and_keeps_keyless_ports_local(monkeypatch):
    command = [*compose_config("--profile", "*"), "--format", "json"]
    services = json.loads(output(*command, env={"NEXTRANK_API_KEYS": "k"}))["services"]
    tools = {"prometheus", "grafana", "locust"}
    assert set(services) == {"nextrank", "nextrank-gpu", "redis", *tools}
    assert "ports" not in services["redis"]
    for name, service in services.items():
        binds = [each["source"] for each in service["volumes"] if each["type"] == "bind"]
        assert all((ROOT / source).exists() for source in binds)
        if name in tools:
            assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
    service = services["nextrank"]
    config = service["volumes"][0]["source"] + "/nextrank.toml"
    settings = settings_from(service["environment"], config, monkeypatch)
    assert int(service["stop_grace_period"][:-1]) > settings.drain_s + settings.shutdown_timeout_s


@pytest.mark.parametrize("name", ["base", "vllm", "nightly"])
def test_pods_get_valid_settings_and_time_to_drain(name, tmp_path, monkeypatch):
    objects = kustomize(name)
    template = objects["Deployment", "nextrank"]["spec"]["template"]
    pod, labels = template["spec"], template["metadata"]["labels"]
    assert objects["Service", "nextrank"]["spec"]["selector"] == labels
    assert objects["PodDisruptionBudget", "nextrank"]["spec"]["selector"]["matchLabels"] == labels
    assert objects["HorizontalPodAutoscaler", "nextrank"]["spec"]["minReplicas"] >= 2

    config_map = objects["ConfigMap", "nextrank"]
    assert {"name": "settings", "configMap": {"name": config_map["metadata"]["name"]}} in pod[
        "volumes"
    ]
    (config := tmp_path / "nextrank.toml").write_text(config_map["data"]["nextrank.toml"])
    variables, _ = expanded(pod["containers"][0], REDIS_PASSWORD="sesame")
    settings = settings_from(variables, config, monkeypatch)
    [port] = objects["Service", "nextrank-redis"]["spec"]["ports"]
    assert settings.state == f"redis://:sesame@nextrank-redis:{port['port']}/0"
    assert pod["terminationGracePeriodSeconds"] > settings.drain_s + settings.shutdown_timeout_s


def test_the_overlay_points_both_language_backends_at_its_vllm():
    objects = kustomize("vllm")
    tables = tomllib.loads(objects["ConfigMap", "nextrank"]["data"]["nextrank.toml"])["backends"]
    [server] = objects["Deployment", "vllm"]["spec"]["template"]["spec"]["containers"]
    [port] = objects["Service", "vllm"]["spec"]["ports"]
    for name, backend in {"pointwise": Pointwise, "listwise": Listwise}.items():
        settings = backend.Settings(**tables[name])
        assert (settings.base_url.host, settings.base_url.port) == ("vllm", port["port"])
        assert settings.model in server["command"]
    assert json.loads(server["args"][1]) == {"head_dtype": "float32"}
    [rule] = objects["NetworkPolicy", "vllm"]["spec"]["ingress"]
    assert rule["from"] == [{"podSelector": objects["Deployment", "nextrank"]["spec"]["selector"]}]


def test_the_shipped_redis_settings_keep_every_write(tmp_path):
    server = RedisServer(tmp_path)
    try:
        server.client.set("event", "stored")
        server.kill()
        server.start()
        assert server.client.get("event") == b"stored"
        settings = server.client.config_get("appendfsync", "maxmemory-policy")
        assert settings == {"appendfsync": "always", "maxmemory-policy": "noeviction"}
    finally:
        server.kill()


def test_each_index_of_the_batch_job_has_its_own_share_and_file():
    job = kustomize("batch")["Job", "nextrank-batch"]["spec"]
    [container] = job["template"]["spec"]["containers"]
    _, (name, *arguments) = expanded(container, REDIS_PASSWORD="sesame", SHARD="3")
    flags = get_command(app).commands[name].make_context(name, arguments).params
    assert flags["shard"] == f"3/{job['completions']}"
    assert str(flags["out"]) == "/results/part-3.parquet"


def test_the_nightly_job_retrains_the_bundle_that_is_served():
    job = kustomize("nightly")["CronJob", "nextrank-retrain"]["spec"]["jobTemplate"]["spec"]
    [container] = job["template"]["spec"]["containers"]
    variables, (name, *arguments) = expanded(container, REDIS_PASSWORD="sesame")
    flags = get_command(app).commands[name].make_context(name, arguments).params
    assert (name, str(flags["bundle"]), flags["gate"]) == ("retrain", "/models/shop", True)
    assert "sesame" in variables["NEXTRANK_STATE"]
