"""What the benchmarks of live state share: empty stores, and a service that takes writes."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import harness

REDIS_CONF = Path(__file__).parents[2] / "deploy/kubernetes/base/redis.conf"


@contextmanager
def empty_state(kind):
    """Yields what `--state` takes. Redis runs with the settings that deploy/ ships."""
    with tempfile.TemporaryDirectory() as folder:
        if kind == "sqlite":
            yield folder
            return
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        place = ["--bind", "127.0.0.1", "--port", str(port), "--dir", folder]
        server = subprocess.Popen(["redis-server", REDIS_CONF, *place], stdout=subprocess.DEVNULL)
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.05)
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.terminate()
            server.wait()


def service(state, *arguments):
    return harness.nextrank("--state", state, *arguments, env={"NEXTRANK_WRITE_KEYS": harness.KEY})


def post(server, path, **body):
    """On a new connection, so that any worker may answer."""
    with closing(server.connect()) as connection:
        connection.request("POST", path, json.dumps(body).encode(), harness.HEADERS)
        response = connection.getresponse()
        answer = json.loads(response.read())
    if response.status != 200:
        raise RuntimeError(f"HTTP {response.status}: {answer}")
    return answer


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
