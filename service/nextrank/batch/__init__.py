"""Implements `nextrank batch`, which writes answers for many cases or users to a file."""
