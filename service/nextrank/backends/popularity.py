"""Ranks by the number of training events, the same for every user."""

from nextrank.backends.base import Traits
from nextrank.backends.trained import TrainedBackend
from nextrank.models.popularity import PopularityModel


class PopularityBackend(TrainedBackend):
    stored_as = "popularity"
    Model = PopularityModel
    is_personal = False
    traits = Traits("score", needs="id", needs_history=False)
