"""Whether the service may already know what the users of the cases chose."""

from collections.abc import Sequence

from nextrank_bench import formats
from nextrank_bench.cases import CaseFile
from nextrank_bench.past import just_before
from nextrank_bench.service import ServiceInfo


def find_leak(files: Sequence[CaseFile], service: ServiceInfo, live: bool) -> str | None:
    """The reason to think so. A live run checks the state for itself."""
    bundle = service.bundle or {}
    learned_until, held_out = bundle.get("last_event_time"), bundle.get("holdout") != "none"
    for file in files:
        start = file.start
        if start is not None and not live and service.state_reaches(just_before(start)):
            return f"the service's state holds events from after {_first_case(start)}"
        if start is None or learned_until is None:
            if not held_out:
                return "the bundle was trained with --holdout none"
        # A bundle's own cases carry their histories, and were held out user by user.
        elif learned_until >= just_before(start) and not (held_out and _have_histories(file)):
            return (
                f"the bundle was trained on events up to {formats.moment(learned_until)}, "
                f"which is not before {_first_case(start)}"
            )
    return None


def _first_case(start: float) -> str:
    return f"the first case ({formats.moment(start)})"


def _have_histories(file: CaseFile) -> bool:
    return all(case.history is not None for case in file.cases)
