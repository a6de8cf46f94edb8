"""Whether any request is lost while a bundle is swapped or a replica stops. Exits with 1 if so.

    python bench/speed/continuity.py swap --bundle DIR --cases FILE
    python bench/speed/continuity.py replica --bundle DIR --cases FILE

`swap` gives two workers a damaged bundle and then a good one. `replica` puts two replicas behind
deploy/nginx.conf and stops one, first with SIGTERM and then, on a new pair, with SIGKILL. Callers
keep their connections alive and never retry.
"""

import argparse
import http.client
import json
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import harness
import psutil

from nextrank.bundle import Bundle
from nextrank.bundle.writing import BundleWriter

NGINX_SITE = Path(__file__).parents[2] / "deploy" / "nginx.conf"
NGINX_MAIN = """daemon off; master_process off; pid nginx.pid; events {}
http { access_log off; client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
       uwsgi_temp_path uwsgi; scgi_temp_path scgi; include site.conf; }"""
CALLERS = 8
PAUSE_S = 0.02
SETTLE_S = 2
PATIENCE_S = 120


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > give_up:
            sys.exit(f"Gave up after {PATIENCE_S} s.")
        time.sleep(0.05)


def keep_calling(server, bodies, outcomes, stop):
    call = server.caller(bodies)
    while not stop.wait(PAUSE_S):
        started = time.perf_counter()
        try:
            outcome = json.loads(call())["model"]
        except (OSError, RuntimeError, http.client.HTTPException):
            outcome, call = "lost", server.caller(bodies)
        outcomes.append((outcome, time.perf_counter() - started))


def under_load(name, server, bodies, event):
    """Runs `event` in the middle of steady load, and returns the count of each outcome."""
    outcomes, stop = [], threading.Event()
    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [
            pool.submit(keep_calling, server, bodies, outcomes, stop) for _ in range(CALLERS)
        ]
        try:
            time.sleep(SETTLE_S)
            event()
            time.sleep(SETTLE_S)
        finally:
            stop.set()
    for caller in callers:
        caller.result()
    counts = Counter(outcome for outcome, _ in outcomes)
    slowest_ms = max(seconds for _, seconds in outcomes) * 1000
    models = ", ".join(f"{model} {count}" for model, count in counts.items() if model != "lost")
    print(f"{name:<18}{len(outcomes):>9}{counts['lost']:>6}{slowest_ms:>12.0f}  {models}")
    return counts


def renamed_copy(bundle, destination):
    manifest = Bundle(shutil.copytree(bundle, destination)).manifest
    manifest.name = destination.name
    BundleWriter(destination, destination).finish(manifest)
    return destination


def swap(options, bodies, folder):
    old, damaged, new = (renamed_copy(options.bundle, folder / n) for n in ("old", "bad", "new"))
    (damaged / "catalog.jsonl").write_text("cut short")
    (current := folder / "current").symlink_to(old)
    arguments = ["--bundle", current, "--backends", options.backend, "--workers", 2]
    with harness.nextrank(*arguments) as service:
        supervisor = psutil.Process(service.process.pid)

        def workers():
            found = set()
            for child in supervisor.children():
                with suppress(psutil.NoSuchProcess):
                    found |= {child.pid} if "spawn_main" in " ".join(child.cmdline()) else set()
            return found

        def offer(bundle, is_over):
            current.unlink()
            current.symlink_to(bundle)
            supervisor.send_signal(signal.SIGHUP)
            wait_until(lambda: workers() - first)
            wait_until(is_over)

        def offer_damaged():
            offer(damaged, lambda: workers() == first)

        def offer_new():
            offer(new, lambda: not workers() & first)

        first = workers()
        yield under_load("damaged bundle", service, bodies, offer_damaged)
        yield under_load("new bundle", service, bodies, offer_new)


@contextmanager
def nginx(folder, replicas):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    site = NGINX_SITE.read_text().replace("listen 8080", f"listen 127.0.0.1:{port}")
    for number, replica in enumerate(replicas, 1):
        site = site.replace(f"nextrank-{number}:8000", f"127.0.0.1:{replica.port}")
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(NGINX_MAIN)
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as proxy:
        try:
            wait_until((folder / "nginx.pid").exists)  # written once it listens
            yield harness.Server(port, proxy)
        finally:
            proxy.terminate()


def stop_one_replica(how, options, bodies, folder):
    arguments = ["--bundle", options.bundle, "--backends", options.backend]
    with (
        harness.nextrank(*arguments) as leaving,
        harness.nextrank(*arguments) as staying,
        nginx(folder, [leaving, staying]) as proxy,
    ):

        def stop():
            if b"nextrank_requests_total{" not in leaving.get("/metrics"):
                sys.exit("The replica to be stopped was getting no requests.")
            supervisor = psutil.Process(leaving.process.pid)
            for process in [supervisor, *(supervisor.children() if how == signal.SIGKILL else [])]:
                process.send_signal(how)
            leaving.process.wait(PATIENCE_S)

        return under_load(f"replica, {how.name}", proxy, bodies, stop)


def replica(options, bodies, folder):
    if not shutil.which("nginx"):
        sys.exit("nginx is not on PATH.")
    for how in (signal.SIGTERM, signal.SIGKILL):
        yield stop_one_replica(how, options, bodies, folder)


def main():
    events = {"swap": swap, "replica": replica}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("event", choices=events)
    parser.add_argument("--bundle", required=True)
    parser.add_argument("--cases", required=True)
    parser.add_argument("--backend", default="fusion")
    options = parser.parse_args()
    bodies = harness.encode(harness.read_requests(options.cases), fallback=False)
    print(f"{'':<18}{'requests':>9}{'lost':>6}{'slowest ms':>12}  answered by")
    with tempfile.TemporaryDirectory() as folder:
        counts = sum(events[options.event](options, bodies, Path(folder)), Counter())
    sys.exit(1 if counts["lost"] else 0)


if __name__ == "__main__":
    main()
