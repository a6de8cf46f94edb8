"""Compiles in another process, while the first training after an install reads and embeds."""

import atexit
import subprocess
import sys
from functools import cache

from nextrank.features.groups import GROUPS
from nextrank.fusion.model import compiled_rank
from nextrank.numeric.compiled import cache_folder, say_why_it_waits


def is_compiled() -> bool:
    """Say whether the ranking of a new bundle, which is most of the work, is in the cache."""
    rank = compiled_rank(tuple(GROUPS))
    folder = cache_folder(rank)
    return folder is not None and any(folder.glob(f"*{rank.py_func.__qualname__}*.nbi"))


@cache
def start_compiling() -> "subprocess.Popen[bytes] | None":
    """Start `nextrank compile` once, if it is needed and its result can be kept."""
    if is_compiled() or not cache_folder(compiled_rank(tuple(GROUPS))):
        return None
    say_why_it_waits()
    quiet = subprocess.DEVNULL  # if it fails, this process compiles and meets the same error
    command = [sys.executable, "-m", "nextrank", "compile"]
    compiler = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
    atexit.register(compiler.terminate)
    return compiler
