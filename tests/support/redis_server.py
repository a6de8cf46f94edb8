"""A real redis-server, with the settings that compose and Kubernetes give it."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.deploy.tools import DEPLOY
from tests.support.server import free_port, wait_until

SETTINGS = DEPLOY / "kubernetes" / "base" / "redis.conf"


class RedisServer:
    def __init__(self, folder):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0))
        self.start()

    def start(self):
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder]
        self.process = subprocess.Popen(
            ["redis-server", SETTINGS, *place], stdout=subprocess.DEVNULL
        )
        wait_until(self._answers, "redis-server")

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def setting(self, name, value):
        usual = self.client.config_get(name)[name]
        self.client.config_set(name, value)
        try:
            yield
        finally:
            self.client.config_set(name, usual)

    def _answers(self):
        assert self.process.poll() is None, "redis-server exited"
        with suppress(redis.RedisError):
            return self.client.ping()
        return False
