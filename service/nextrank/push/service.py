"""Reads a running service's catalog, and sends it rows in batches that fit its limits."""

from collections import Counter
from collections.abc import Iterable, Iterator

import orjson
from tqdm import tqdm

from nextrank.calls import Call, Json, encoded
from nextrank.client import Client
from nextrank.data.options import Report
from nextrank.errors import ConfigError, NextrankError
from nextrank.push.differences import Row
from nextrank.schema.items import ItemData, ItemText
from nextrank.schema.values import read_attributes
from nextrank.text.messages import counted

ROWS_AT_ONCE = 1000
ROUTES = {
    "items": ("PATCH", "/catalog"),
    "users": ("POST", "/users"),
    "events": ("POST", "/events"),
}


class Service:
    def __init__(self, client: Client, report: Report) -> None:
        self._client, self._report = client, report
        about = self._call("GET", "/backends")
        if about["state"] is None:
            raise ConfigError("That service stores nothing. Start it with --state.")
        self._most_rows = min(ROWS_AT_ONCE, about["state"]["max_batch"])
        self._most_bytes = about["limits"]["max_body_bytes"] / 8

    def catalog(self) -> dict[str, ItemData]:
        live: dict[str, ItemData] = {}
        start = 0
        with tqdm(desc="Reading the live catalog", unit=" items", leave=False, disable=None) as bar:
            while start is not None:
                page = self._call("GET", f"/catalog?start={start}")
                for row in page["items"]:
                    title, main, categories, about = map(row.get, ItemText._fields)
                    text = ItemText(title, main, tuple(categories), about)
                    live[row["id"]] = ItemData(text, read_attributes(row["attributes"]))
                start, bar.total = page["next"], page["size"]
                bar.update(len(page["items"]))
        return live

    def send(self, name: str, rows: Iterable[Row], total: int) -> Counter[str]:
        """Send the rows of one of ROUTES, report their warnings, and add up the answers' counts."""
        counts, warned, messages, done = Counter[str](), Counter[str](), dict[str, str](), 0
        with tqdm(total=total, desc=f"Sending {name}", unit=f" {name}", disable=not total) as bar:
            for batch in self._batches(rows):
                try:
                    body = b'{"%b":[%b]}' % (name.encode(), b",".join(batch))
                    answer = self._call(*ROUTES[name], body)
                except NextrankError as error:
                    stopped = f"{done:,} of {total:,} {name} were sent. Push again to go on."
                    raise type(error)(f"{error} {stopped}", code=error.code) from None
                for warning in answer.pop("warnings", ()):
                    warned[warning["code"]] += warning["count"]
                    messages.setdefault(warning["code"], warning["message"])
                counts.update(answer)
                done += len(batch)
                bar.update(len(batch))
        for code, count in warned.items():
            self._report(f"{counted(count, 'warning')} of {code}: {messages[code]}")
        return counts

    def _batches(self, rows: Iterable[Row]) -> Iterator[list[bytes]]:
        batch: list[bytes] = []
        size = 0
        for row in map(encoded, rows):
            if batch and (len(batch) == self._most_rows or size + len(row) > self._most_bytes):
                yield batch
                batch, size = [], 0
            batch.append(row)
            size += len(row)
        if batch:
            yield batch

    def _call(self, method: str, path: str, body: bytes | None = None) -> Json:
        answer: Json = self._client._send(Call(method, path, orjson.loads, body))
        return answer
