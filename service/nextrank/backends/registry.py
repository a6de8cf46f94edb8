"""Lists the backend types. Each is imported on first use, so heavy libraries load on demand."""

from pkgutil import resolve_name
from typing import Any

from nextrank.backends.base import Backend

TYPES = {
    "passthrough": "passthrough:Passthrough",
    "lexical": "lexical:Lexical",
    "semantic": "semantic:Semantic",
    "popularity": "popularity:PopularityBackend",
    "buy-again": "simple:BuyAgain",
    "recent": "simple:Recent",
    "trending": "simple:Trending",
    "sasrec": "sasrec:SASRec",
    "dcnv2": "dcnv2:DCNv2",
    "lightgcn": "lightgcn:LightGCN",
    "fusion": "fusion:Fusion",
    "pointwise": "llm.pointwise:Pointwise",
    "listwise": "llm.listwise:Listwise",
    "gpt": "hosted.gpt:GPT",
    "decisions": "hosted.decisions:Decisions",
    "jev": "hosted.jev:Jev",
}

# Names that stand for a type with settings filled in.
PRESETS: dict[str, dict[str, Any]] = {
    "gpt-6-sol": {"type": "gpt", "model": "gpt-6-sol"},
    "gpt-6-luna": {"type": "gpt", "model": "gpt-6-luna"},
}


def backend_class(type_name: str) -> type[Backend]:
    found: type[Backend] = resolve_name(f"nextrank.backends.{TYPES[type_name]}")
    return found
