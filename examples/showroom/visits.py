"""Plays one visit. What a shopper clicks and buys depends on what the pages show."""

from examples.showroom.shoppers import ITEMS, NOT_SOLD, SEARCHES, SUPPLIES, go_together

STEP_S = 5
MOST_PRODUCT_PAGES = 3
LONGEST_VISIT_S = 120


class Visit:
    """A shopper lands on a page, looks at a few products, and may place an order."""

    def __init__(self, shopper, time, rng, show):
        self.shopper, self.time, self.rng, self.show = shopper, time, rng, show
        self.events, self.cart, self.viewed = [], [], set()

    def play(self):
        while self.shopper.to_return:
            self.note("return", **self.shopper.to_return.pop())
        [land] = self.rng.choices([self.home, self.search, self.email], [7, 2, 1])
        item = land()
        while item and len(self.viewed) < MOST_PRODUCT_PAGES:
            item = self.product(item)
        if self.cart:
            self.check_out()
        return self.events

    def home(self):
        return self.choose("home", lambda item: 0.4 * self.shopper.liking(item)) or self.browse()

    def email(self):
        return self.choose("email", lambda item: 0.25 * self.shopper.liking(item))

    def search(self):
        if self.rng.random() < 0.15:
            [query] = self.rng.choices(list(NOT_SOLD), NOT_SOLD.values())
        else:
            likings = [max(map(self.shopper.liking, ids)) for ids in SEARCHES.values()]
            [query] = self.rng.choices(list(SEARCHES), likings)

        def appeal(item):
            return 0.3 + 0.5 * self.shopper.liking(item) if item in SEARCHES.get(query, ()) else 0

        return self.choose("search", appeal, query=query)

    def browse(self):
        """Some who found nothing go through the menus, where no ranking gets the credit."""
        if self.rng.random() > 0.15:
            return None
        ids = list(filter(self.shopper.would_open, ITEMS))
        [item] = self.rng.choices(ids, list(map(self.shopper.liking, ids)))
        self.note("view", item)
        return item

    def product(self, item):
        self.viewed.add(item)
        following = self.choose("product", lambda other: self.beside([item], other), item_id=item)
        affordable = 1 / (1 + (ITEMS[item]["price"] / 60) ** 2)
        if self.rng.random() < 0.9 * self.shopper.liking(item) * affordable:
            self.add_to_cart(item)
        return following

    def check_out(self):
        extra = self.choose("cart", lambda item: self.beside(self.cart, item), cart=list(self.cart))
        if extra and ITEMS[extra]["price"] < 100:
            self.add_to_cart(extra)
        if self.rng.random() < 0.3:
            return
        self.time += STEP_S
        for item in self.cart:
            quantity = self.rng.choice([1, 1, 2, 3]) if item in SUPPLIES else 1
            money = round(quantity * ITEMS[item]["price"], 2)
            line = {"quantity": quantity, "order_id": f"{self.shopper.id}-{self.time}"}
            self.events.append(self.event("purchase", item, value=money, **line))
            self.shopper.owned.add(item)
            if item not in SUPPLIES and self.rng.random() < 0.05:
                self.shopper.to_return.append({"item": item, "value": -money, **line})

    def beside(self, items, other):
        """Return the appeal of `other` to someone who has `items` in mind."""
        fits = any(go_together(item, other) for item in items)
        return (0.05 + 0.25 * self.shopper.liking(other)) * (1 if fits else 0.1)

    def choose(self, scenario, appeal, **subject):
        """Show a page, and return the item that gets a click, if any. Attention fades down it."""
        self.time += STEP_S
        request = {"user_id": self.shopper.id, "time": self.time, **subject}
        shown, ranking_id = self.show(scenario, request)
        for place, item in enumerate(shown):
            is_open = self.shopper.would_open(item) and item not in self.viewed
            if is_open and self.rng.random() < appeal(item) * 0.8**place:
                tracked = self.rng.random() < 0.95  # as in a real shop, some links lose the id
                ranking_id = ranking_id if tracked else None
                self.note("view", item, ranking_id=ranking_id, query=subject.get("query"))
                return item
        return None

    def add_to_cart(self, item):
        self.cart.append(item)
        self.note("cart", item)

    def note(self, kind, item, **details):
        self.time += STEP_S
        self.events.append(self.event(kind, item, **details))

    def event(self, kind, item, **details):
        event = {"user_id": self.shopper.id, "item_id": item, "type": kind, "time": self.time}
        return event | {name: value for name, value in details.items() if value is not None}
