"""How numerical loops are compiled: once, cached on disk, and without holding the GIL."""

import hashlib
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable, typeof_impl
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Array = TypeVar("Array", bound=NDArray[Any])

# Sums may be reordered, which lets them vectorise. NaN keeps its meaning of "unknown".
OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
PART_OPTIONS = {**OPTIONS, "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    return cast(Function, numba.njit(nogil=True, cache=True, **OPTIONS)(function))


def compiled_brief(function: Function) -> Function:
    """Keeps the GIL: beside a busy thread, getting it back would take far longer than the work."""
    return cast(Function, numba.njit(cache=True, **OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Stays plain Python, and is compiled as a part of any compiled function that calls it."""
    return cast(Function, register_jitable(**PART_OPTIONS)(function))


def leaf(function: Function) -> Function:
    """A kernel that makes no array. It counts no references, which can cost more than its work."""
    return cast(Function, register_jitable(_nrt=False, **PART_OPTIONS)(function))


def compiled_with(function: Function, parts: Iterable[Any]) -> Function:
    """For one that calls into other files: numba's cache notices changes only to its own."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.__name__.encode() + Path(inspect.getfile(part)).read_bytes())
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:12]}"  # names the cache's file
    return compiled(cast(Function, twin))


class Constant(tuple[Any, ...]):
    """A tuple that is passed to every call. numba would otherwise inspect its arrays each time."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self._numba_type_ = numba.typeof(values)


typeof_impl.register(Constant)(lambda constant, context: constant._numba_type_)


def read_only(array: Array) -> Array:
    """A bundle's arrays are, and numba would compile again for arrays that are not."""
    view = array.view()
    view.flags.writeable = False
    return view
