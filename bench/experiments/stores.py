"""Real stores that `faults.py` can break. Each fault is a method that returns once it is healed.

A fault that takes the store back in time has two steps: `snapshot` and then `rewind`.
"""

import shutil
import signal
import socket
import socketserver
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

REDIS_CONF = Path(__file__).parents[2] / "deploy/kubernetes/base/redis.conf"
BEYOND_TIMEOUT_S = 3.5


def until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} did not come true")
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Sqlite:
    faults = ("pause_store", "fill")

    def __init__(self, folder):
        self._folder, self._copy = folder / "state", folder / "copy"
        self.state = str(self._folder)

    def pause_store(self, workers, pause_s):
        with closing(self._connect(self._folder)) as db:
            db.execute("BEGIN IMMEDIATE")
            time.sleep(BEYOND_TIMEOUT_S)

    def fill(self, workers, pause_s):
        for limit in (1, psutil.RLIM_INFINITY):
            for worker in workers:
                worker.rlimit(psutil.RLIMIT_FSIZE, (limit, psutil.RLIM_INFINITY))
            time.sleep(pause_s * (limit == 1))

    def snapshot(self):
        self._copy.mkdir()
        with closing(self._connect(self._folder)) as db, closing(self._connect(self._copy)) as copy:
            db.backup(copy)

    def rewind(self):
        old = self._folder.rename(self._folder.with_name("old"))
        self._copy.rename(self._folder)
        shutil.rmtree(old)

    def close(self):
        pass

    def _connect(self, folder):
        return sqlite3.connect(folder / "state.sqlite3", 30, isolation_level=None)


class Server:
    """Runs Redis or Valkey with the settings that deploy/ ships."""

    def __init__(self, program, folder, *flags):
        self.program, self.folder, self.port = program, folder, free_port()
        self.client = redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 0))
        folder.mkdir()
        self.start(*flags)

    def start(self, *flags):
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder]
        command = [self.program, REDIS_CONF, *place, "--repl-diskless-sync-delay", 0, *flags]
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def is_rewriting(self):
        found = self.client.info("persistence")
        return found["aof_rewrite_in_progress"] or found["aof_rewrite_scheduled"]

    def _answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()
        return False


class Endpoint(socketserver.ThreadingTCPServer):
    """Stands for a managed service's address: only new connections follow a failover."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as server:
            threading.Thread(target=_forward, args=(request, server), daemon=True).start()
            _forward(server, request)


def _forward(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Redis:
    faults = ("pause_store", "fill", "kill_store", "switch_over", "fail_over")

    def __init__(self, folder, program):
        self._folder, self._copy = folder, folder / "copy"
        self.primary = Server(program, folder / "0")
        self._servers, self._endpoint = [self.primary], Endpoint(self.primary.port)
        self.state = f"redis://127.0.0.1:{self._endpoint.server_address[1]}/0"

    def pause_store(self, workers, pause_s):
        with self.primary.paused():
            time.sleep(BEYOND_TIMEOUT_S)

    def fill(self, workers, pause_s):
        [limit] = self.primary.client.config_get("maxmemory").values()
        self.primary.client.config_set("maxmemory", 1)
        time.sleep(pause_s)
        self.primary.client.config_set("maxmemory", limit)

    def kill_store(self, workers, pause_s):
        self.primary.kill()
        time.sleep(pause_s)
        self.primary.start()

    def switch_over(self, workers, pause_s):
        """The old primary stays up as a replica, with its connections open."""
        replica = self._replica(pause_s)
        self.primary.client.execute_command("FAILOVER")
        until(lambda: replica.client.info("replication")["role"] == "master")
        self.primary, self._endpoint.port = replica, replica.port

    def fail_over(self, workers, pause_s):
        """The primary dies while its replica is behind."""
        replica = self._replica(pause_s)
        with replica.paused():
            time.sleep(0.5)
            self.primary.kill()
            replica.kill()  # or it would go on to read what its socket had buffered
        replica.start()
        self.primary, self._endpoint.port = replica, replica.port

    def snapshot(self):
        until(lambda: not self.primary.is_rewriting())
        with self.primary.paused():
            shutil.copytree(self.primary.folder, self._copy)

    def rewind(self):
        self._stop_others()
        self.primary.kill()
        shutil.rmtree(self.primary.folder)
        self._copy.rename(self.primary.folder)
        self.primary.start()

    def close(self):
        self._endpoint.shutdown()
        self._endpoint.server_close()
        for server in self._servers:
            server.kill()

    def _stop_others(self):
        for server in self._servers:
            if server is not self.primary:
                server.kill()

    def _replica(self, pause_s):
        self._stop_others()
        folder, primary = self._folder / str(len(self._servers)), self.primary
        replica = Server(primary.program, folder, "--replicaof", "127.0.0.1", primary.port)
        self._servers.append(replica)
        until(lambda: replica.client.info("replication")["master_link_status"] == "up")
        until(lambda: not replica.is_rewriting())
        time.sleep(pause_s)
        return replica


def open_store(kind, folder):
    return Sqlite(folder) if kind == "sqlite" else Redis(folder, f"{kind}-server")
