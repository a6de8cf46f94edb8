"""A real redis-server, with the settings that the docs ask for."""

import shutil
import subprocess
from contextlib import suppress

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.server import free_port, wait_until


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
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self.process = subprocess.Popen(
            ["redis-server", *place, *durable], stdout=subprocess.DEVNULL
        )
        wait_until(self._answers, "redis-server")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, "redis-server exited"
        with suppress(redis.RedisError):
            return self.client.ping()
        return False
