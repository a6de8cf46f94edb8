"""Which arm of a split a user is in."""

import math
from collections.abc import Mapping
from hashlib import blake2b


class Split:
    """Weighted rendezvous hashing: each arm draws a waiting time for the user, and the first wins.

    A draw depends on the names alone, so raising one arm's weight can only make that arm win, and
    the order of the arms does not matter. Changing the hash would move users between releases.
    """

    def __init__(self, scenario: str, weights: Mapping[str, float]) -> None:
        self._arms = [
            (arm, weight, f"{scenario}\0{arm}\0") for arm, weight in weights.items() if weight > 0
        ]

    def arm(self, user_id: str) -> str:
        return min((_wait(key + user_id) / weight, arm) for arm, weight, key in self._arms)[1]


def _wait(key: str) -> float:
    digest = blake2b(key.encode(errors="surrogatepass"), digest_size=6).digest()
    return -math.log((int.from_bytes(digest) + 1) / 2**48)
