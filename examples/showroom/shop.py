"""Makes the shop in a folder, and keeps its traffic up to date."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
from filelock import FileLock

from examples.showroom.crowd import DAY, Crowd
from examples.showroom.export import write_export
from examples.showroom.processes import CommandError, private_service, run
from examples.showroom.shoppers import CATALOG
from examples.showroom.traffic import send_visits, start_ab_test
from examples.showroom.visits import LONGEST_VISIT_S

CONFIG = Path(__file__).with_name("nextrank.toml")
LEAST_GAP_S = 3600
MOST_GAP_S = 14 * DAY  # the console opens on two weeks


@dataclass
class Shop:
    folder: Path
    visits_a_day: int = 100
    export_days: int = 35
    traffic_days: int = 21
    retrains: bool = True

    def __post_init__(self):
        self.bundle, self.state = self.folder / "bundle", self.folder / "state"
        self.log = self.folder / "commands.log"
        self.flags = ["--config", CONFIG, "--bundle", self.bundle, "--state", self.state]
        # It holds the time that the traffic has reached. A shop without it is unfinished.
        self.mark = self.folder / "traffic-until"
        self.crowd = Crowd(self.visits_a_day)

    def prepare(self):
        """Make the shop, or else send the traffic that it has missed."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.with_name(f".{self.folder.name}.lock")):
            if self.mark.exists():
                self._catch_up()
            else:
                self._make()

    def _make(self):
        _say(f"Making a made-up shop in {self.folder}. It takes about two minutes, once.")
        if self.folder.exists():
            shutil.rmtree(self.folder)
        self.folder.mkdir()
        until = time.time() - LONGEST_VISIT_S
        since = until - self.traffic_days * DAY
        self._train(since)
        _say(f"Sending {self.traffic_days} days of made-up traffic, with an A/B test of `home`.")
        with private_service(self.log, *self.flags) as client:
            start_ab_test(client)
            for _ in send_visits(client, self.crowd, since, until):
                pass
        if self.retrains:
            self._retrain()
        self._set_mark(until)

    def _train(self, until):
        events = self.folder / "events.csv"
        count = write_export(events, self.crowd, until - self.export_days * DAY, until)
        _say(
            f"Training on {count:,} made-up events. After an install, this also downloads the "
            "encoder and compiles, which adds a minute or two."
        )
        files = ["--events", events, "--items", CATALOG, "--out", self.bundle]
        # More epochs would double the wait, and rank these 60 items much the same.
        run(self.log, "train", *files, "--holdout", "none", "--epochs", "fusion=3")

    def _retrain(self):
        _say("Retraining on that traffic.")
        try:
            run(self.log, "retrain", *self.flags)
        except CommandError:  # the gate may refuse, and the shop is whole either way
            _say(f"The retrain did not ship, so the first model stays. {self.log} says why.")

    def _catch_up(self):
        until = time.time() - LONGEST_VISIT_S
        since = max(float(self.mark.read_text()), until - MOST_GAP_S)
        if until - since < LEAST_GAP_S:
            return
        _say(f"Sending made-up traffic for the last {(until - since) / 3600:,.0f} hours.")
        try:
            with private_service(self.log, *self.flags) as client:
                for reached in send_visits(client, self.crowd, since, until):
                    self._set_mark(reached)
            self._set_mark(until)
        except (CommandError, httpx.HTTPError) as error:
            _say(f"The traffic stopped, and the shop starts without the rest. {error}")

    def _set_mark(self, reached):
        draft = self.mark.with_suffix(".new")
        draft.write_text(str(reached))
        draft.replace(self.mark)


def _say(message):
    print(message, flush=True)
