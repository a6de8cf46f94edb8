"""Settles what the command left open, from the cases and from what the service offers."""

from collections.abc import Sequence

from nextrank_bench.cases import CaseFile
from nextrank_bench.errors import BenchError
from nextrank_bench.metrics import CUTOFF
from nextrank_bench.service import ServiceInfo
from nextrank_bench.settings import CONTROLS, USUAL_K, RunSettings


def settle(asked: RunSettings, files: Sequence[CaseFile], service: ServiceInfo) -> RunSettings:
    _check_service(asked, files, service)
    backends = asked.backends or _default_backends(asked, service)
    for name in backends:
        if name in CONTROLS:
            raise BenchError(
                f"{name} is a control, which every run has; leave it out of --backends"
            )
        if name not in service.names:
            raise BenchError(
                f"the service has no backend {name!r}; it has {', '.join(service.names)}"
            )
    baselines = [n for n in asked.baselines if n in service.names and n not in backends]
    return asked.model_copy(
        update={"backends": backends, "baselines": baselines, **_sizes(asked, files)}
    )


def _default_backends(asked: RunSettings, service: ServiceInfo) -> list[str]:
    default = service.default or service.names[0]
    theirs = [s.backend or default for s in service.scenarios if s.name in asked.scenarios]
    return list(dict.fromkeys(theirs)) or [default]


def _sizes(asked: RunSettings, files: Sequence[CaseFile]) -> dict[str, object]:
    cases = [case for file in files for case in file.cases]
    if asked.k:
        return {}
    if asked.protocol == "catalog":
        return {"k": [CUTOFF]}
    if asked.whole_lists or (asked.protocol == "natural" and not all(c.simple for c in cases)):
        return {"k": [max(1, *(len(case.retrieved) for case in cases))], "whole_lists": True}
    return {"k": USUAL_K}


def _check_service(asked: RunSettings, files: Sequence[CaseFile], service: ServiceInfo) -> None:
    known = [scenario.name for scenario in service.scenarios]
    for name in asked.scenarios:
        if name not in known:
            has = ", ".join(known) or "none; they are set in its --config"
            raise BenchError(f"the service has no scenario {name!r}; it has {has}")
    if service.knows_time:
        return
    if asked.protocol == "catalog":
        raise BenchError("this release of the service has no /recommend; upgrade it")
    if not asked.events and any(case.history is None for file in files for case in file.cases):
        raise BenchError("the cases have no histories and the service holds none; give --events")
