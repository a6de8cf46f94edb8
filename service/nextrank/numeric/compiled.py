"""Compiles numerical loops with numba, with bounds checks, and caches the result on disk."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable, typeof_impl
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=NDArray[Any])

# Sums may be reordered, which lets them vectorise. NaN keeps its meaning of "unknown".
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
OPTIONS = {"fastmath": FAST_MATH, "error_model": "numpy", "boundscheck": True}
PART_OPTIONS = {**OPTIONS, "no_cfunc_wrapper": True}
COMPILING = "Compiling nextrank's numerical code, which can take a minute or two."
ENTRY_POINTS: list[Any] = []  # every compiled function that Python calls


def source_digest(package: Path) -> str:
    """Hash each folder with compiled code, as numba notices changes only in a function's file."""
    files = {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")}
    folders = {path.parts[0] for path, source in files.items() if b"numeric.compiled" in source}
    covered = sorted(path for path in files if path.parts[0] in folders)
    return hashlib.sha256(b"".join(files[path] for path in covered)).hexdigest()[:12]


DIGEST = source_digest(Path(__file__).parents[1])


def compiled(function: Function, variant: str = "", *, nogil: bool = True) -> Function:
    """Return the function compiled on first use. Each `variant` has a cache file of its own."""
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__name__}{variant}_{DIGEST}"  # this names the cache's file
    try:
        ENTRY_POINTS.append(numba.njit(nogil=nogil, cache=True, **OPTIONS)(twin))
    except RuntimeError:  # no folder for the cache is writable
        ENTRY_POINTS.append(numba.njit(nogil=nogil, **OPTIONS)(twin))
    return cast(Function, ENTRY_POINTS[-1])


def compiled_brief(function: Function) -> Function:
    """Compile a loop that keeps the GIL, as getting it back would take longer than the work."""
    return compiled(function, nogil=False)


def kernel(function: Function) -> Function:
    """Keep a function as plain Python, but compile it into any compiled function that calls it."""
    return cast(Function, register_jitable(**PART_OPTIONS)(function))


def leaf(function: Function) -> Function:
    """Declare a kernel that makes no array, which spares it the cost of counting references."""
    return cast(Function, register_jitable(_nrt=False, **PART_OPTIONS)(function))


def cache_folder(entry_point: Any) -> Path | None:
    """Return where a compiled function is cached, or None if no folder is writable."""
    return Path(folder) if (folder := entry_point.stats.cache_path) else None


@cache
def say_why_it_waits() -> None:
    then = "It is cached until the next upgrade."
    if not all(map(cache_folder, ENTRY_POINTS)):
        then = "To keep the result, set NUMBA_CACHE_DIR to a writable folder."
    logging.getLogger("nextrank").warning("%s %s", COMPILING, then)


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] in ENTRY_POINTS:
            say_why_it_waits()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())


class Constant(tuple[Any, ...]):
    """A tuple that is passed to every call. numba would otherwise inspect its arrays each time."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self._numba_type_ = numba.typeof(values)


typeof_impl.register(Constant)(lambda constant, context: constant._numba_type_)


def read_only(array: Array) -> Array:
    """Return a read-only view, because numba compiles separately for writable arrays."""
    view = array.view()
    view.flags.writeable = False
    return view
