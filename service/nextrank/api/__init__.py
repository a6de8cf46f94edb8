"""Defines the service's HTTP routes, on top of the server in `nextrank.http`."""
