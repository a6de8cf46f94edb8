"""Runs the app under uvicorn's supervisor, even with one worker.

On SIGHUP the supervisor starts each worker's replacement, and retires the old worker only once the
new one serves. That is the whole of a model update.
"""

import ipaddress
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from starlette.types import ASGIApp
from uvicorn import Config
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from nextrank.errors import ConfigError
from nextrank.http.settings import HttpSettings
from nextrank.http.worker import prepare_worker
from nextrank.telemetry.logs import logger

# The loop accepts one connection a round from each copy of the listener. With a single copy, a busy
# worker would leave new callers, probes among them, waiting unseen in the backlog.
ACCEPTS = 8


class Supervisor(Multiprocess):
    has_served = False
    failed = False
    when_ready: Callable[[], None]

    def keep_subprocess_alive(self) -> None:
        """Watch the workers, but restart dead ones only after the service has first started."""
        # Close our copy of each worker's pipe end, so its exit ends the wait for its ping.
        for worker in self.processes:
            worker.child_conn.close()
        if self.has_served:
            super().keep_subprocess_alive()
        elif not self.should_exit.is_set():
            self._watch_first_start()

    def _watch_first_start(self) -> None:
        """Announce the service once a worker is ready, or give up if one dies first."""
        # uvicorn would restart for ever a worker that, say, runs out of memory as it loads.
        for worker in self.processes:
            if worker.is_ready(self.config.timeout_worker_healthcheck):
                return self._announce()
            # Ctrl-C ends the workers too, and that is no failure.
            if (
                not worker.is_alive(self.config.timeout_worker_healthcheck)
                and not self.signal_queue
            ):
                return self._give_up(worker)

    def _announce(self) -> None:
        host, listener = self.config.host, self.sockets[0]
        try:
            # Another program can take the port during loading, and uvloop hides that failure.
            listener.listen(self.config.backlog)
        except OSError as error:
            logger.error("Cannot start: %s", _port_error(host, self.config.port, error))
            return self._fail()
        self.has_served = True
        logger.info("Ready at %s", _url(host, listener))
        self.when_ready()

    def _give_up(self, worker: Process) -> None:
        worker.process.join(5)
        worker.kill()
        if worker.exitcode != STARTUP_FAILURE:  # with that status, the worker has logged why
            hint = " Is memory short?" if worker.exitcode == -signal.SIGKILL else ""
            logger.error("Cannot start: a worker ended with status %s.%s", worker.exitcode, hint)
        self._fail()

    def _fail(self) -> None:
        self.failed = True
        self.should_exit.set()

    def terminate_all(self) -> None:
        """Close the port first, so callers are refused, not queued, once the workers stop."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def uvicorn_config(make_app: Callable[[], ASGIApp], settings: HttpSettings) -> Config:
    return Config(
        make_app,
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        http="nextrank.http.connection:Connection",
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_lame_duck=settings.drain_s,
        timeout_graceful_shutdown=settings.shutdown_timeout_s,
        timeout_worker_healthcheck=settings.startup_timeout_s,
    )


def run(
    make_app: Callable[[], ASGIApp], settings: HttpSettings, when_ready: Callable[[], None]
) -> bool:
    """Serve until told to stop. Return False if a worker could not start."""
    with tempfile.TemporaryDirectory(prefix="nextrank-metrics-") as folder:
        config = uvicorn_config(partial(prepare_worker, make_app, Path(folder)), settings)
        listener = _bind(settings.host, settings.port)
        supervisor = Supervisor(config, [listener, *(listener.dup() for _ in range(ACCEPTS - 1))])
        supervisor.when_ready = when_ready
        logger.info("Loading the backends, and downloading any model that is not cached.")
        supervisor.run()
    statuses = [worker.exitcode for worker in supervisor.processes]
    return not supervisor.failed and STARTUP_FAILURE not in statuses


def _bind(host: str, port: int) -> socket.socket:
    """Bind the port without listening, which is left to a worker that has loaded."""
    # uvicorn's own binding would announce the service before it is ready.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise _port_error(host, port, error) from None
    return listener


def _port_error(host: str, port: int, error: OSError) -> ConfigError:
    return ConfigError(
        f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
    )


def _url(host: str, listener: socket.socket) -> str:
    shown = f"[{host}]" if ":" in host else host or "0.0.0.0"
    return f"http://{shown}:{listener.getsockname()[1]}"


def stop_with_supervisor() -> None:
    """Stop this worker when its supervisor dies, so that nothing is left holding the port."""

    def wait() -> None:
        if supervisor := multiprocessing.parent_process():
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def interruptible() -> Iterator[None]:
    """Let SIGINT and SIGTERM kill at once. uvicorn's handlers would wait for a model to load."""
    stops = (signal.SIGINT, signal.SIGTERM)
    handlers = {stop: signal.signal(stop, signal.SIG_DFL) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)


def is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", None)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"Bad setting `host`: {error}.") from None
    return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)
