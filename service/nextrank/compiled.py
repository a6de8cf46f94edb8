"""How numerical loops are compiled: once, cached on disk, and without holding the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets them vectorise. NaN keeps its meaning of "unknown".
OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    return cast(Function, numba.njit(nogil=True, cache=True, **OPTIONS)(function))
