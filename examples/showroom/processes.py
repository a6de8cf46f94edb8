"""Runs the `nextrank` commands that make the shop, with their output in a log."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx

NEXTRANK = [sys.executable, "-m", "nextrank"]


class CommandError(Exception):
    """A command has failed. The message ends with the last lines of its log."""

    def __init__(self, command, log):
        ending = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
        super().__init__(f"`nextrank {command}` failed. This is the end of {log}:\n{ending}")


def run(log, *arguments):
    with _started(log, arguments) as process:
        if process.wait():
            raise CommandError(arguments[0], log)


@contextmanager
def private_service(log, *flags):
    """Yield a client of a service on a free port, so that nobody sees a half-made shop."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        _started(log, ["serve", "--port", port, *flags]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        while not _is_ready(client):
            if process.poll() is not None:
                raise CommandError("serve", log)
            time.sleep(0.1)
        yield client


@contextmanager
def _started(log, arguments):
    # The user's keys, store and limits are for the service that they will see, and for no other.
    environment = {name: v for name, v in os.environ.items() if not name.startswith("NEXTRANK_")}
    # A model this small gains nothing from more threads, and on a busy machine it loses much.
    environment |= {"OMP_NUM_THREADS": "1", "NEXTRANK_LOG_LEVEL": "warning"}
    with log.open("a") as output:
        command = [*NEXTRANK, *map(str, arguments)]
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def _is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False
