"""Replays a cases file at a fixed rate, and exits with 1 if an objective is missed.

    locust -f bench/locustfile.py --headless -H http://127.0.0.1:8000 -u 50 -r 50 -t 1m \
        --cases examples/cases.jsonl --backends semantic:9,lexical:1 --k 10,20 --rate 100

It imports nothing of nextrank, so that it runs in locust's own image.
"""

import gzip
import json
import logging
import os
import random
import time
import zlib
from argparse import ArgumentTypeError
from dataclasses import dataclass
from itertools import count, cycle, islice
from math import inf

import gevent
from locust import FastHttpUser, events, task
from locust.runners import MasterRunner, WorkerRunner

PREPARED_REQUESTS = 2000  # encoded before the run, to leave the CPU to sending them


def amount(text):
    if not 0 <= float(text) < inf:
        raise ArgumentTypeError(f"{text} must be a number, 0 or more")
    return float(text)


@events.init_command_line_parser.add_listener
def add_options(parser):
    def add(flag, default, meaning, kind=str):
        variable = "LOCUST_" + flag[2:].upper().replace("-", "_")
        parser.add_argument(flag, default=default, help=meaning, type=kind, env_var=variable)

    add("--cases", "", "A cases file, gzipped or not.")
    add("--backends", "", "A mix such as fusion:9,semantic:1. Empty: the service's default.")
    add("--k", "20", "A mix of candidate counts, such as 20:3,200:1.")
    add("--rate", 50.0, "Requests a second from each process; 0 is as fast as possible.", amount)
    add("--max-p99-ms", 250.0, "The objective for each backend and K.", amount)
    add("--max-error-rate", 0.001, "The share of each that may fail or fall back.", amount)


@dataclass(frozen=True)
class Request:
    name: str
    body: bytes
    ids: list[str]


def weighted(mix):
    """`a:3,b` gives {"a": 3, "b": 1}. The last colon counts, and only before a number."""
    weights = {}
    for part in filter(None, map(str.strip, mix.split(","))):
        name, _, weight = part.rpartition(":")
        is_weighted = name and weight.strip().replace(".", "", 1).isdecimal()
        weights[name.strip() if is_weighted else part] = float(weight) if is_weighted else 1
    return weights


def item_id(item):
    if not isinstance(item, dict):
        return str(item)
    return item["title"] if item.get("id") in (None, "") else str(item["id"])


def read_cases(path):
    cases = []
    opener = gzip.open if path.lower().endswith(".gz") else open
    with opener(path, "rt", encoding="utf-8-sig") as lines:
        for line in islice(filter(str.strip, lines), PREPARED_REQUESTS):
            try:
                case = json.loads(line)
                cases.append((case["history"], {item_id(each): each for each in case["retrieved"]}))
            except (ValueError, KeyError, TypeError, RecursionError):
                raise ValueError(
                    f"case {len(cases) + 1} of {path} is not JSON with `history` and `retrieved`"
                ) from None
    if not cases:
        raise ValueError(f"{path} holds no cases")
    return cases


def prepare(options):
    if not options.cases:
        raise ValueError("--cases is required")
    backends, sizes = weighted(options.backends) or {"": 1}, weighted(options.k)
    if not sizes or not all(k.isdecimal() and int(k) for k in sizes):
        raise ValueError("--k takes counts such as 20,200 or 20:3,200:1")
    cases, chooser, requests = read_cases(options.cases), random.Random(0), []
    if max(map(int, sizes)) > (longest := max(len(retrieved) for _, retrieved in cases)):
        raise ValueError(f"--k is more than the {longest} items that these cases retrieve")
    for history, retrieved in islice(cycle(cases), PREPARED_REQUESTS):
        [backend], [k] = (chooser.choices([*mix], [*mix.values()]) for mix in (backends, sizes))
        top = dict(islice(retrieved.items(), int(k)))
        body = {"history": history, "candidates": [*top.values()]}
        body |= {"backend": backend} if backend else {}
        requests.append(Request(f"{backend or 'default'} K={k}", json.dumps(body).encode(), [*top]))
    return requests


def fault_in(answer, request):
    if fallback := answer.get("fallback"):
        return f"fell back: {fallback['reason']}"
    results = answer["results"]
    returned = {result["index"]: result["id"] for result in results}
    if len(results) != len(request.ids) or returned != dict(enumerate(request.ids)):
        return "the results are not the candidates, once each"
    scores = [-inf if result["score"] is None else result["score"] for result in results]
    if scores != sorted(scores, reverse=True):
        return "the results are not best first"
    if scores and scores[0] == -inf:
        return "no candidate was scored"
    return None


class Caller(FastHttpUser):
    """Users share one timetable, so their number only limits how many requests are open."""

    requests = timetable = None

    def on_start(self):
        key = os.environ.get("NEXTRANK_API_KEYS", "").split(",")[0].strip()
        self.headers = {"Content-Type": "application/json"}
        self.headers |= {"Authorization": f"Bearer {key}"} if key else {}

    @task
    def rerank(self):
        late_s, request = self.wait_for_turn(), next(Caller.requests)
        with self.client.post(
            "/rerank", request.body, name=request.name, headers=self.headers, catch_response=True
        ) as response:
            # Otherwise a stalled service would hold back the very requests that show the stall.
            response.request_meta["response_time"] += late_s * 1000
            if response.status_code != 200:
                response.failure(f"HTTP {response.status_code or 'connection failed'}")
                return
            try:
                fault = fault_in(response.json(), request)
            except (ValueError, KeyError, TypeError, AttributeError):
                fault = "the answer is not a ranking"
            if fault:
                response.failure(fault)

    def wait_for_turn(self):
        """Returns how overdue the request already is."""
        if not (rate := self.environment.parsed_options.rate):
            return 0
        Caller.timetable = Caller.timetable or count(time.monotonic(), 1 / rate)
        early_s = next(Caller.timetable) - time.monotonic()
        time.sleep(max(early_s, 0))
        return max(-early_s, 0)


@events.init.add_listener
def set_the_clock(**_):
    """gevent's has stood still through the imports, which would count against --run-time."""
    gevent.get_hub().loop.update_now()


@events.test_start.add_listener
def start(environment, **_):
    if isinstance(environment.runner, MasterRunner):
        return
    try:
        Caller.requests, Caller.timetable = cycle(prepare(environment.parsed_options)), None
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise SystemExit(f"Cannot start the load test: {error}") from None


@events.quitting.add_listener
def judge(environment, **_):
    if isinstance(environment.runner, WorkerRunner):
        return
    options, missed = environment.parsed_options, []
    rows = [row for row in environment.stats.entries.values() if row.num_requests]
    for row in rows:
        if (p99 := row.get_response_time_percentile(0.99)) > options.max_p99_ms:
            missed.append(f"{row.name}: p99 is {p99} ms, over {options.max_p99_ms:g}")
        if row.fail_ratio > options.max_error_rate:
            missed.append(f"{row.name}: {row.num_failures} of {row.num_requests} requests failed")
    if not rows:
        missed.append("no request finished")
    for objective in missed:
        logging.error("Missed: %s", objective)
    environment.process_exit_code = 1 if missed or environment.runner.exceptions else 0
