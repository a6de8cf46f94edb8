"""Imports point one way, names are used once, and heavy libraries load only when needed."""

import ast
import subprocess
import sys
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = {"__init__", "__main__", "calls", "client", "errors", "reranker", "trainer"}


def modules_in(package):
    """Map each module's name, as a tuple, to its syntax tree."""
    paths = (ROOT / package).rglob("*.py")
    top = (ROOT / package).parent
    return {p.relative_to(top).with_suffix("").parts: ast.parse(p.read_bytes()) for p in paths}


SERVICE = modules_in("service/nextrank")


def imports(tree):
    """Yield what a module imports anywhere, functions and `TYPE_CHECKING` blocks included."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((*node.module.split("."), alias.name) for alias in node.names)


def folders_used_by(modules):
    names = (name for tree in modules for name in imports(tree))
    return {name[1] for name in names if name[0] == "nextrank"}


def test_no_folder_at_any_depth_is_in_a_cycle():
    folders = {name[:depth] for name in SERVICE for depth in range(1, len(name))}
    uses = defaultdict(set)
    for module, tree in SERVICE.items():
        for name in imports(tree):
            for depth in range(1, min(len(module), len(name))):
                user, used = module[: depth + 1], name[: depth + 1]
                if user[:-1] == used[:-1] and user != used and (used in folders or used in SERVICE):
                    uses[user].add(used)
    assert ("nextrank", "engine") in uses["nextrank", "api"]
    TopologicalSorter(uses).prepare()


def test_http_knows_nothing_of_ranking():
    used = folders_used_by(tree for name, tree in SERVICE.items() if name[1] == "http")
    assert used == {"http", "errors", "numeric", "telemetry"}


def test_only_the_outermost_folders_know_the_web_framework():
    framework = {"fastapi", "starlette", "uvicorn"}
    users = {name[1] for name, tree in SERVICE.items() for n in imports(tree) if n[0] in framework}
    assert users == {"api", "cli", "http"}


def test_the_root_holds_only_the_public_interface():
    assert {name[1] for name in SERVICE if len(name) == 2} == PUBLIC_MODULES


def test_no_class_name_is_used_twice():
    nodes = (node for tree in SERVICE.values() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_bench_shares_readers_with_the_service_but_measures_over_http():
    used = folders_used_by(modules_in("bench/nextrank_bench").values())
    assert used <= {"data", "errors", "outcomes", "schema"}


def test_serving_a_bundle_on_a_cpu_needs_no_torch(shop_bundle):
    script = (
        "import sys; from nextrank.cli.startup import *; "
        "build_app(Settings(bundle=sys.argv[1], device='cpu'), (), {}); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, shop_bundle], text=True).split()
    assert "onnxruntime" in loaded
    assert not {"torch", "transformers", "polars", "openai", "matplotlib"} & set(loaded)
