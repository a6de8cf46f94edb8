"""Breaks a real store and two replicas under traffic, and checks what live state promises.

    python bench/experiments/faults.py --bundle DIR [--stores sqlite redis valkey] [--rounds 3]

A round has every fault once, in an order that the seed decides. Callers post events and items,
erase users and rank throughout, and retry a write until it is acknowledged. After each fault:

- every acknowledged write is stored once, but for those that a restore or a rewind undid;
- no erased user has an event or a ranking, nor was seen with one during the fault;
- both replicas come to answer as a service does that has just started.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import stores
from threadpoolctl import threadpool_limits

import nextrank
from nextrank.bundle import Bundle
from nextrank.live.backup import back_up, restore
from nextrank.live.export import export
from nextrank.settings import Settings

sys.path.append(str(Path(__file__).parents[1] / "speed"))
import harness

USERS, NEW_ITEMS, PROBED_USERS = 200, 40, 6
BACKENDS = ["fusion", "trending"]


class Replicas:
    def __init__(self, bundle, state):
        self._arguments = ["--bundle", bundle, "--state", state, "--backends", ",".join(BACKENDS)]
        self._stacks, self.servers = [ExitStack(), ExitStack()], [None, None]
        self.http = httpx.Client(headers=harness.HEADERS, timeout=30)
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._start, range(2)))

    def request(self, at, method, path, **options):
        return self.http.request(
            method, f"http://127.0.0.1:{self.servers[at].port}{path}", **options
        )

    def workers(self):
        return [each for server in self.servers for each in server.processes()[1:]]

    def kill_replica(self, at, pause_s):
        for process in self.servers[at].processes():
            process.kill()
        self._stacks[at].close()
        self._start(at)

    def pause_replica(self, at, pause_s):
        for sent in (signal.SIGSTOP, signal.SIGCONT):
            for process in self.servers[at].processes():
                process.send_signal(sent)
            time.sleep(pause_s * (sent == signal.SIGSTOP))

    def close(self):
        self.http.close()
        with ThreadPoolExecutor() as pool:
            list(pool.map(ExitStack.close, self._stacks))

    def _start(self, at):
        service = harness.nextrank(*self._arguments, env={"NEXTRANK_WRITE_KEYS": harness.KEY})
        self.servers[at] = self._stacks[at].enter_context(service)


class Traffic:
    """Sends requests, and keeps a ledger of what the store must hold."""

    def __init__(self, replicas, bundle, seed, batch):
        self.replicas, self.answers, self.problems = replicas, Counter(), []
        self.events = []  # of acknowledged batches: when last sent, when answered, and the events
        self.items = {}  # each one's last acknowledged change: the same times, and its stock
        self.erased = {}  # when each user's erasure was acknowledged
        self.ids = [*bundle.items.ids[:100], *(f"new-{n}" for n in range(NEW_ITEMS))]
        self._titles = [bundle.items.text(row).title or "plain" for row in range(20)]
        self._batch, self._numbers, self._doomed = batch, count(), []
        callers = (self._post_dated, self._post_undated, self._change_item, self._erase, self._rank)
        self._callers = [(each, random.Random(f"{seed} {each.__name__}")) for each in callers]

    def during(self, fault):
        """Run the fault under traffic, and return the seconds that writes then took to succeed."""
        stopping, self._fault_began = threading.Event(), time.time()

        def keep_calling(caller, rng):
            while not stopping.wait(0.02):
                caller(rng)

        with ThreadPoolExecutor(len(self._callers)) as pool:
            callers = [pool.submit(keep_calling, *each) for each in self._callers]
            try:
                time.sleep(0.2)
                fault()
                healed = time.monotonic()
                for at in range(2):
                    self._post_dated(random.Random(), at)
                seconds = time.monotonic() - healed
            finally:
                stopping.set()
        for caller in callers:
            caller.result()
        return seconds

    def _write(self, rng, method, path, at=None, **options):
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline:
            sent, replica = time.time(), rng.randrange(2) if at is None else at
            with suppress(httpx.TransportError):
                response = self.replicas.request(replica, method, path, **options)
                if response.status_code == 200:
                    return sent, time.time()
                assert response.status_code == 503, response.text
                self.answers[response.json()["code"]] += 1
            time.sleep(0.05)
        raise TimeoutError(f"{method} {path} was never acknowledged")

    def _dated(self, rng, users):
        start = time.time() - 1
        return [
            {"user_id": user, "item_id": rng.choice(self.ids), "time": round(start + n / 1e5, 6)}
            for n, user in enumerate(users)
        ]

    def _post_dated(self, rng, at=None):
        events = self._dated(rng, [f"user-{rng.randrange(USERS)}" for _ in range(self._batch)])
        times = self._write(rng, "POST", "/events", at, json={"events": events})
        self.events.append((*times, [tuple(event.values()) for event in events]))

    def _post_undated(self, rng):
        user = f"undated-{next(self._numbers)}"
        events = [{"user_id": user, "item_id": item} for item in rng.sample(self.ids, 3)]
        headers = {"Idempotency-Key": user}
        times = self._write(rng, "POST", "/events", json={"events": events}, headers=headers)
        self.events.append((*times, [(user, event["item_id"], None) for event in events]))

    def _change_item(self, rng):
        item, stock = {"id": rng.choice(self.ids[-NEW_ITEMS - 10 :])}, next(self._numbers)
        if rng.random() < 0.1:
            self.items[item["id"]] = *self._write(rng, "DELETE", f"/items/{item['id']}"), None
        elif item["id"] not in self.items or rng.random() < 0.5:
            body = {"items": [item | {"title": rng.choice(self._titles), "stock": stock}]}
            self.items[item["id"]] = *self._write(rng, "POST", "/items", json=body), stock
        else:
            # Without a title, a deleted item stays out. The outcome thus rests on the change before
            # too, and is unknown if a restore undoes that one.
            since, _, earlier = self.items[item["id"]]
            _, until = self._write(rng, "POST", "/items", json={"items": [item | {"stock": stock}]})
            self.items[item["id"]] = since, until, None if earlier is None else stock

    def _erase(self, rng):
        """A user lives for a while, so that copies hold them. A late event follows the erasure."""
        user = f"doomed-{next(self._numbers)}"
        events = self._dated(rng, [user] * 4)
        self._write(rng, "POST", "/events", json={"events": events[:3]})
        self._ask(rng, "POST", "/recommend", json={"user_id": user, "top_n": 3})
        self._doomed.append(events[3])
        if len(self._doomed) > 5:
            late = self._doomed.pop(0)
            _, erased_at = self._write(rng, "DELETE", f"/users/{late['user_id']}")
            self._write(rng, "POST", "/events", json={"events": [late]})
            self.erased[late["user_id"]] = erased_at
        time.sleep(0.1)

    def _rank(self, rng):
        body = {"user_id": f"user-{rng.randrange(USERS)}", "top_n": 5}
        if (response := self._ask(rng, "POST", "/recommend", json=body)) is not None:
            self.answers["ranked"] += 1
            if response.status_code != 200:
                self.problems.append(f"a ranking failed: {response.text}")
        if known := [user for user, at in list(self.erased.items()) if at < self._fault_began]:
            response = self._ask(rng, "GET", f"/users/{rng.choice(known)}")
            if response is not None and response.is_success and response.json()["stored_events"]:
                self.problems.append(f"an erased user was shown: {response.text}")

    def _ask(self, rng, method, path, **options):
        with suppress(httpx.TransportError):
            return self.replicas.request(rng.randrange(2), method, path, **options)
        return None


class Run:
    def __init__(self, store, replicas, bundle, folder, options):
        self._store, self._replicas, self._folder = store, replicas, folder
        self._bundle, self._pause_s = bundle, options.pause
        self._rng = random.Random(options.seed)
        self.traffic = Traffic(replicas, Bundle(bundle), options.seed, options.batch)
        self.faults = ["kill_replica", "pause_replica", "restore", "rewind", *store.faults]

    def round(self, skipped):
        """Yield each fault, and the seconds until writes worked and until the answers agreed."""
        faults = [fault for fault in self.faults if fault not in skipped]
        for fault in self._rng.sample(faults, len(faults)):
            undone = []
            writes_s = self.traffic.during(lambda: undone.extend(self._break(fault) or ()))  # noqa: B023
            agree_s = self._seconds_to_agree()
            self._check_ledger(*undone)
            assert not self.traffic.problems, (fault, self.traffic.problems[:3])
            yield fault, writes_s, agree_s

    def _break(self, fault):
        """If the store goes back to a copy, return when that was begun and when put in place."""
        state, file, began = self._store.state, self._folder / "backup.gz", time.time()
        if fault.endswith("replica"):
            return getattr(self._replicas, fault)(self._rng.randrange(2), self._pause_s)
        if fault not in ("restore", "rewind"):
            return getattr(self._store, fault)(self._replicas.workers(), self._pause_s)
        back_up(state, file) if fault == "restore" else self._store.snapshot()
        time.sleep(self._pause_s)
        restore(file, state) if fault == "restore" else self._store.rewind()
        return began, time.time()

    def _check_ledger(self, copied_from=0, replaced_until=0):
        traffic, out = self.traffic, self._folder / "export"

        def stays(entry):
            return entry[1] < copied_from or entry[0] > replaced_until

        traffic.events = list(filter(stays, traffic.events))
        traffic.items = {key: entry for key, entry in traffic.items.items() if stays(entry)}
        export(Settings(state=self._store.state), out, print)
        events, items, rankings = (
            list(map(json.loads, (out / f"{name}.jsonl").read_bytes().splitlines()))
            for name in ("events", "items", "rankings")
        )
        stored = Counter(
            (user, item, None if user.startswith("undated") else at)
            for user, item, at, *_ in map(dict.values, events)
        )
        stock = {item["item_id"]: item.get("stock") for item in items}
        found = {
            "lost": [each for *_, batch in traffic.events for each in batch if each not in stored],
            "doubled": [event for event, copies in stored.items() if copies > 1],
            "wrong items": [key for key, (*_, n) in traffic.items.items() if stock.get(key) != n],
            "returned": [row for row in events + rankings if row["user_id"] in traffic.erased],
        }
        traffic.problems += [(name, len(some), some[0]) for name, some in found.items() if some]

    def _seconds_to_agree(self, patience_s=30):
        """Time how long the replicas take to answer as a new service does, once traffic stops."""
        began, probes = time.monotonic(), self._probes()
        while True:
            seconds = time.monotonic() - began
            first, second = ([self._answer(at, *probe) for probe in probes] for at in range(2))
            differing = _differing(probes, first, second)
            if not (differing or (differing := _differing(probes, first, self._fresh(probes)))):
                return seconds
            if seconds > patience_s:
                self.traffic.problems.append(("the replicas disagree", differing[0]))
                return seconds

    def _probes(self):
        usual, ids = {"record": False, "time": time.time() + 5, "top_n": 30}, self.traffic.ids
        users = [*(f"user-{n}" for n in range(PROBED_USERS)), *list(self.traffic.erased)[-2:]]
        probes = [("recommend", {"user_id": user}) for user in users]
        probes += [("recommend", {"item_id": item}) for item in (ids[0], *ids[-3:])]
        probes += [("recommend", {"user_id": users[0], "retrieve": 30, "backend": "trending"})]
        probes += [
            ("rerank", {"user_id": users[0], "candidates": ids, "backend": b}) for b in BACKENDS
        ]
        return [(route, usual | body) for route, body in probes]

    def _answer(self, at, route, body):
        answer = self._replicas.request(at, "POST", f"/{route}", json=body).json()
        return [(each["id"], each["score"]) for each in answer["results"]]

    def _fresh(self, probes):
        settings = {"state": self._store.state, "enabled_backends": BACKENDS}
        with (
            nextrank.Reranker.load(self._bundle, **settings) as fresh,
            threadpool_limits(1, user_api="blas"),  # as a service has; more would round differently
        ):
            answers = [getattr(fresh, route)(**body) for route, body in probes]
        return [[(each.id, each.score) for each in answer.results] for answer in answers]


def _differing(probes, ours, theirs):
    def agree(one, other):
        ids, scores = zip(*(zip(*each, strict=True) for each in (one, other)), strict=True)
        return ids[0] == ids[1] and np.allclose(*np.array(scores, float), 1e-4, equal_nan=True)

    return [each for each in zip(probes, ours, theirs, strict=True) if not agree(*each[1:])]


def run(kind, options):
    """Return the seconds that each fault took to heal, and counts of what the callers got."""
    seconds = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as name,
        closing(stores.open_store(kind, Path(name))) as store,
        closing(Replicas(options.bundle, store.state)) as replicas,
    ):
        faults = Run(store, replicas, options.bundle, Path(name), options)
        for _ in range(options.rounds):
            for fault, *healing in faults.round(options.skip):
                seconds[fault].append(healing)
    traffic = faults.traffic
    kept = sum(len(batch) for *_, batch in traffic.events)
    return seconds, {"events checked": kept, "erased": len(traffic.erased), **traffic.answers}


def parse_arguments(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bundle", required=True, type=Path)
    parser.add_argument("--stores", nargs="+", default=["sqlite", "redis", "valkey"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--batch", type=int, default=300, help="events")
    parser.add_argument("--pause", type=float, default=1.5, help="seconds that a fault lasts")
    parser.add_argument("--skip", nargs="+", default=[], metavar="FAULT")
    return parser.parse_args(words)


def main():
    options = parse_arguments()
    print("| Store | Fault | Most seconds until writes work | And then until answers agree |")
    for kind in options.stores:
        seconds, counts = run(kind, options)
        for fault, (writes_s, agree_s) in ((k, np.max(v, axis=0)) for k, v in seconds.items()):
            print(f"| {kind} | {fault} | {writes_s:.1f} | {agree_s:.1f} |")
        print(f"{kind} kept every promise: {counts}", flush=True)


if __name__ == "__main__":
    main()
