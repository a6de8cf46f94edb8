"""Opens results of format 1, where each user had one case with one target.

Its requests need no change.
"""

from typing import Any


def summary(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["format_version"] > 1 or not isinstance(fields.get("cases"), list):
        return fields
    cases = [c | {"cases": c.get("users")} if isinstance(c, dict) else c for c in fields["cases"]]
    leak = "the bundle was trained with --holdout none" if fields.get("possibly_leaked") else None
    return fields | {"cases": cases, "leak": leak}


def replayed(fields: Any) -> Any:
    if not isinstance(fields, dict) or "targets" in fields:
        return fields
    target = {
        "retriever_rank": fields.get("retriever_rank"),
        "popularity": fields.get("target_popularity"),
        "repeat": fields.get("repeat", False),
    }
    return fields | {"targets": [target]}
