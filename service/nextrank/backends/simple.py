"""Serves the simple rules as backends. They need no training, and ties keep the order sent."""

from typing import Literal, get_args

from nextrank.backends.base import Backend, Notice, Query, Scores, Traits
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.models import simple
from nextrank.schema.activity import HALF_LIVES
from nextrank.schema.moment import Moment

HalfLife = Literal["10m", "1h", "6h", "1d", "7d", "30d"]
NO_COUNTS = Notice(
    "no_trend",
    "No events are counted for this time, so the order is as sent. `trending` needs a bundle "
    "with times or live events, and a `time` no earlier than the bundle's last event.",
)


class TrendingSettings(BackendSettings):
    half_life: HalfLife = "1h"


class Rule(Backend):
    quick_candidates = 1000

    def __init__(self, settings: BackendSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        manifest = resources.bundle.manifest if resources.bundle else None
        self._target_types = frozenset(manifest.target_types if manifest else ())
        types = tuple(manifest.event_types if manifest else ())
        self.traits = Traits("score", "nothing", False, reads_times=True, event_types=types)


class BuyAgain(Rule):
    model = "buy-again"
    reads_repeats = True

    async def score(self, query: Query) -> Scores:
        return Scores(simple.buy_again(moment_of(query), self._target_types))


class Recent(Rule):
    model = "recent"

    async def score(self, query: Query) -> Scores:
        return Scores(simple.recent(moment_of(query)))


class Trending(Rule):
    Settings = TrendingSettings
    model = "trending"
    is_personal = False

    def __init__(self, settings: TrendingSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self._resources = resources
        self._half_life_s = HALF_LIVES[get_args(HalfLife).index(settings.half_life)]

    async def score(self, query: Query) -> Scores:
        activity = self._resources.activity
        values = simple.trending(moment_of(query), activity, self._half_life_s)
        has_counts = activity.as_of(query.time).events.until
        return Scores(values, () if has_counts else [NO_COUNTS])


def moment_of(query: Query) -> Moment:
    return Moment(
        query.time,
        query.history,
        query.history_times,
        query.history_types,
        query.candidates,
        query.context,
        query.history_amounts,
        query.cart,
    )
