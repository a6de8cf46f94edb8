"""A load generator that is light enough to offer ten times a worker's capacity from one core."""

import asyncio
import time
from collections import namedtuple
from itertools import cycle

import harness

HEAD = (
    b"POST /rerank HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n"
    b"Content-Type: application/json\r\nContent-Length: %%d\r\n\r\n" % harness.KEY.encode()
)

Outcome = namedtuple("Outcome", "status seconds fell_back")


class Traffic:
    """Each run returns its outcomes. Time counts from when a request was due, not sent."""

    def __init__(self, port, connections):
        self.port, self.connections = port, connections
        self.idle, self.outcomes = [], []
        self.messages = iter(())
        self.repeat_until = 0.0

    async def __aenter__(self):
        connect = asyncio.get_running_loop().create_connection
        for _ in range(self.connections):
            _, caller = await connect(lambda: Caller(self), "127.0.0.1", self.port)
            # A service may close a connection on which nothing was ever asked.
            caller.send(time.perf_counter(), HEAD % 0)
        await self._settle()
        return self

    async def __aexit__(self, *error):
        for caller in self.idle:
            caller.transport.close()

    async def flat_out(self, bodies, seconds, callers=8):
        self._prepare(bodies)
        self.repeat_until = time.perf_counter() + seconds
        for _ in range(callers):
            self.idle.pop().send(time.perf_counter(), next(self.messages))
        return await self._settle()

    async def at_rate(self, bodies, seconds, rate):
        self._prepare(bodies)
        started = time.perf_counter()
        for sent in range(int(rate * seconds)):
            due = started + sent / rate
            while time.perf_counter() < due or not self.idle:
                await asyncio.sleep(0.001)
            self.idle.pop().send(due, next(self.messages))
            if sent % 32 == 0:  # when it is behind, it must still read the replies
                await asyncio.sleep(0)
        return await self._settle()

    def _prepare(self, bodies):
        self.messages, self.outcomes = cycle([HEAD % len(body) + body for body in bodies]), []

    async def _settle(self):
        async with asyncio.timeout(60 + max(self.repeat_until - time.perf_counter(), 0)):
            while len(self.idle) < self.connections:
                await asyncio.sleep(0.005)
        return self.outcomes


class Caller(asyncio.Protocol):
    def __init__(self, traffic):
        self.traffic = traffic

    def connection_made(self, transport):
        self.transport = transport

    def send(self, due, message):
        self.due, self.reply = due, b""
        self.transport.write(message)

    def data_received(self, data):
        self.reply = reply = self.reply + data
        size_at = reply.find(b"content-length: ") + 16
        size = int(reply[size_at : reply.find(b"\r", size_at)])
        if len(reply) < reply.find(b"\r\n\r\n") + 4 + size:
            return
        now, traffic = time.perf_counter(), self.traffic
        fell_back = b'"fallback":{' in reply[-1000:]
        traffic.outcomes.append(Outcome(int(reply[9:12]), now - self.due, fell_back))
        if now < traffic.repeat_until:
            self.send(now, next(traffic.messages))
        else:
            traffic.idle.append(self)
