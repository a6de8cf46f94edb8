"""Real servers on a free loopback port: `serve` in a thread, `serve_process` as a subprocess."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import uvicorn

from nextrank.cli.startup import build_app
from nextrank.http.supervisor import uvicorn_config
from nextrank.live.summing import keeping_sums
from nextrank.settings import Settings, validated

PATIENCE_S = 180


def wait_until(condition, what="the condition", timeout_s=PATIENCE_S):
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        assert waited < timeout_s, f"gave up waiting for {what}"
        # Asking often through a long wait would take the core from the work that is awaited.
        time.sleep(min(0.01 + waited / 25, 0.25))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def client_for(port, keys=()):
    return httpx.Client(
        base_url=f"http://127.0.0.1:{port}",
        headers={"Authorization": f"Bearer {keys[0]}"} if keys else {},
        timeout=PATIENCE_S,
        limits=httpx.Limits(max_connections=None),
        trust_env=False,
        verify=False,  # there is no TLS here, and loading the certificates is slow
    )


@contextmanager
def serve(ready=None, *, api_keys=(), **settings):
    """Yields an httpx client. A setting that stops start-up raises its ConfigError here.

        with serve(backends={"jev": {"fallback": "lexical"}}, enabled_backends=["jev"]) as client:
        with serve({"stub": Stub(BackendSettings(), Resources())}, deadline_ms=50) as client:

    `settings` are the TOML file's keys. `ready` maps names to backend objects, which bring their
    own settings; unless `enabled_backends` says otherwise they are what is on, the first as the
    default. With neither, the usual backends load, `semantic` and its encoder among them.
    """
    if ready:
        settings.setdefault("enabled_backends", list(ready))
    checked = validated(Settings, settings)
    app = build_app(checked, api_keys, ready or {})
    config = uvicorn_config(lambda: app, checked)
    config.timeout_lame_duck, config.timeout_graceful_shutdown = 0, 1
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started or not thread.is_alive(), "the server")
            assert server.started
            summing = keeping_sums(lambda: checked) if checked.state else nullcontext()
            with summing, client_for(port, api_keys) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(PATIENCE_S)


@dataclass
class Service:
    client: httpx.Client
    process: subprocess.Popen
    log_path: Path

    @property
    def url(self):
        return str(self.client.base_url)

    def log(self):
        return self.log_path.read_text()

    def is_ready(self):
        assert self.process.poll() is None, f"nextrank serve exited:\n{self.log()}"
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").is_success
        return False


@contextmanager
def serve_process(*arguments, env=None):
    """Runs `nextrank serve ARGUMENTS` with `env` added, and yields a Service once it is ready."""
    port, env = free_port(), {**os.environ, **(env or {})}
    keys = [key for key in env.get("NEXTRANK_API_KEYS", "").split(",") if key]
    command = [sys.executable, "-m", "nextrank", "serve", "--port", str(port), *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder, client_for(port, keys) as client:
        log_path = Path(folder) / "log"
        with log_path.open("w") as log:
            process = subprocess.Popen(
                command, env=env | {"TMPDIR": folder}, stdout=log, stderr=log, process_group=0
            )
        try:
            service = Service(client, process, log_path)
            wait_until(service.is_ready, "nextrank serve")
            yield service
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
