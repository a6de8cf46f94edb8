"""What a service says about itself."""

from typing import Any

from pydantic import BaseModel

HOSTED_TYPES = ("gpt", "decisions", "jev")


class Shortlist(BaseModel, extra="allow"):
    backend: str
    size: int


class BackendInfo(BaseModel, extra="allow"):
    name: str
    type: str | None = None
    model: str | None = None
    shortlist: Shortlist | None = None
    tie_break: str | None = None
    permutations: int = 1


class ScenarioInfo(BaseModel, extra="allow"):
    name: str
    backend: str | None = None


class StateInfo(BaseModel, extra="allow"):
    last_event_time: float | None = None


class ServiceInfo(BaseModel, extra="allow"):
    """What `GET /backends` said."""

    backends: list[BackendInfo]
    default: str | None = None
    bundle: dict[str, Any] | None = None
    limits: dict[str, Any] = {}
    state: StateInfo | None = None
    scenarios: list[ScenarioInfo] = []
    catalog_size: int | None = None

    @property
    def knows_time(self) -> bool:
        """Whether it takes `time`, `context` and `record`. The first release refuses them."""
        return "scenarios" in self.model_fields_set

    def state_reaches(self, time: float) -> bool:
        """Whether its live state holds an event from then on."""
        latest = self.state.last_event_time if self.state else None
        return latest is not None and latest >= time

    def backend(self, name: str) -> BackendInfo:
        return self.backends[self.names.index(name)]

    def identity(self, name: str, model: str | None = None) -> str:
        """All that the service tells about what decides a backend's rankings."""
        backend = self.backend(name)
        models = {other.name: other.model for other in self.backends}
        parts = [model or backend.model or name]
        if shortlist := backend.shortlist:
            parts.append(f"top {shortlist.size} of {models.get(shortlist.backend)}")
        if backend.tie_break:
            parts.append(f"ties by {models.get(backend.tie_break)}")
        if backend.permutations > 1:
            parts.append(f"{backend.permutations} permutations")
        return ", ".join(parts)

    @property
    def names(self) -> list[str]:
        return [backend.name for backend in self.backends]
