"""Imports point one way, and heavy libraries load only when they are needed."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A module imports from its own layer and from earlier ones. The longest name that fits decides.
LAYERS = [
    *("usage", "errors", "arrays", "compiled", "devices", "logs", "board", "limits", "metrics"),
    *("vectors", "schema", "text", "catalog", "bundle", "data"),
    *("models.id_model", "models.taste", "models.sasrec.model", "features"),
    *("fitting", "models", "training", "backends"),
    *("live.settings", "settings", "rules", "retrieval", "live", "experiments", "engine"),
    *("calls", "client", "reranker", "batch", "gate", "trainer", "retraining", "selftest"),
    *("api", "cli", "__init__", "__main__"),
]
NOT_BELOW_API = ("fastapi", "starlette", "uvicorn")


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(module):
    fitting = [name for name in LAYERS if f"{module}.".startswith(f"nextrank.{name}.")]
    return LAYERS.index(max(fitting, key=len))


def test_imports_point_one_way():
    wrong = []
    for path in (ROOT / "service").rglob("*.py"):
        own = layer(".".join(path.relative_to(ROOT / "service").with_suffix("").parts))
        for name in imports(path):
            upwards = name.startswith("nextrank.") and layer(name) > own
            if upwards or (name.startswith(NOT_BELOW_API) and own < LAYERS.index("api")):
                wrong.append((path.name, name))
    assert not wrong


def test_the_bench_imports_nothing_of_the_service():
    files = list((ROOT / "bench/nextrank_bench").rglob("*.py"))
    assert files
    assert "nextrank" not in {name.split(".")[0] for path in files for name in imports(path)}


def test_serving_a_bundle_on_a_cpu_needs_no_torch(shop_bundle):
    script = (
        "import sys; from nextrank.cli.startup import *; "
        "build_app(Settings(bundle=sys.argv[1], device='cpu'), (), {}); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, shop_bundle], text=True).split()
    assert "onnxruntime" in loaded
    assert not {"torch", "transformers", "polars", "openai", "matplotlib"} & set(loaded)
