"""This package reads and writes a trained bundle on disk."""

from nextrank.bundle.manifest import Manifest
from nextrank.bundle.reading import Bundle

__all__ = ["Bundle", "Manifest"]
