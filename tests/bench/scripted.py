"""A stand-in service whose every answer a test can script, and made-up cases for it."""

import json
import random
import socket
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from nextrank.data.case_lines import id_in
from nextrank_bench.runner import execute
from nextrank_bench.settings import CasesSource, RunSettings


def made_up_cases(users=40, depth=30, seed=0):
    """User n's target is `t<n>`. The retriever misses it for every fifth user."""
    rng = random.Random(seed)
    cases = []
    for user in range(users):
        retrieved = [f"i{number}" for number in rng.sample(range(10 * depth), depth)]
        if user % 5:
            retrieved[rng.randrange(depth)] = f"t{user}"
        history = [f"h{user}-{step}" for step in range(1 + user % 12)]
        cases.append(
            {
                "user_id": f"u{user}",
                "history": history,
                "target": f"t{user}",
                "retrieved": retrieved,
            }
        )
    return cases


def write_cases(path, cases):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(case) + "\n" for case in cases), encoding="utf-8")
    return path


def write_export(folder, arms=("old", "new"), scenario="home"):
    """Write what `nextrank export` would for a split whose second arm gets more clicks."""
    rng, shown = random.Random(0), ["a", "b", "c", "d"]
    rankings = [
        {
            "ranking_id": f"r{n}",
            "time": 1_700_000_000 + 1000 * n,
            "user_id": f"u{n}",
            "scenario": scenario,
            "arm": arms[n % 2],
            "split": dict.fromkeys(arms, 0.5),
            "backend": arms[n % 2],
            "bundle": "shop@1",
            "fallback": None,
            "latency_ms": 2.0,
            "cost_usd": None,
            "shown": shown,
            "targets": shown[: rng.randrange(2 + n % 2)],
            "shadow_of": None,
        }
        for n in range(2000)
    ]
    purchases = [
        {"user_id": row["user_id"], "item_id": "a", "time": row["time"] + 1, "type": "purchase"}
        for row in rankings
        if rng.random() < 0.3
    ]
    write_cases(folder / "rankings.jsonl", rankings)
    write_cases(folder / "events.jsonl", purchases)
    return folder


def replay(url, files, folder, backends, **settings):
    sources = [CasesSource.named(file) for file in (files if isinstance(files, list) else [files])]
    given = {"backends": backends, "k": [20], **settings}  # an empty list asks for the default
    given = {name: value for name, value in given.items() if value != []}
    return execute(RunSettings(url=url, cases=sources, **given), folder)


def row_of(run, backend, **match):
    wanted = {"backend": backend, **match}
    [row] = [row for row in run.summary.rows if wanted.items() <= row.items()]
    return row


def oracle(ids):
    return [float(id.startswith("t")) for id in ids]


def hashed(ids):
    return [zlib.crc32(id.encode()) for id in ids]


def by_position(ids):
    return [-place for place in range(len(ids))]


class Service:
    """`tamper(request, answer)` may return a status and a body to send in the answer's place."""

    def __init__(self, **scorers):
        self.scorers = scorers
        self.listed = {name: {"name": name, "type": "stub", "model": "m1"} for name in scorers}
        self.bundle = None
        self.cost = None
        self.tamper = lambda request, answer: None
        self.requests = []
        self.about = {}  # more for /backends. With `scenarios`, it is a service that knows time
        self.keeps_alive, self.closed = True, 0
        self.posted = []  # every POST, as its route and body

    def describe(self):
        return 200, {"backends": list(self.listed.values()), "bundle": self.bundle, **self.about}

    def post(self, route, body):
        self.posted.append((route, body))
        if route == "/events":
            self.about["state"] = {"last_event_time": body["events"][-1]["time"]}
            return 200, {"accepted": len(body["events"]), "duplicates": 0}
        return (200, {}) if body.get("record") else self.rerank(body)

    def rerank(self, request):
        self.requests.append(request)
        name = request["backend"]
        ids = [id_in(item) for item in request["candidates"]]
        scores = self.scorers[name](ids)
        order = sorted(range(len(ids)), key=lambda i: (scores[i] is None, -(scores[i] or 0)))
        answer = {
            "backend": name,
            "model": self.listed[name]["model"],
            "results": [{"id": ids[i], "index": i, "score": scores[i]} for i in order],
            "usage": self.cost and {"input_tokens": 9, "output_tokens": 1, "cost_usd": self.cost},
            "timing_ms": {"total": 0.3, "backend": 0.25, "retries": 0},
        }
        return self.tamper(request, answer) or (200, answer)


@contextmanager
def serving(service):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            if self.path.startswith("/items?"):
                self.reply(200, {"items": []})
            else:
                self.reply(*(service.describe() if self.path == "/backends" else (404, {})))

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            self.reply(*service.post(self.path, json.loads(body)))

        def reply(self, status, body):
            if status is None:
                self.close_connection = True
                return
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)
            if not service.keeps_alive:
                self.connection.shutdown(socket.SHUT_WR)
                service.closed += 1

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        service.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield service
        finally:
            server.shutdown()
