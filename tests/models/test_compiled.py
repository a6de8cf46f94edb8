"""Compiled code: its bounds checks, its cache and its warm-up."""

import os
import subprocess
import sys

import numpy as np
import pytest

from nextrank.fusion.network import Network, logits_of
from nextrank.numeric.compiled import COMPILING, read_only, source_digest

SERVES_WITHOUT_COMPILING = """
import sys, tempfile
from nextrank import Reranker
from nextrank.numeric.compiled import ENTRY_POINTS
from nextrank.selftest.compiling import compile_everything

def variants():
    return {each.py_func.__qualname__: len(each.signatures) for each in ENTRY_POINTS}

compile_everything()
warm = variants()
assert 0 not in warm.values(), warm
rules = {"diversity": 0.5, "boost": [{"where": {"id": "i1"}, "by": 2}], "exclude_seen": True}
for bundle in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as state, Reranker.load(bundle, state=state) as ranker:
        past = [{"id": key, "time": "2024-05-01", "title": "mug"} for key in ("i1", "new")]
        for history in (["i1", "i2"], past):
            ranker.rerank(history=history, candidates=past, rules=rules, explain=True)
            ranker.rerank(history=history, candidates=["i3"], backend="sasrec")
            ranker.recommend(history=history, rules=rules)
            about = {"cart": ["i4"], "rules": {"max_seen": {"count": 1}}, "objective": "value"}
            for more in (about, {"query": "thing", "explain": True}):
                ranker.recommend(history=history, **more)
                ranker.rerank(history=history, candidates=past, **more)
assert variants() == warm, (variants(), warm)
"""


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_compiled_code_checks_its_bounds():
    one, square = read_only(np.ones(1, "f")), read_only(np.ones((1, 1), "f"))
    fields = {name: square if name.endswith("weight") else one for name in Network._fields}
    network = Network(**fields | {"inputs": read_only(np.array([300]))})
    with pytest.raises(IndexError):
        logits_of(network, np.ones((2, 3), "f"))


def test_the_digest_covers_every_file_beside_compiled_code(tmp_path):
    files = {"schema/loop.py": "import nextrank.numeric.compiled", "schema/constant.py": ""}
    for name, source in (files | {"cli/command.py": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    before = source_digest(tmp_path)
    (tmp_path / "cli/command.py").write_text("FLAG = 1")
    assert source_digest(tmp_path) == before
    (tmp_path / "schema/constant.py").write_text("LAST = -1")
    assert source_digest(tmp_path) != before


def test_nextrank_compile_leaves_nothing_for_a_trained_bundle_to_compile(
    shop_bundle, market_bundle
):
    python(SERVES_WITHOUT_COMPILING, shop_bundle, market_bundle)


def test_without_a_writable_cache_it_still_runs_and_says_why_it_waits():
    script = "from nextrank.http.bodies import count_values; print(count_values(b'[1,2]'))"
    # This is the only place that numba may then cache in, and it is a file.
    only_here = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    done = python(script, NUMBA_CACHE_DIR=__file__, **only_here)
    assert done.stdout == "6\n"
    assert (
        done.stderr
        == f"{COMPILING} To keep the result, set NUMBA_CACHE_DIR to a writable folder.\n"
    )
