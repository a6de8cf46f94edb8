"""Ranks by graph embeddings, with a known user's own vector or else one built from the history."""

from nextrank.backends.resources import Resources
from nextrank.backends.settings import BackendSettings
from nextrank.backends.trained import TrainedBackend
from nextrank.models.lightgcn import LightGCNModel


class LightGCN(TrainedBackend):
    stored_as = "lightgcn"
    Model = LightGCNModel

    def __init__(self, settings: BackendSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        trained = self.network.weights["has_events"]
        users = enumerate(self.bundle.ids("users"))
        self._users = {user_id: row for row, user_id in users if trained[row]}

    def user_row(self, user_id: str | None) -> int | None:
        return None if user_id is None else self._users.get(user_id)

    def knows_user(self, user_id: str) -> bool:
        return user_id in self._users
