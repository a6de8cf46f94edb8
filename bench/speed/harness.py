"""What the speed benchmarks share: servers as subprocesses, request bodies and interleaved timing.

with empty_route() as floor, nextrank("--bundle", "bundle") as service:
    times = interleave({"floor": floor.caller(bodies), "fusion": service.caller(bodies)}, 1000)
print_ratios(times, "floor")
"""

import argparse
import gzip
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil

BLOCK = 200
CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
KEY = "benchmark-key"
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}


@dataclass
class Server:
    port: int
    process: subprocess.Popen
    start_s: float = 0.0

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children()]

    def cpu_seconds(self):
        return sum(sum(each.cpu_times()[:2]) for each in self.processes())

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)

    def get(self, path):
        with closing(self.connect()) as connection:
            connection.request("GET", path, headers=HEADERS)
            return _body(connection.getresponse())

    def caller(self, bodies, path="/rerank"):
        """A function that posts the next body over one kept-alive connection, and expects a 200."""
        connection, upcoming = self.connect(), cycle(bodies)

        def call():
            connection.request("POST", path, next(upcoming), HEADERS)
            return _body(connection.getresponse())

        return call


@contextmanager
def running(command, env=None, ready_path="/readyz"):
    """Runs `command --port N` until the block ends. Its output goes to a file, as in production."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            env=os.environ | (env or {}),
            stdout=log,
            stderr=log,
        )
        try:
            server, started = Server(port, process), time.perf_counter()
            while not _answers(server, ready_path):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"The server did not start:\n{log.read()}")
                time.sleep(0.1)
            server.start_s = time.perf_counter() - started
            yield server
        finally:
            process.terminate()
            process.wait()


def nextrank(*arguments, env=None):
    """`nextrank serve`, with keys, metrics and logs on."""
    command = [sys.executable, "-m", "nextrank", "serve", *arguments]
    return running(command, {"NEXTRANK_API_KEYS": KEY, **(env or {})})


def parser(doc):
    """With the options that most benchmarks share."""
    made = argparse.ArgumentParser(description=doc.splitlines()[0])
    made.add_argument("--bundle", required=True, type=Path)
    made.add_argument("--cases", type=Path, help="by default, the bundle's own")
    return made


def requests_of(options, k=200):
    return read_requests(options.cases or min(options.bundle.glob("cases/*.jsonl*")), k)


def pin(server):
    """Gives a server one core and this process another, where the system allows."""
    if len(CORES) > 1:
        for process in server.processes():
            for thread in process.threads():
                os.sched_setaffinity(thread.id, CORES[:1])
        os.sched_setaffinity(0, CORES[-1:])


def empty_route():
    app = ["--app-dir", Path(__file__).parent, "empty_route:app"]
    options = ["--no-access-log", "--timeout-keep-alive", "600"]
    return running([sys.executable, "-m", "uvicorn", *app, *options])


def read_requests(cases, k=200, users=500):
    """The first users of a cases file, as requests by id with the retriever's top `k`."""

    def ids(items):
        return [str(item["id"] if isinstance(item, dict) else item) for item in items]

    with (gzip.open if str(cases).endswith(".gz") else open)(cases, "rb") as lines:
        return [
            {"history": ids(case["history"]), "candidates": ids(case["retrieved"][:k])}
            for case in map(json.loads, islice(lines, users))
        ]


def encode(requests, **fields):
    return [json.dumps(request | fields).encode() for request in requests]


def interleave(calls, rounds, warm_up=BLOCK):
    """Seconds per call, by name. They take turns in blocks, so that each is timed warm."""
    times, block = {name: [] for name in calls}, min(BLOCK, max(rounds // 5, 1))
    for size in [warm_up, *(min(block, rounds - done) for done in range(0, rounds, block))]:
        for name, call in calls.items():
            for _ in range(size):
                started = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - started)
    return {name: np.array(seconds[warm_up:]) for name, seconds in times.items()}


def block_medians(seconds):
    return np.array(
        [np.median(part) for part in np.array_split(seconds, len(seconds) // BLOCK or 1)]
    )


def print_ratios(times, floor):
    """Each block is set against the floor's in the same round, as a machine's speed drifts."""
    print(f"{'':<16}{'p50 ms':>9}{'p99 ms':>9}{'p50 / ' + floor:>22}")
    for name, seconds in times.items():
        p50, p99 = np.percentile(seconds, [50, 99])
        ratio = np.median(block_medians(seconds) / block_medians(times[floor]))
        print(f"{name:<16}{p50 * 1000:>9.2f}{p99 * 1000:>9.2f}{ratio:>22.2f}")


def _answers(server, path):
    with suppress(OSError, RuntimeError):
        server.get(path)
        return True
    return False


def _body(response):
    body = response.read()
    if response.status != 200:
        raise RuntimeError(f"HTTP {response.status}: {body[:500]!r}")
    return body
