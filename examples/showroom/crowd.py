"""Decides who visits the shop, and when. A given day always has the same visitors."""

import random
from itertools import accumulate

from examples.showroom.shoppers import HOBBIES, Shopper
from examples.showroom.visits import Visit

DAY = 86_400
SHOPPERS_PER_DAILY_VISIT = 12
BUSYNESS = [0.9, 1.0, 1.3, 1.4, 1.0, 0.8, 0.8]  # from Thursday, on which the epoch began


class Crowd:
    """The shop's shoppers. The first few are regulars."""

    def __init__(self, visits_a_day):
        self.visits_a_day = visits_a_day
        numbers = range(1, SHOPPERS_PER_DAILY_VISIT * visits_a_day + 1)
        self.shoppers = [_shopper(number) for number in numbers]
        self.weights = list(accumulate(1 + 6 / number for number in numbers))

    def visits(self, since, until, show):
        """Yield the events of each visit that begins in the period, in order.

        `show(scenario, request)` returns a page's ids, and its ranking's id or None.
        """
        for day in range(int(since // DAY), int(until // DAY) + 1):
            count = round(self.visits_a_day * BUSYNESS[day % 7] * random.Random(day).gauss(1, 0.07))
            for number in range(count):
                rng = random.Random(f"{day} {number}")
                time = int((day + (number + rng.random() / 2) / count) * DAY)
                if since <= time < until:
                    [shopper] = rng.choices(self.shoppers, cum_weights=self.weights)
                    # Some come for a present, which teaches that a cart says more than a history.
                    if rng.random() < 0.15 and shopper.strays:
                        shopper = Shopper(shopper.id, [rng.choice(list(HOBBIES))])
                    yield Visit(shopper, time, rng, show).play()


def _shopper(number):
    if number == 1:  # The docs' requests are for u1, and one stray click would change the answers.
        return Shopper("u1", ["espresso"], strays=False)
    rng = random.Random(number)
    return Shopper(f"u{number}", rng.sample(list(HOBBIES), rng.choice([1, 1, 2])))
