"""The showroom is what `make run` serves: a made-up shop that sells examples/catalog.jsonl."""
