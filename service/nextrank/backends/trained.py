"""Defines the base of backends that serve one of the bundle's id models."""

from typing import ClassVar

import numpy as np

from nextrank.backends.base import Query, Scores, Traits
from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.backends.threaded import ThreadedBackend
from nextrank.bundle import Bundle
from nextrank.errors import ConfigError
from nextrank.models.id_model import IdModel


def bundle_with(model: str, resources: Resources) -> Bundle:
    if resources.bundle is None or model not in resources.bundle.manifest.models:
        raise ConfigError(
            f"`{model}` needs a bundle that has it: run `nextrank train --models {model}` and "
            "serve the result with --bundle."
        )
    return resources.bundle


class TrainedBackend(ThreadedBackend):
    traits = Traits("score", needs="id")
    stored_as: ClassVar[str]
    Model: ClassVar[type[IdModel]]

    def __init__(self, settings: BackendSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self.bundle = bundle_with(self.stored_as, resources)
        self.model = self.bundle.version
        self.network = self.Model(self.bundle.arrays(self.stored_as))
        self.trained_items = len(self.network.items)

    def user_row(self, user_id: str | None) -> int | None:
        return None

    def compute(self, query: Query) -> Scores:
        rows = query.candidates.rows
        order = rows.argsort()  # a matrix product rounds a row by its position
        values = np.empty(len(rows))
        user = self.user_row(query.user_id)
        values[order] = self.network.score(query.history.rows, rows[order], user)
        return Scores(values)
