"""Speaks Segment's HTTP Tracking API, which RudderStack's SDKs speak too."""
