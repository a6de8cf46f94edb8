"""The models that know items by id, and the simple rules, as serving runs them."""
