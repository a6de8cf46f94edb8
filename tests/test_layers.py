"""Imports point one way, and heavy libraries load only when they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ABOVE_BACKENDS = {"nextrank.cli", "nextrank.api", "nextrank.engine"}
WEB = {"fastapi", "starlette", "uvicorn"}
FORBIDDEN = {
    "bench/nextrank_bench": {"nextrank"},
    "service/nextrank/api": {"nextrank.cli", "nextrank.training"},
    "service/nextrank/engine": {"nextrank.cli", "nextrank.api", "nextrank.training", *WEB},
    "service/nextrank/backends": {"nextrank.training", "nextrank.data", *ABOVE_BACKENDS, *WEB},
    "service/nextrank/models": {"nextrank.training", "nextrank.backends", *ABOVE_BACKENDS},
    "service/nextrank/training": {"nextrank.backends", *ABOVE_BACKENDS},
    "service/nextrank/data": {"nextrank.training", "nextrank.backends", *ABOVE_BACKENDS},
}


def imports(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_point_one_way(folder):
    prefixes = tuple(f"{name}." for name in FORBIDDEN[folder])
    found = set(imports(ROOT / folder))
    assert found
    assert not [name for name in found if f"{name}.".startswith(prefixes)]


def test_serving_a_bundle_on_a_cpu_needs_no_torch(shop_bundle):
    script = (
        "import sys; from nextrank.cli.startup import *; "
        "build_app(Settings(bundle=sys.argv[1], device='cpu'), (), {}); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, shop_bundle], text=True).split()
    assert "onnxruntime" in loaded
    assert not {"torch", "transformers", "polars", "openai", "matplotlib"} & set(loaded)
