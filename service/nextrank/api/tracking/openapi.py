"""Describes the tracking routes for the OpenAPI document. Segment's spec has the full format."""

from typing import Any

from pydantic import BaseModel, Field

from nextrank.live.doubts import WriteWarning

_TRACK = {
    "anonymousId": "a7",
    "event": "Product Viewed",
    "properties": {"product_id": "mug"},
}
EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "batch": (
        "Stores several messages, each with its `type`.",
        {"batch": [{"type": "track", **_TRACK}]},
    ),
    "track": ("Stores an e-commerce event.", _TRACK),
    "identify": (
        "Stores a user's traits as attributes, and links a visitor.",
        {"userId": "u1", "anonymousId": "a7", "traits": {"country": "DE"}},
    ),
    "alias": ("Links the visitor `previousId` to a user.", {"userId": "u1", "previousId": "a7"}),
}


class Tracked(BaseModel):
    success: bool
    accepted: int = Field(description="New events.")
    duplicates: int
    skipped: int = Field(description="Messages that gave no event, for a reason in `warnings`.")
    warnings: list[WriteWarning]


def tracking_paths(answer: dict[str, Any]) -> dict[str, Any]:
    """Return the paths, given the description of their answer."""
    return {
        f"/v1/{call}": {
            "post": {
                "summary": f"Segment's {call}",
                "description": f"{description} It takes one of NEXTRANK_TRACK_KEYS.",
                "operationId": f"segment_{call}",
                "requestBody": {
                    "required": True,
                    "content": {
                        "application/json": {"schema": {"type": "object"}, "example": example}
                    },
                },
                "responses": {"200": answer},
            }
        }
        for call, (description, example) in EXAMPLES.items()
    }
