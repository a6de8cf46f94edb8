"""Ordinary requests, /healthz and the worker's memory beside slow work and ill-behaved callers.

    python bench/speed/floods.py --bundle DIR

Each row disturbs the service from another process, while this one sends ordinary requests one after
another and asks /healthz on a new connection now and then. It reads the worker's memory from /proc.
"""

import json
import random
import resource
import socket
import string
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import harness
import numpy as np
from traffic import HEAD

MIB = 2**20
STALL_S = 2


def connect(port):
    return socket.create_connection(("127.0.0.1", port), 60)


def post(port, body):
    with closing(harness.Server(port, None).connect()) as connection:
        connection.request("POST", "/rerank", body, harness.HEADERS)
        return connection.getresponse().status


def unseen_texts(port, request):
    def word():
        return "".join(random.choices(string.ascii_lowercase, k=4))

    titles = [f"Wireless game controller with charging dock, {word()} {word()}" for _ in range(600)]
    return post(port, json.dumps(request | {"candidates": [{"title": each} for each in titles]}))


def nested_lists(port, request):
    return post(port, b'{"history": [], "candidates": [' + b"[[[[[[[[]]]]]]]]," * 490_000 + b"0]}")


def countless_numbers(port, request):
    """Just under `max_body_values`, so it is decoded."""
    return post(port, b'{"history": [], "candidates": [' + b"0.12345," * 999_000 + b"0]}")


def countless_lists(port, request):
    """As many as are decoded in the worker itself."""
    return post(port, b'{"history": [], "candidates": [' + b"[],".ljust(335) * 24_900 + b"0]}")


def large_bodies(port, request):
    notes = [{"id": item, "note": "x" * 40_000} for item in request["candidates"]]
    body = json.dumps(request | {"candidates": notes}).encode()
    with ThreadPoolExecutor(48) as callers:
        return sorted(set(callers.map(lambda _: post(port, body), range(48))))


def endless_headers(port, request):
    with connect(port) as connection:
        with suppress(OSError):
            connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ")
            for _ in range(500):
                connection.sendall(b"x" * MIB)
        return int(connection.recv(12)[9:])


def stall(port, count, start):
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(connect(port)).sendall(start)
        time.sleep(STALL_S)


def stalled_uploads(port, request):
    stall(port, 50, HEAD % (8 * MIB) + b" " * 7 * MIB)


def stalled_connections(port, request):
    """Each holds as much as it can without being refused."""
    head = (HEAD % 65_000).replace(b"Host", b"Cookie: " + b"x" * 60_000 + b"\r\nHost")
    count = min(5000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 200)
    stall(port, count, head + b" " * 64_000)


def all_at_once(port, request):
    with ThreadPoolExecutor(len(SINGLY)) as threads:
        for running in [threads.submit(each, port, request) for each in SINGLY.values()]:
            # At the limit on connections, those that are slow to send are closed.
            with suppress(OSError, ValueError):
                running.result()


SINGLY = {
    "600 unseen texts": unseen_texts,
    "8 MiB of nested lists": nested_lists,
    "8 MiB of numbers": countless_numbers,
    "8 MiB of spaced lists": countless_lists,
    "48 bodies of 7.6 MiB": large_bodies,
    "500 MiB of headers": endless_headers,
    "50 stalled uploads": stalled_uploads,
    "5,000 stalled connections": stalled_connections,
}


def timed(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def peak_mb(worker):
    """Since the last call, with the process that reads dense bodies."""
    total = 0
    for process in (worker, *worker.children()):
        status = Path(f"/proc/{process.pid}/status").read_text()
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        total += int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return total


def main():
    options = harness.parser(__doc__).parse_args()
    requests = harness.requests_of(options)
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with (
        harness.nextrank("--bundle", options.bundle, "--backends", "fusion") as service,
        ProcessPoolExecutor(1) as other,
    ):
        other.submit(int).result()  # forks before any connection is open
        worker = max(service.processes(), key=lambda each: each.memory_info().rss)
        call = service.caller(harness.encode(requests, fallback=False))
        median = np.median([timed(call) for _ in range(1000)])
        print(f"Alone: a median of {median * 1000:.2f} ms, in {peak_mb(worker):.0f} MB.")
        print(f"{'':<27}{'seconds':>8}{'slowest, in medians':>21}{'/healthz ms':>13}{'peak MB':>9}")
        for name, disturb in (SINGLY | {"all at once": all_at_once}).items():
            waits, probes, started = [], [], time.perf_counter()
            running = other.submit(disturb, service.port, requests[0])
            while not running.done():
                waits += [timed(call) for _ in range(10)]
                probes.append(timed(service.get, "/healthz"))
            print(
                f"{name:<27}{time.perf_counter() - started:>8.1f}{max(waits) / median:>21.0f}"
                f"{max(probes) * 1000:>13.0f}{peak_mb(worker):>9.0f}  {running.result() or ''}",
                flush=True,
            )


if __name__ == "__main__":
    main()
